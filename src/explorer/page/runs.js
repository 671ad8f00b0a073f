// The table of all runs.

const DOMAINS = new Map([['pr', 'Pull request'], ['grade', 'Grading'], ['logs', 'Logs']]);
const domainName = (domain) => DOMAINS.get(domain) ?? domain ?? '';

// Its order and filter stay while a run is looked at.
const runsTable = {};

// It follows the runs that are in progress, and waits for the first.
async function runsView(isCurrent) {
  const page = h('main.page');
  const show = async (before) => {
    const rows = await api('/api/runs');
    await pressed;
    const now = page.matches(':has(input:focus)') ? before : JSON.stringify(rows);
    if (now !== before) fill(page, runsContent(rows));
    const isOpen = !rows.length || rows.some((row) => row.running) || now !== JSON.stringify(rows);
    if (isOpen && !IS_A_FILE) setTimeout(() => isCurrent() && show(now).catch(alarm), POLL_MILLISECONDS);
  };
  await show();
  return page;
}

function runsContent(rows) {
  if (!rows.length) return [h('h1', 'No runs yet'), note('Make one with `harness run PATH`.')];
  const state = (row) => (row.damage ? 'damaged' : row.finished ? 'finished' : row.running ? 'running' : 'unfinished');
  const result = (row) => row.damage ?? row.headline;
  const original = (row) => row.replay_of && [' ', h('a', { href: address('compare', row.replay_of, row.run_id) }, 'Compare')];
  const columns = [
    { title: 'Run', kind: 'mono tight', key: (row) => row.run_id, cell: (row) => runLink(row.run_id) },
    { title: 'Started', kind: 'tight', key: (row) => row.started ?? '', cell: (row) => row.started && when(row.started) },
    { title: 'Kind', kind: 'tight', key: (row) => row.domain ?? '', cell: (row) => domainName(row.domain) },
    { title: 'Input', kind: 'tight', key: (row) => row.input ?? '', cell: (row) => clip(row.input ?? '', 28) },
    { title: 'State', key: state, cell: (row) => badge(state(row)) },
    { title: 'Findings', kind: 'figure', key: (row) => row.findings ?? 0, cell: (row) => row.findings },
    { title: 'Result', kind: 'prose', key: result, cell: (row) => [clip(result(row), 160), original(row)] },
  ];
  const text = (row) => [row.run_id, row.domain, domainName(row.domain), row.input, state(row), result(row)].join(' ');
  return [h('h1', count(rows.length, 'run')), table(columns, rows, { text, label: 'Filter runs', view: runsTable })];
}
