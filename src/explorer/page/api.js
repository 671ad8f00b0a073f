// Talks to the server, or reads the answers that an exported file holds.

const ANSWERS = JSON.parse(document.getElementById('answers').textContent);
const IS_A_FILE = ANSWERS !== null;
const TOKEN = new URLSearchParams(location.search).get('token');

async function ask(path, body) {
  const request = { headers: { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' } };
  if (body) Object.assign(request, { method: 'POST', keepalive: path === '/api/feedback', body: JSON.stringify(body) });
  const response = await fetch(path, request).catch(() => {
    throw new Error('The Explorer no longer answers. Start it again with `harness explore`, and open the new address.');
  });
  return response.headers.get('content-type') === 'application/json' ? response.json() : { error: await response.text() };
}

async function api(path, body) {
  const answer = IS_A_FILE ? (ANSWERS[path] ?? { error: 'This file does not hold that.' }) : await ask(path, body);
  if (answer?.error) throw new Error([answer.error, answer.hint].filter(Boolean).join('; '));
  return answer;
}

const address = (...parts) => `#/${parts.map((part) => encodeURIComponent(part).replaceAll('%3A', ':')).join('/')}`;
const nodeAddress = (run, node) => address('runs', run.run_id, 'graph', node);
const runLink = (id, text = id) => h('a', { href: address('runs', id) }, text);

// Asks once for each part of a run, until the run changes.
function part(run, path) {
  run.parts ??= new Map();
  if (!run.parts.has(path)) {
    const answer = api(`/api/runs/${run.run_id}/${path}`);
    run.parts.set(path, answer);
    answer.catch(() => run.parts.delete(path));
  }
  return run.parts.get(path);
}
