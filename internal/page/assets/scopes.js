// Arranges a graph's nodes in a tree of name scopes, and lays out the part of it that is open.
// A box is a node, or a scope with children. An edge is drawn between the two siblings that hold its ends.

const DEEPEST_SCOPE = 12,
  LONGEST_LABEL = 36;
const BOX_HEIGHT = 36,
  TITLE_HEIGHT = 24,
  PADDING = 12;

const colourOf = node => KIND_COLOURS[node.kind] ?? palette(node.cluster);
const newScope = (label, name) => ({ label, name, children: [], scopes: new Map(), nodes: [], edges: new Map() });

// Returns the root, and gives each node its `box` and its `users`.
function buildScopes(nodes) {
  const root = newScope('', '');
  for (const node of nodes) {
    const path = node.kind === 'port' ? [] : node.name.split('/').slice(0, -1).slice(0, DEEPEST_SCOPE);
    let scope = root;
    path.forEach((part, depth) => {
      if (!scope.scopes.has(part)) {
        scope.scopes.set(part, newScope(part, path.slice(0, depth + 1).join('/')));
        scope.children.push(scope.scopes.get(part));
      }
      (scope = scope.scopes.get(part)).nodes.push(node);
    });
    Object.assign(node, { inputs: (node.inputs ?? []).map(position => nodes[position]), users: [] });
    node.box = {
      label: node.name.slice(path.length > 0 ? scope.name.length + 1 : 0),
      name: node.name,
      node,
      nodes: [node],
    };
    if (node.kind === 'port' && node.op === 'Output') node.box.pinned = 'bottom';
    scope.children.push(node.box);
  }
  mergeChains(root, 0);
  for (const node of nodes) {
    for (const input of node.inputs) {
      input.users.push(node);
      connect(input.box, node.box);
    }
  }
  openAtFirst(root);
  return root;
}

// Divides a crowded scope into runs of neighbours, since thousands of boxes take seconds to draw.
function inRuns({ name, children }) {
  const CROWD = 300;
  const inner = children.filter(box => box.node?.kind !== 'port'),
    runs = [];
  if (inner.length <= CROWD) return children;
  const length = Math.ceil(Math.sqrt(inner.length));
  for (let start = 0; start < inner.length; start += length) {
    const run = inner.slice(start, start + length),
      label = `${shorten(run[0].label, 15)} to ${shorten(run.at(-1).label, 15)}`;
    runs.push({
      ...newScope(label, name ? `${name}/${label}` : label),
      children: run,
      nodes: run.flatMap(box => box.nodes),
    });
  }
  return [...children.filter(box => box.node?.kind === 'port'), ...runs];
}

// A scope with one child gives way to it.
function mergeChains(scope, depth) {
  scope.depth = depth;
  scope.children =
    scope.children &&
    inRuns(scope).map((child, position) => {
      while (child.children?.length === 1) {
        child = Object.assign(child.children[0], { label: `${child.label}/${child.children[0].label}` });
      }
      mergeChains(child, depth + 1);
      return Object.assign(child, { parent: scope, position });
    });
}

// Within a scope, edges from outside start at its entry, and those that leave end at its exit.
function connect(from, to) {
  const add = (scope, start, end) => scope.edges.set(`${start} ${end}`, { from: start, to: end });
  const entryOf = scope => scope.children.length,
    exitOf = scope => scope.children.length + 1;
  while (from.parent !== to.parent) {
    if (from.depth > to.depth) {
      add(from.parent, from.position, exitOf(from.parent));
      from = from.parent;
    } else {
      add(to.parent, entryOf(to.parent), to.position);
      to = to.parent;
    }
  }
  if (from !== to) add(from.parent, from.position, to.position);
}

// Opens the largest scopes until there is something to look at.
function openAtFirst(root) {
  const ENOUGH = 12;
  root.open = true;
  for (let shown = [...root.children]; shown.length < ENOUGH;) {
    const scope = shown.filter(box => box.children).sort((a, b) => b.nodes.length - a.nodes.length)[0];
    if (!scope) return;
    scope.open = true;
    shown = shown.filter(box => box !== scope).concat(scope.children);
  }
}

function setOpen(box, open, deeply) {
  if (!box.children) return;
  box.open = open || !box.parent;
  if (deeply) box.children.forEach(child => setOpen(child, open, true));
}

const ruler = document.createElement('canvas').getContext('2d');
ruler.font = '600 12px system-ui, sans-serif';

const shortLabel = label => shorten(label, LONGEST_LABEL);
const captionOf = box => (box.node ? shortLabel(box.node.op) : `⊞ ${plural(box.nodes.length, 'node')}`);

// Sets a box's size and the x at which edges meet it, and the places of all that it shows.
function measure(box) {
  box.textWidth ??=
    2 * PADDING + largest([shortLabel(box.label), captionOf(box)], text => ruler.measureText(visible(text)).width);
  if (!box.open) {
    const middle = box.textWidth / 2;
    return Object.assign(box, { width: box.textWidth, height: BOX_HEIGHT, entryX: middle, exitX: middle });
  }
  box.children.forEach(measure);
  const joint = pinned => ({ isJoint: true, pinned, width: 0, height: 0, entryX: 0, exitX: 0 });
  const entry = joint('top'),
    exit = joint('bottom'),
    all = [...box.children, entry, exit];
  const edges = [...box.edges.values()];
  entry.used = edges.some(edge => all[edge.from] === entry);
  exit.used = edges.some(edge => all[edge.to] === exit);
  const placed = all.filter(inner => !inner.isJoint || inner.used);
  const positionOf = position => Math.min(position, placed.length - 1);
  box.drawnEdges = edges.map(edge => ({
    from: positionOf(edge.from),
    to: positionOf(edge.to),
    source: all[edge.from],
    target: all[edge.to],
  }));
  const size = placed.length > 0 ? layOut(placed, box.drawnEdges) : { width: 0, height: 0 };
  box.width = Math.max(size.width + 2 * PADDING, box.textWidth + PADDING);
  box.inset = { x: (box.width - size.width) / 2, y: TITLE_HEIGHT };
  box.height = TITLE_HEIGHT + size.height + (exit.used ? 0 : PADDING);
  box.entry = entry.used ? entry : null;
  box.entryX = entry.used ? box.inset.x + entry.x : box.width / 2;
  box.exitX = exit.used ? box.inset.x + exit.x : box.width / 2;
  return box;
}

// Returns a shown box's corner in the whole drawing.
function cornerOf(box) {
  const corner = { x: 0, y: 0 };
  for (; box.parent; box = box.parent) {
    corner.x += box.x + box.parent.inset.x;
    corner.y += box.y + box.parent.inset.y;
  }
  return corner;
}
