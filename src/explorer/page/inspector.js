// The panel beside the graph: a node's details, and the feedback on it.

const PANELS = new Map(Object.entries({
  task: taskPanel, memory: memoryPanel, plan: planPanel, worker: workerPanel, tool: toolPanel, validation: validationPanel,
  group: groupPanel, synthesis: synthesisPanel, eval: evalPanel, output: outputPanel,
}));
const [USUAL_WIDTH, LEAST_WIDTH] = [340, 280];

// What has been typed or chosen and is not stored yet, by run and node. It outlives the form.
const drafts = new Map();
// One at a time, so that the last that was sent is the one that counts.
let sending = Promise.resolve();
addEventListener('pagehide', () => drafts.forEach((draft) => api('/api/feedback', draft)));

function feedbackForm(run, node_id, onSaved) {
  const key = `${run.run_id} ${node_id}`;
  let { rating = null, comment = '' } = drafts.get(key) ?? run.feedback.get(node_id) ?? {};
  const mark = h('span.saved', { role: 'status' }, run.feedback.has(node_id) && !drafts.has(key) && '✓ Saved');
  const text = h('textarea', { rows: 2, maxlength: 5000, placeholder: 'Comment', 'aria-label': 'Comment' });
  text.value = comment;
  const draft = () => {
    fill(mark);
    return drafts.set(key, { run_id: run.run_id, node_id, rating, comment: text.value }).get(key);
  };
  const send = async (sent) => {
    const given = await api('/api/feedback', sent);
    if (given.rating || given.comment) run.feedback.set(node_id, given);
    else run.feedback.delete(node_id);
    if (drafts.get(key) === sent && drafts.delete(key)) fill(mark, '✓ Saved');
    if (alarm.about === key) alarm();
    pressed.then(onSaved);
  };
  const save = () => {
    const sent = draft();
    sending = sending.then(() => send(sent)).catch((error) => alarm(`The feedback on ${node_id} is not saved. ${error.message}`, key));
  };
  const thumb = (value, sign, label) => {
    const onclick = () => {
      rating = rating === value ? null : value;
      thumbs.forEach((button) => button.setAttribute('aria-pressed', button.value === rating));
      save();
    };
    const icon = svg('svg', { viewBox: '0 0 16 16' }, svg('path', { d: 'M1 7h3v7H1zM5.5 7l3-5.5c1.5 0 2 1 1.7 2.2L9.7 6H14c.8 0 1.2.7 1 1.4l-1.4 5.5c-.2.7-.7 1.1-1.4 1.1H5.5z', transform: sign < 0 && 'rotate(180 8 8)' }));
    return h(`button.thumb.${value}`, { type: 'button', value, title: label, 'aria-label': label, 'aria-pressed': String(rating === value), onclick }, icon);
  };
  const thumbs = [thumb('up', 1, 'Good'), thumb('down', -1, 'Bad')];
  text.addEventListener('input', draft);
  // Leaving the field saves it, so that a click on another node loses nothing.
  text.addEventListener('change', save);
  return h('div.feedback', text, h('div', thumbs, h('button.save', { onclick: save }, 'Save'), mark));
}

function inspectorView(run, node, onSaved) {
  const [kind, ...rest] = node.split(':');
  const [title, ...content] = PANELS.get(kind)?.(run, ...rest) ?? [];
  if (!title) return h('div.details', h('h2', 'No such node'), note('Choose one in the graph.'));
  const form = run.feedback ? feedbackForm(run, node, onSaved) : run.feedbackError && h('div.feedback', trouble(run.feedbackError));
  return [h('div.details', { 'data-panel': node, tabindex: -1 }, h('h2', title), content), form];
}

// The handle that widens `panel`, by mouse or by arrow keys.
function resizer(panel) {
  const set = (wanted) => {
    const width = Math.round(Math.max(LEAST_WIDTH, Math.min(wanted, innerWidth * 0.75)));
    panel.style.width = `${width}px`;
    handle.setAttribute('aria-valuenow', width);
    resizer.width = width;
  };
  const handle = h('div.resizer', {
    role: 'separator', tabindex: 0, 'aria-orientation': 'vertical', 'aria-label': 'Width of the inspector',
    onkeydown: (event) => set(resizer.width + ({ ArrowLeft: 60, ArrowRight: -60 }[event.key] ?? 0)),
    onpointerdown: (event) => handle.setPointerCapture(event.pointerId),
    onpointermove: (event) => handle.hasPointerCapture(event.pointerId) && set(innerWidth - event.clientX),
  });
  set(resizer.width ?? USUAL_WIDTH);
  return handle;
}
