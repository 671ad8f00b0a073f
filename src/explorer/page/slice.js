// What the inspector shows for one slice: its worker, a tool call, or its validation.

const actions = (detail, action) => detail.events.filter((event) => event.action === action);
const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value, null, 1));

function modelCall(call) {
  const answered = call.served_by === call.model ? call.model : `${call.model} → ${call.served_by ?? 'no answer'}`;
  const rows = [
    ['Asked for', call.model],
    ['Answered by', call.served_by ?? 'Nobody'],
    ['Passed over', list(call.fallbacks.map(({ model, error }) => `${model}: ${error}`))],
    ['Tokens', `${number(call.tokens_in)} in, ${number(call.tokens_out)} out`],
    ['Time', call.repeated ? 'None: an earlier reply' : seconds(call.seconds)],
  ];
  const texts = [['Instructions', call.prompt.system], ['Prompt', call.prompt.user], ['Reply', call.result]];
  return fold(`${call.kind} (${answered})`, () => [facts(rows), texts.map(([title, text]) => text && [h('h4', title), block(text)])]);
}

function resultSize({ result }) {
  const size = new TextEncoder().encode(asText(result)).length;
  return `${bytes(size)}, about ${count(Math.ceil(size / 4), 'token')}`;
}

function mountedFiles(run, { name, tree, count: all }) {
  const file = ([path, { sha256, size }]) => [path, note([h('code', { title: sha256 }, sha256.slice(0, 16)), ` ${bytes(size)}`])];
  const columns = [{ title: 'File and hash', cell: file }];
  const load = async () => table(columns, Object.entries(await part(run, `trees/${tree}`)), all > MOST_UNFOLDED ? { text: ([path]) => path, label: 'Filter files' } : {});
  return fold(`${name} (${count(all, 'file')})`, load);
}

// The panel for a slice, whose details are fetched when it opens.
function slicePanel(run, id, title, draw) {
  const slice = run.report.slices.find((slice) => slice.id === id);
  if (!slice) return null;
  const show = (detail) => [detail.damage && trouble(detail.damage), draw(slice, detail)];
  return [title, later(() => part(run, `slices/${id}`).then(show))];
}

function workerPanel(run, id) {
  return slicePanel(run, id, id, (slice, detail) => {
    const calls = actions(detail, 'model_call').filter((call) => call.role === 'worker');
    const isAChild = run.report.children.includes(id);
    const rows = [
      ['Task', isAChild ? runLink(id, slice.title) : slice.title],
      ['Status', [badge(statusOf(run, slice)), list(flowOf(run, slice)?.finished ? slice.reasons : [])]],
      ['Reused from', slice.reused_from && runLink(slice.reused_from)],
      ['Time', !isAChild && seconds(slice.seconds)],
      ['Attempts', slice.attempts > 1 && slice.attempts],
      ['Asked for', [...new Set(calls.map((call) => call.model))].join(', ')],
      ['Answered by', calls.length > 0 && (slice.served_by ?? 'Nobody')],
      ['Tokens', number(slice.tokens)],
    ];
    const tool = (call, index) => [
      h('a', { href: nodeAddress(run, `tool:${id}:${index + 1}`) }, call.tool),
      ' ',
      h('code', clip(JSON.stringify(call.arguments), 90)),
      note(resultSize(call)),
    ];
    const cited = ({ finding, source: lines }) => [h('h4', place(finding)), h('p', finding.title), lines ? source(lines, finding) : block(finding.quote)];
    return [
      facts(rows),
      section('Cited lines', detail.cited.map(cited)),
      section('Tool calls', list(actions(detail, 'tool_call').map(tool))),
      section('Prompts and replies', calls.map(modelCall)),
      section('Mounted files', detail.mounts.map((mount) => mountedFiles(run, mount))),
      section('To replay it', h('pre.command', { tabindex: 0 }, isAChild ? `harness replay ${id}` : `harness replay ${run.run_id} --slice ${id}`)),
    ];
  });
}

function toolPanel(run, id, position) {
  if (!flowOf(run, { id })?.tools?.[position - 1]) return null;
  return slicePanel(run, id, `Tool call ${position}`, (slice, detail) => {
    const call = actions(detail, 'tool_call')[position - 1];
    const rows = [['Tool', call.tool], ['Slice', sliceLink(run, slice)], ['Result size', resultSize(call)]];
    return [facts(rows), section('Arguments', block(asText(call.arguments))), section('Result', block(asText(call.result)))];
  });
}

function validationPanel(run, id) {
  return slicePanel(run, id, `Validation of ${id}`, (slice, detail) => {
    const verdict = ({ subject, verdict, accepted, reasons, escalated, attempt }) => {
      const rows = [['Verdict', [badge(verdict), escalated && ' and escalated']], ['Claims that stand', accepted], ['Reasons', list(reasons)]];
      return section(subject === 'evidence' ? 'What code found' : `What the model said, attempt ${attempt}`, facts(rows));
    };
    const verdicts = actions(detail, 'verdict').map(verdict);
    return [
      verdicts.length ? verdicts : note('There is no verdict.'),
      section('Left to a person', slice.status === 'needs_review' && list(slice.reasons)),
      section('Second opinions', actions(detail, 'model_call').filter((call) => call.role === 'validator').map(modelCall)),
    ];
  });
}
