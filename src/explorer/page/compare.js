// Two runs side by side.

async function compareView(...ids) {
  const [difference, ...runs] = await Promise.all([api(`/api/compare/${ids.map(encodeURIComponent).join('/')}`), ...ids.map(loadRun)]);
  const outcome = (side) => side && JSON.stringify([side.status, side.verdicts, side.points]);
  const differs = ({ sides, findings_gone, findings_new }) => outcome(sides[0]) !== outcome(sides[1]) || findings_gone.length + findings_new.length > 0;
  const side = (at) => (slice) => {
    const own = slice.sides[at];
    if (!own) return note('Not in this run');
    const figures = [own.score !== null && `score ${own.score}`, own.served_by, own.verdicts.join(' then '), own.tokens > 0 && count(own.tokens, 'token'), seconds(own.seconds)];
    const only = (at ? slice.findings_new : slice.findings_gone).map((finding) => `Only here: ${place(finding)} ${finding.title}`);
    return [badge(own.status), ' ', h('span.muted', figures.filter(Boolean).join(', ')), list(only)];
  };
  const columns = [
    { title: 'Slice', kind: 'tight', key: (slice) => slice.id, cell: (slice) => slice.id },
    { title: 'Outcome', kind: 'tight', key: differs, cell: (slice) => (differs(slice) ? badge('medium', 'differs') : badge('plain', 'same')) },
    ...ids.map((id, at) => ({ title: id, cell: side(at) })),
  ];
  const settings = [{ title: 'Setting', cell: (change) => change.what }, ...ids.map((id, at) => ({ title: id, cell: (change) => change.values[at] }))];
  const changed = difference.slices.filter(differs);
  return h(
    'main.page.wide',
    h('h1', changed.length ? `${number(changed.length)} of ${count(difference.slices.length, 'slice')} came out differently` : 'Every slice came out the same'),
    h('div.pair', runs.map((run) => h('div.card', h('h4.mono', runLink(run.run_id)), h('p', run.report.headline), graphView(run, undefined, 2)))),
    section('Made with', difference.setup.length > 0 && table(settings, difference.setup)),
    section('Slices', table(columns, [...changed, ...difference.slices.filter((slice) => !differs(slice))])),
  );
}
