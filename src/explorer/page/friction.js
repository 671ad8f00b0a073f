// The patterns of friction, and the card on which a person decides.

const TONES = { ready: 'medium', accumulating: 'low', observation: 'plain', resolved: 'accepted', worse: 'error', better: 'accepted', different: 'medium' };
const patternLink = (id, text) => h('a', { href: address('friction', id) }, text);
const stateOf = (pattern) => [pattern.state, pattern.put_off && ', put off', pattern.archived && ', archived'];

async function frictionView() {
  const status = await api('/api/friction');
  const figure = (title, key) => ({ title, kind: 'figure', key: (row) => row[key], cell: (row) => row[key] });
  const word = (title, key) => ({ title, kind: 'tight', key: (row) => row[key] ?? '', cell: (row) => row[key] });
  const columns = [
    figure('Id', 'id'),
    { title: 'Pattern', kind: 'prose', cell: (row) => patternLink(row.id, clip(row.title, 160)) },
    { ...word('Policy', 'policy'), cell: (row) => badge(TONES[row.policy], row.policy) },
    { ...word('State', 'state'), cell: stateOf },
    word('Target', 'target'),
    word('Domain', 'domain'),
    word('Severity', 'severity'),
    figure('Times', 'times'),
    figure('Runs', 'runs'),
  ];
  const lessons = [word('Domain', 'domain'), word('Name', 'name'), figure('Tokens', 'tokens'), { title: 'Text', cell: (row) => row.text }];
  return h(
    'main.page',
    h('h1', status.waiting.length ? `${count(status.waiting.length, 'pattern')} of friction to decide` : 'No friction waits for you'),
    status.faults.map(trouble),
    status.due_for_sunset.length > 0 && note(['`harness friction sunset` has fixes to review: ', status.due_for_sunset.map((id) => [patternLink(id, id), ' '])]),
    status.retired.length > 0 && note(`Retired, for being dismissed too often: the heuristic for ${status.retired.map(words).join(', ')}.`),
    table(columns, status.patterns),
    section('Lessons', status.lessons.length > 0 && [table(lessons, status.lessons), note(`Each domain has ${status.lesson_tokens} tokens for each call.`)]),
  );
}

function changeView(change, heading) {
  const row = (line) => h(`div.line${{ '+': '.added', '-': '.removed' }[line[0]] ?? ''}`, h('code', line));
  const { proof } = change;
  const effect = ([direction, what]) => [badge(TONES[direction], direction), ' ', what];
  return [
    h('p', change.title),
    change.notes.map(note),
    change.obstacle ? trouble(change.obstacle) : [note(`${heading} ${change.file}:`), h('div.source', { tabindex: 0 }, change.diff.trimEnd().split('\n').map(row))],
    proof && h('div.proof', h('p', h('b', proof.headline)), list(proof.effects.slice(0, 50).map(effect)), proof.notes.map(note)),
  ];
}

async function cardView(id) {
  const [path, page] = [`/api/friction/${encodeURIComponent(id)}`, h('main.page')];
  const draw = (card, error) => {
    const { proposal, applied } = card;
    const send = (to, body, doing) => () => {
      fill(page.querySelector('.decisions'), h('span', { 'aria-busy': true }, doing));
      api(to, body).then(draw, async (error) => draw(await api(path).catch(() => card), error));
    };
    const button = (decision) => {
      const title = decision[0].toUpperCase() + decision.slice(1);
      if (!['apply', 'strengthen'].includes(decision)) return h('button', { onclick: send(path, { decision, diff: applied?.diff ?? '' }, 'Saving…') }, title);
      const prove = send(`${path}/proof`, {}, 'Replaying slices with the fix and without…');
      if (!proposal?.proof) return h('button.primary', { onclick: prove }, decision === 'apply' ? 'Try the fix' : 'Try a stronger fix');
      const anyway = !proposal.proof.is_clear;
      const onclick = send(path, { decision, diff: proposal.diff, anyway }, 'Saving…');
      return [h(anyway ? 'button' : 'button.primary', { onclick }, title, anyway && ' anyway'), h('button', { onclick: prove }, 'Try again')];
    };
    const evidence = ({ run, occasion, times, slices, example }) => [
      run ? runLink(run) : occasion,
      `, ${count(times, 'time')} `,
      slices.slice(0, 8).map((slice) => [h('a', { href: address('runs', run, 'graph', `worker:${slice}`) }, slice), ' ']),
      example && note(example),
    ];
    const counts = `${card.severity}; target ${card.target}${card.domain ? ` in ${card.domain}` : ''}; ${count(card.times, 'time')} in ${count(card.runs, 'run')}.`;
    return fill(
      page,
      h('h1', clip(card.title, 200), ' ', badge(TONES[card.policy], stateOf(card))),
      note([counts, ' ', card.progress]),
      error && trouble(error),
      h('p.decisions', card.decisions.map(button)),
      section('Proposal', proposal && changeView(proposal, 'The change to'), card.advice && h('p', card.advice)),
      section('Applied', applied && changeView(applied, 'What a revert does to')),
      section('Evidence', list([...(card.title.length > 200 ? [card.title] : []), ...card.also, ...card.evidence.map(evidence)])),
      section('History', list(card.history.map((step) => [when(step.time), ' ', h('b', step.state), ' ', step.note]))),
    );
  };
  return draw(await api(path));
}
