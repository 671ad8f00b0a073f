// Turns a run's record into nodes in columns, and the edges between them.

const COLUMNS = ['Task', 'Memory', 'Plan', 'Workers', 'Validation', 'Synthesis', 'Eval', 'Output'];
const [WORKERS, VALIDATION] = [3, 4];
// Beyond this many slices, those of one status share a node.
const MOST_UNFOLDED = 12;
const STATUSES = ['error', 'needs_review', 'running', 'waiting', 'accepted', 'reused'];

const flowOf = (run, slice) => (Object.hasOwn(run.flows, slice.id) ? run.flows[slice.id] : null);

const kindOf = (report) => (report.children.length ? count(report.children.length, 'input') : domainName(report.domain));

function statusOf(run, slice) {
  const flow = flowOf(run, slice);
  if (!flow?.finished) return flow && run.state === 'running' ? 'running' : 'waiting';
  return slice.reused_from && slice.status === 'accepted' ? 'reused' : slice.status;
}

function verdictOf(run, slices) {
  const flows = slices.map((slice) => flowOf(run, slice));
  const rejected = flows.filter((flow) => flow?.rejected).length;
  if (!flows.every((flow) => flow?.finished)) return { status: 'waiting', title: 'Not yet' };
  if (slices.every((slice) => slice.status === 'error')) return { status: 'waiting', title: 'No result' };
  if (rejected) return { status: 'needs_review', title: slices.length > 1 ? `${number(rejected)} rejected` : 'Rejected' };
  return { status: 'accepted', title: 'Checked' };
}

// The rows of the workers' column: {slices, worker, validation}. The slice `pinned` always has its own.
function lanes(run, pinned) {
  const own = (slice) => ({ slices: [slice], worker: `worker:${slice.id}`, validation: `validation:${slice.id}` });
  const { slices } = run.report;
  if (slices.length <= MOST_UNFOLDED) return slices.map(own);
  return STATUSES.flatMap((status) => {
    const alike = slices.filter((slice) => statusOf(run, slice) === status);
    if (alike.length <= 2) return alike.map(own);
    const group = { slices: alike, worker: `group:${status}`, validation: `group:validation-${status}` };
    return [group, ...alike.filter((slice) => slice.id === pinned).map(own)];
  });
}

function workerNode(run, { slices, worker: id }) {
  const [slice, status] = [slices[0], statusOf(run, slices[0])];
  if (slices.length > 1) return { id, status, title: count(slices.length, 'slice'), detail: words(status), isGroup: true };
  const tools = flowOf(run, slice)?.tools?.length;
  const work = slice.served_by ?? (tools ? count(tools, 'tool call') : seconds(slice.seconds));
  if (run.report.children.length) return { id, status, title: slice.title, detail: words(status) };
  return { id, status, title: slice.id, detail: status === 'accepted' ? work : words(status) };
}

// A node is {id, column, row, status, title, detail}. One without a row is centred in its column.
function flowGraph(run, selected = '') {
  const { report, quality } = run;
  const [nodes, edges] = [[], []];
  const link = (from, to, kind = 'flow', label) => edges.push({ from, to, kind, label });
  const reused = report.slices.filter((slice) => slice.reused_from).length;
  nodes.push(
    { id: 'task', column: 0, status: 'plain', title: report.input.name, detail: kindOf(report) },
    { id: 'memory', column: 1, status: 'plain', title: 'Memory', detail: `${number(reused)} reused` },
    { id: 'plan', column: 2, status: 'plain', title: 'Plan', detail: count(report.slices.length, report.children.length ? 'run' : 'slice') },
  );
  link('task', 'memory');
  link('memory', 'plan');

  const pinned = /^(?:worker|tool|validation):([^:]+)/.exec(selected)?.[1];
  const all = lanes(run, pinned);
  const hasNode = new Set(all.map((lane) => lane.worker));
  const needsOf = (id) => (Object.hasOwn(run.needs, id) ? run.needs[id] : []);
  let row = 0;
  for (const lane of all) {
    const flows = lane.slices.map((slice) => flowOf(run, slice) ?? {});
    const only = lane.slices.length === 1 ? lane.slices[0] : null;
    const findings = only && report.findings.filter((finding) => finding.slice === only.id).length;
    nodes.push({ ...workerNode(run, lane), column: WORKERS, row });
    nodes.push({ id: lane.validation, column: VALIDATION, row, of: only?.id, ...verdictOf(run, lane.slices), detail: findings ? count(findings, 'finding') : '', isGroup: !only });
    // A need that another need has too gets no edge of its own.
    const drawn = (only ? needsOf(only.id) : []).filter((need) => hasNode.has(`worker:${need}`));
    const needs = drawn.filter((need) => !drawn.some((other) => needsOf(other).includes(need)));
    needs.forEach((need) => link(`worker:${need}`, lane.worker, 'need'));
    if (!needs.length) link('plan', lane.worker, only && run.hard?.includes(only.id) ? 'routed' : 'flow');
    link(lane.worker, lane.validation);
    link(lane.validation, 'synthesis');
    const times = (key, label) => {
      const many = flows.filter((flow) => flow[key]).length;
      return many > 0 && (only ? label : `${number(many)} ${label}`);
    };
    const [escalated, again] = [times('escalated', 'escalated'), [times('fell_back', 'fell back'), times('retried', 'retried')].filter(Boolean)];
    if (escalated) link(lane.validation, lane.worker, 'escalation', escalated);
    if (again.length) link(lane.worker, lane.worker, 'fallback', again.join(', '));
    row += 1;
    (only && only.id === pinned ? (flows[0].tools ?? []) : []).forEach((tool, index) => {
      const id = `tool:${only.id}:${index + 1}`;
      nodes.push({ id, column: WORKERS, row: row - 0.3, status: 'tool', title: `${index + 1} ${tool}` });
      link(lane.worker, id, 'tool');
      row += index + 1 < flows[0].tools.length ? 0.45 : 0.35;
    });
  }
  if (!all.length) link('plan', 'synthesis');

  const isDone = report.finished ? 'accepted' : 'waiting';
  nodes.push({ id: 'synthesis', column: 5, status: isDone, title: 'Synthesis', detail: report.finished ? (report.summary_by ?? 'by code') : '' });
  for (const [index, round] of run.rounds.entries()) {
    const isKept = round.round === run.kept_round;
    const status = isKept ? 'accepted' : round.usable ? 'plain' : 'needs_review';
    nodes.push({ id: `eval:${round.round}`, column: 6, status, title: `Round ${round.round}`, detail: `${round.overall.toFixed(2)}${isKept ? ', kept' : ''}` });
    link(index ? `eval:${run.rounds[index - 1].round}` : 'synthesis', `eval:${round.round}`, index ? 'next' : 'flow');
    if (isKept) link(`eval:${round.round}`, 'output');
  }
  if (!edges.some((edge) => edge.to === 'output')) link('synthesis', 'output');
  const status = { PASS: 'accepted', FAIL: 'needs_review', ERROR: 'error' }[quality.badge] ?? 'waiting';
  nodes.push({ id: 'output', column: 7, status, title: quality.badge ?? 'Output', detail: count(report.findings.length, 'finding') });
  return { nodes, edges, lanes: row, rows: Math.max(row, run.rounds.length, 1) };
}
