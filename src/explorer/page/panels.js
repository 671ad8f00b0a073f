// What the inspector shows for the nodes that stand for the whole run.

const SCORES = [['relevance'], ['completeness'], ['depth'], ['specificity'], ['structure'], ['groundedness', 'grounded']];

const sliceLink = (run, slice) => h('a', { href: nodeAddress(run, `worker:${slice.id}`) }, slice.id);
const leadCalls = (run, keep) => part(run, 'content').then(({ calls }) => calls.filter(keep).map(modelCall));

function sliceTable(run, slices) {
  const route = (slice) => run.hard?.includes(slice.id) && [' ', badge('running', 'to the capable model')];
  const cell = (slice) => [sliceLink(run, slice), route(slice), slice.title !== slice.id && note(slice.title)];
  const status = { title: 'Status', kind: 'tight', key: (slice) => statusOf(run, slice), cell: (slice) => badge(statusOf(run, slice)) };
  const filter = slices.length > MOST_UNFOLDED && { text: (slice) => `${slice.id} ${slice.title}`, label: 'Filter slices' };
  return slices.length > 0 && table([{ title: 'Slice', key: (slice) => slice.id, cell }, status], slices, filter || {});
}

function taskPanel(run) {
  const { report, setup } = run;
  const chain = ([role, { models }]) => `${role}: ${models.map((model) => model.name).join(', ')}`;
  const child = ({ run_id, task, status, state, score }) => [runLink(run_id, task ?? run_id), ' ', badge(status ?? state), score != null && ` ${score.toFixed(2)}`];
  const rows = [
    ['Input', [report.input.name, note(report.input.description)]],
    ['Kind', kindOf(report)],
    ['Started', when(report.started)],
    ['Wall time', seconds(report.seconds)],
    ['Sandbox', setup.sandbox],
    ['Models', setup.models ? list(Object.entries(setup.models).map(chain)) : 'None'],
    ['Parent run', report.parent_run_id && runLink(report.parent_run_id)],
    ['Replay of', report.replay_of && runLink(report.replay_of)],
    ['Subtasks', report.children.length ? later(async () => list((await part(run, 'children')).map(child))) : 'None'],
  ];
  return ['Task', facts(rows)];
}

function memoryPanel(run) {
  const reused = run.report.slices.filter((slice) => slice.reused_from);
  const from = { title: 'From', kind: 'tight mono', cell: (slice) => runLink(slice.reused_from) };
  const title = { title: 'Result', cell: (slice) => h('a', { href: nodeAddress(run, `worker:${slice.id}`) }, slice.title) };
  const known = ({ title, place, runs }) => [title, note([`${place}, in `, runLink(runs[0], count(runs.length, 'earlier run'))])];
  return [
    'Memory',
    section('Lessons', list(Object.values(run.setup.guidance.lessons)) || note('None.')),
    section('Fixes in force', list(run.setup.fixes.map(({ pattern, fix }) => (IS_A_FILE ? fix : patternLink(pattern, fix))))),
    section('Reused results', reused.length ? table([title, from], reused) : note('None: every slice was worked anew.')),
    section('Found before', later(async () => list((await part(run, 'memory')).map(known)) || note('No earlier run of yours has any of these findings.'))),
  ];
}

function planPanel(run) {
  const { slices, skipped, notes } = run.report;
  const columns = [{ title: 'File', cell: (file) => [file.path, note(file.reason)] }];
  return [
    'Plan',
    section('Slices', sliceTable(run, slices) || note('There was nothing for a worker to do.')),
    section('Notes', list(notes)),
    run.hard?.length > 0 && fold('How they were routed', () => leadCalls(run, (call) => call.kind === 'route')),
    section('In no slice', skipped.length > 0 && table(columns, skipped)),
  ];
}

function synthesisPanel(run) {
  const { report, synthesis } = run;
  if (!report.finished) return ['Synthesis', note('There is no summary yet.')];
  const rows = [
    ['Written by', report.summary_by ?? 'Code'],
    ['Tokens', `${number(synthesis.tokens_in)} in, ${number(synthesis.tokens_out)} out`],
    ['Time', seconds(synthesis.seconds)],
    ['Size', count(report.summary.length, 'character')],
  ];
  const preview = fold('Preview', async () => h('p', (await part(run, 'content')).summary));
  return ['Synthesis', facts(rows), preview, synthesis.calls > 0 && fold('Prompts and replies', () => leadCalls(run, (call) => call.kind === 'synthesis'))];
}

function bar(name, value, label = name) {
  const filled = h('i', { style: { width: `${Math.round(100 * value)}%` } });
  return h(`div.bar.${name}`, h('span', label), h('span.track', filled), h('span.figure', value.toFixed(2)));
}

function evalPanel(run, wanted) {
  const round = run.rounds.findLast(({ round }) => String(round) === wanted);
  if (!round) return null;
  const hasScores = Object.values(round.scores).some(Boolean) || !round.overall;
  return [
    `Round ${round.round}`,
    facts([['Written by', round.served_by ?? 'Code'], ['Outcome', round.round === run.kept_round ? 'Kept' : round.usable ? 'Passed over' : 'Not usable']]),
    section('Scores', bar('overall', round.overall), hasScores && SCORES.map(([name, label]) => bar(name, round.scores[name], label))),
    section('Issues', list(round.issues)),
    section('Reasoning', round.reasoning && h('p', round.reasoning)),
    section('Summary', round.summary && h('p', round.summary)),
  ];
}

function outputPanel(run) {
  const { badge: verdict, score, input_tokens, read_tokens } = run.quality;
  const leverage = read_tokens ? `${(input_tokens / read_tokens).toFixed(1)}×` : 'No model read anything';
  const rows = [
    ['Quality', verdict ? badge(verdict) : 'Still running'],
    ['Score', score?.toFixed(2)],
    ['Leverage', [leverage, note(`${count(input_tokens, 'token')} of input, ${number(read_tokens)} read`)]],
    ['Report', run.report.finished && h('code', `${run.report.run_dir}/report.md`)],
  ];
  const meaning = note('The quality is that of the run itself, whatever it found: how many slices stood their checks, and how well the summary scored.');
  return ['Output', facts(rows), meaning, fold('Preview', async () => block((await part(run, 'content')).markdown))];
}

function groupPanel(run, name) {
  const status = name.replace('validation-', '');
  const slices = run.report.slices.filter((slice) => statusOf(run, slice) === status);
  const rejected = slices.filter((slice) => flowOf(run, slice)?.rejected);
  const title = `${count(slices.length, 'slice')}: ${words(status)}`;
  return name === status ? [title, sliceTable(run, slices)] : [title, section('With a rejected claim', sliceTable(run, rejected) || note('None.'))];
}
