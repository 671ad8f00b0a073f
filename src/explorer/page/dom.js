// Builds elements. Text has one way into the page: as a text node, with hidden characters made visible.

const SVG = 'http://www.w3.org/2000/svg';
const HIDDEN = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

function fill(element, ...children) {
  const visible = (text) => String(text).replace(HIDDEN, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false && child !== '');
  const fragment = document.createDocumentFragment();
  for (const child of shown) fragment.append(child instanceof Node ? child : visible(child));
  element.replaceChildren(fragment);
  return element;
}

function build(element, classes, [first, ...rest]) {
  const hasAttributes = first?.constructor === Object;
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [name, value] of Object.entries(hasAttributes ? first : {})) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, hasAttributes ? rest : [first, rest]);
}

// h('a.button', {href}, 'Open'); the attributes may be left out.
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  return build(document.createElement(tag), classes, rest);
}

function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  return build(document.createElementNS(SVG, tag), classes, rest);
}

const number = (value) => value.toLocaleString('en');
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const seconds = (value) => (value < 0.95 ? `${Math.round(value * 1000)} ms` : value < 100 ? `${value.toFixed(1)} s` : `${Math.round(value / 60)} min`);
const bytes = (value) => (value < 1e4 ? `${number(value)} B` : value < 1e7 ? `${number(Math.round(value / 1e3))} kB` : `${number(Math.round(value / 1e6))} MB`);
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
const when = (time) => DATE.format(new Date(time));
const words = (name) => name.replaceAll('_', ' ');
const place = ({ file, line, end_line }) => `${file}:${line}${end_line > line ? `-${end_line}` : ''}`;

const badge = (kind, text = words(kind)) => h(`span.badge.${kind}`, text);
const note = (text) => h('p.muted', text);
const section = (title, ...content) => content.flat(Infinity).some(Boolean) && h('section', h('h3', title), content);
const list = (items) => items.length > 0 && h('ul', items.map((item) => h('li', item)));
const block = (text) => h('pre', { tabindex: 0 }, text);
const trouble = (error) => h('p.trouble', { role: 'alert' }, error.message ?? error);

function facts(rows) {
  const known = rows.filter(([, value]) => value != null && value !== false && value !== '');
  return h('dl', known.map(([name, value]) => [h('dt', name), h('dd', value)]));
}

// Shows what `load` gives, once it has come.
function later(load) {
  const holder = h('div', { 'aria-busy': true }, note('Loading…'));
  const show = (content) => fill(holder, content).removeAttribute('aria-busy');
  Promise.resolve().then(load).then(show, (error) => show(trouble(error)));
  return holder;
}

// A fold whose content is loaded when it is first opened.
function fold(title, load) {
  const details = h('details', h('summary', title));
  details.addEventListener('toggle', () => details.append(later(load)), { once: true });
  return details;
}

// A table that sorts by a click on a heading, and draws a few hundred rows at a time.
// A column is {title, cell, key}, and one without a key does not sort. `view` keeps the order and the
// filter for a table that is drawn again.
function table(columns, all, { text, label, view = {} } = {}) {
  const PAGE = 200;
  const [head, body, footer] = [h('tr'), h('tbody'), h('p.muted')];
  Object.assign(view, { sign: 1, filter: '', most: PAGE, ...view });
  const change = (changes) => {
    Object.assign(view, changes);
    const wanted = view.filter.toLowerCase().split(' ').filter(Boolean);
    const rows = all.filter((row) => wanted.every((word) => text(row).toLowerCase().includes(word)));
    const key = columns[view.order]?.key;
    if (key) rows.sort((a, b) => view.sign * (key(a) > key(b) ? 1 : key(a) < key(b) ? -1 : 0));
    head.childNodes.forEach((cell, at) => cell.setAttribute('aria-sort', at !== view.order ? 'none' : view.sign > 0 ? 'ascending' : 'descending'));
    fill(body, rows.slice(0, view.most).map((row) => h('tr', columns.map((column) => h('td', { class: column.kind }, column.cell(row))))));
    const more = h('button', { onclick: () => change({ most: view.most + 5 * PAGE }) }, 'Show more');
    fill(footer, rows.length > view.most ? [`${number(view.most)} of ${number(rows.length)} `, more] : !rows.length && 'Nothing to show.');
  };
  const sorter = (column, order) => h('button', { onclick: () => change({ order, sign: view.order === order ? -view.sign : 1 }) }, column.title);
  fill(head, columns.map((column, at) => h('th', { class: column.kind }, column.key ? sorter(column, at) : column.title)));
  change({});
  const oninput = (event) => change({ filter: event.target.value });
  const search = text && h('input.filter', { type: 'search', value: view.filter, placeholder: label, 'aria-label': label, oninput });
  return h('div.table', search, h('div.scroll', h('table', h('thead', head), body)), footer);
}

// Numbered lines, of which those of `cited` are marked.
function source(lines, cited) {
  const row = ({ line, text }) => h(`div.line${line >= cited.line && line <= cited.end_line ? '.cited' : ''}`, h('span.margin', line), h('code', text));
  return h('div.source', { tabindex: 0 }, lines.map(row));
}

// Redrawing between the press and the release of a button would swallow the click.
let pressed = Promise.resolve();
addEventListener('pointerdown', () => {
  pressed = new Promise((done) => ['pointerup', 'pointercancel'].forEach((kind) => addEventListener(kind, () => setTimeout(done), { once: true })));
});
