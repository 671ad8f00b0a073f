// Shows the view that the address names, and keeps a run in progress up to date.

const POLL_MILLISECONDS = 700;
const [masthead, banner, stage] = [h('header.top'), h('div'), h('div.stage')];
// For what goes wrong in the background. With no message, it clears the last.
function alarm(message, about) {
  alarm.about = about;
  fill(banner, message && trouble(message));
}
// The run on show: {id, select}. Choosing another of its nodes redraws only the graph and the inspector.
let shown = null;
let visit = 0;

const loadRun = (id) => api(`/api/runs/${encodeURIComponent(id)}`);

function topBar() {
  const toggle = () => {
    const isDark = (document.documentElement.dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light')) === 'dark';
    document.documentElement.dataset.theme = isDark ? 'light' : 'dark';
  };
  const home = IS_A_FILE ? h('b.brand', 'harness') : [h('b.brand', 'harness'), h('a', { href: address('runs') }, 'Runs'), h('a', { href: address('friction') }, 'Friction')];
  fill(masthead, home, h('button.theme', { onclick: toggle, title: 'Light or dark', 'aria-label': 'Light or dark' }, '◐'));
}

function runHeading(run, tab) {
  const { report, run_id } = run;
  const done = report?.slices.filter((slice) => flowOf(run, slice)?.finished).length;
  const progress = report && !report.finished && `${number(done)} of ${count(report.slices.length, 'slice')} done.`;
  const tabLink = (name, title) => h('a', { href: address('runs', run_id, name), 'aria-current': tab === name && 'page' }, title);
  const resultTitle = report?.children.length ? 'Findings' : { pr: 'Diff', grade: 'Gradebook', logs: 'Timeline' }[report?.domain] ?? 'Result';
  const compare = report?.replay_of && !IS_A_FILE && h('a', { href: address('compare', report.replay_of, run_id) }, 'Compare with the original');
  return [
    h('h1', report?.input.name ?? run_id, ' ', badge(run.state), ' ', h('span.mono.muted', run_id)),
    report && h('p.headline', run.state === 'running' && progress ? progress : [report.headline, ' ', progress, report.paused && ` Paused: ${report.paused}.`]),
    run.damage.length > 0 && trouble(`${run.damage.slice(0, 3).join('; ')}. This is what could be read.`),
    report && h('nav', tabLink('graph', 'Graph'), tabLink('result', resultTitle), compare),
  ];
}

async function runView(id, tab, node, isCurrent) {
  const given = IS_A_FILE ? null : api(`/api/feedback/${encodeURIComponent(id)}`);
  const feedback = given?.then((all) => ({ feedback: new Map(all.map((one) => [one.node_id, one])) }), (feedbackError) => ({ feedbackError }));
  const run = Object.assign(await loadRun(id), await feedback);
  const [heading, canvas, panel, result] = [h('div.heading', runHeading(run, tab)), h('div.canvas'), h('aside', { 'aria-label': 'Inspector' }), h('div.result')];
  const update = (now) => {
    Object.assign(run, now, { parts: null });
    fill(heading, runHeading(run, tab));
    return run;
  };
  const drawGraph = () => {
    const focused = canvas.contains(document.activeElement) && document.activeElement.dataset.node;
    fill(canvas, graphView(run, node), legend());
    if (focused) canvas.querySelector(`[data-node="${focused}"]`)?.focus();
  };
  const drawPanel = () => fill(panel, inspectorView(run, node, drawGraph));
  const drawResult = () => fill(result, resultView(run, () => loadRun(id).then(update)));
  const select = (wanted) => {
    node = wanted;
    drawGraph();
    drawPanel();
  };
  let isStale = false;
  const follow = async () => {
    const now = run.state === 'running' && (await api(`/api/runs/${encodeURIComponent(id)}?size=${run.size}`).catch((error) => void alarm(error)));
    await pressed;
    if (!isCurrent()) return;
    if (now?.report) {
      update(now);
      isStale = true;
      if (tab === 'graph') drawGraph();
    }
    // What somebody is reading or typing stays as it is, until they leave it or the run ends.
    const [view, draw] = tab === 'graph' ? [panel, drawPanel] : [result, drawResult];
    if (isStale && !view.matches(run.state === 'running' ? ':focus-within, :hover' : ':has(:is(input, textarea):focus)')) isStale = !draw();
    if (run.state === 'running' || isStale) setTimeout(follow, POLL_MILLISECONDS);
  };
  if (!run.report || !isCurrent()) return heading;
  if (run.state === 'running' && !IS_A_FILE) setTimeout(follow, POLL_MILLISECONDS);
  document.title = `${run.report.input.name} · harness`;
  if (tab !== 'graph') return [heading, drawResult()];
  select(node);
  shown = { id, select };
  return h('div.split', h('main', heading, canvas), resizer(panel), panel);
}

async function route() {
  let parts;
  try {
    parts = location.hash.slice(2).split('/').map(decodeURIComponent);
  } catch {
    parts = ['runs'];
  }
  const [view, id, tab = 'graph', node = 'output'] = parts;
  if (view === 'runs' && tab === 'graph' && shown?.id === id && id) return shown.select(node);
  const own = (visit += 1);
  const isCurrent = () => visit === own;
  [shown, document.title] = [null, 'harness'];
  const draw = async () => {
    if (view === 'compare') return compareView(id, tab);
    if (view === 'friction') return id ? cardView(id) : frictionView();
    if (view === 'runs') return id ? runView(id, tab, node, isCurrent) : runsView(isCurrent);
    if (view) throw new Error('The Explorer has no such page.');
    const home = await api('/api/home');
    location.replace(home ? address('runs', home) : address('runs'));
    return null;
  };
  const content = await draw().catch((error) => h('main.page', trouble(error)));
  if (isCurrent()) fill(stage, content).scrollTo(0, 0);
}

topBar();
document.body.append(masthead, banner, stage);
addEventListener('hashchange', route);
addEventListener('keydown', (event) => {
  const field = event.key === '/' && !event.target.matches('input, textarea') && document.querySelector('input.points, input.filter');
  if (field) event.preventDefault(), field.focus();
});
route();
