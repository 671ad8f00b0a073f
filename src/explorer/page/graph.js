// Draws a run's graph, and moves through it with the arrow keys.

const WIDTHS = [112, 92, 92, 150, 112, 112, 104, 104];
const GAPS = [22, 22, 52, 52, 40, 24, 24, 0];
const [ROW, NODE, TOOL, TOP, MARGIN] = [68, 46, 24, 52, 14];
const LEFTS = WIDTHS.map((_, column) => MARGIN + WIDTHS.slice(0, column).reduce((sum, width, at) => sum + width + GAPS[at], 0));

// Shape tells the status as well as colour does.
const MARKS = {
  accepted: 'M0-6a6 6 0 1 0 0 12a6 6 0 1 0 0-12',
  reused: 'M0-6a6 6 0 1 0 0 12a6 6 0 1 0 0-12M0-3a3 3 0 1 1 0 6a3 3 0 1 1 0-6',
  needs_review: 'M0-7l7 12h-14z',
  error: 'M-5.5-5.5h11v11h-11z',
  running: 'M-4-6l10 6l-10 6z',
  waiting: 'M-6-1.5h12v3h-12z',
};

function position({ nodes, lanes, rows }) {
  for (const node of nodes) {
    const centred = node.row === undefined && nodes.filter((other) => other.column === node.column);
    const row = centred ? (rows - centred.length) / 2 + centred.indexOf(node) : node.row + (rows - lanes) / 2;
    const indent = node.status === 'tool' ? 26 : 0;
    // In a tall graph the ends stay in view.
    const y = TOP + (centred ? Math.min(row, 3 + centred.indexOf(node)) : row) * ROW + (indent ? 6 : 0);
    Object.assign(node, { x: LEFTS[node.column] + indent, y, width: WIDTHS[node.column] - indent, height: indent ? TOOL : NODE });
  }
}

function drawEdge({ kind, label }, from, to) {
  const middle = (node) => node.y + node.height / 2;
  const [x, y, right] = [to.x, middle(to), from.x + from.width];
  const ways = {
    need: () => [to.y - from.y === ROW ? `M${x + to.width - 36} ${from.y + NODE}V${to.y}` : `M${from.x} ${middle(from) + 10}h-8q-8 0-8 8V${y - 8}q0 8 8 8H${x}`],
    tool: () => [`M${from.x + 14} ${from.y + from.height}V${y}H${x}`],
    next: () => [`M${x + to.width / 2} ${from.y + from.height}V${to.y}`],
    escalation: () => [`M${from.x + 14} ${from.y}C${from.x} ${from.y - 15} ${x + to.width} ${to.y - 15} ${x + to.width - 14} ${to.y}`, from.x + 18, from.y - 6],
    fallback: () => [`M${x + 12} ${to.y}C${x + 12} ${to.y - 18} ${x + 34} ${to.y - 18} ${x + 34} ${to.y}`, x + 42, to.y - 6],
  };
  const onward = () => [`M${right} ${middle(from)}C${(right + x) / 2} ${middle(from)} ${(right + x) / 2} ${y} ${x - 6} ${y}H${x}`];
  const [d, labelX, labelY] = (ways[kind] ?? onward)();
  return svg(`g.edge.${kind}`, svg('path', { d, 'marker-end': kind !== 'tool' && 'url(#arrow)' }), label && svg('text', { x: labelX, y: labelY }, label));
}

function drawNode(run, node, selected) {
  const { id, x, y, width, height, status, title, detail } = node;
  const left = MARKS[status] ? 28 : 10;
  const label = [COLUMNS[node.column], node.of, title, detail, MARKS[status] && words(status)].filter(Boolean).join(', ');
  const rating = run.feedback?.get(id);
  return svg(
    `a.node.${status}`,
    { href: nodeAddress(run, id), 'data-node': id, 'aria-label': label, 'aria-current': id === selected },
    svg('title', label),
    node.isGroup && svg('rect.under', { x: x + 4, y: y + 4, width, height, rx: 9 }),
    svg('rect', { x, y, width, height, rx: status === 'tool' ? 12 : 9 }),
    MARKS[status] && svg('path.mark', { d: MARKS[status], transform: `translate(${x + 15} ${y + height / 2})` }),
    svg('text.title', { x: x + left, y: y + (detail ? 20 : height / 2 + 4) }, clip(title, Math.floor((width - left - 4) / 7.4))),
    detail && svg('text.detail', { x: x + left, y: y + 35 }, clip(detail, Math.floor((width - left - 2) / 5.8))),
    rating && svg(`circle.rated.${rating.rating ?? 'comment'}`, { cx: x + width - 2, cy: y + 2, r: 5 }),
  );
}

function neighbour(nodes, from, key) {
  const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key] ?? [];
  const isThatWay = (node) => (across ? (node.column - from.column) * across > 0 : node.column === from.column && (node.y - from.y) * down > 0);
  const distance = (node) => Math.abs(node.column - from.column) * 1e6 + Math.abs(node.y - from.y);
  return nodes.filter(isThatWay).sort((a, b) => distance(a) - distance(b))[0];
}

// `from` is the first column in view.
function graphView(run, selected, from = 0) {
  const graph = flowGraph(run, selected);
  position(graph);
  const byId = new Map(graph.nodes.map((node) => [node.id, node]));
  const [width, height] = [LEFTS[7] + WIDTHS[7] + MARGIN, TOP + graph.rows * ROW];
  const onkeydown = (event) => {
    const focused = byId.get(event.target.dataset.node);
    if (event.key === 'Enter' && focused && focused.id === selected) {
      event.preventDefault();
      document.querySelector('aside .details')?.focus();
    }
    const to = focused && neighbour(graph.nodes, focused, event.key);
    if (!to) return;
    event.preventDefault();
    canvas.querySelector(`[data-node="${to.id}"]`).focus();
  };
  const canvas = svg(
    'svg.graph',
    { viewBox: `${LEFTS[from] - MARGIN} 0 ${width - LEFTS[from] + MARGIN} ${height}`, role: 'group', 'aria-label': 'The stages of the run', onkeydown },
    svg('marker', { id: 'arrow', viewBox: '0 0 8 8', refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: 'auto' }, svg('path', { d: 'M0 0l8 4l-8 4z' })),
    COLUMNS.map((name, column) => svg('text.column', { x: LEFTS[column] + 2, y: 20 }, name)),
    graph.edges.map((edge) => drawEdge(edge, byId.get(edge.from), byId.get(edge.to))),
    graph.nodes.map((node) => drawNode(run, node, selected)),
  );
  return canvas;
}

function legend() {
  const item = (status) => h('span', svg(`svg.node.${status}`, { viewBox: '-8 -8 16 16' }, svg('path.mark', { d: MARKS[status] })), words(status));
  return h('p.legend', Object.keys(MARKS).map(item), h('span', 'A dot on a corner is your feedback.'));
}
