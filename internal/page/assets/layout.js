// Lays out a directed graph in layers, from the top down.

const GAP_X = 16,
  GAP_Y = 26,
  WIRE_GAP = 8;
// An edge bends around each layer that it passes, unless that would take too long to work out.
const MOST_BENDS = 20000;

// Boxes have a width, a height, an entryX and an exitX, and get x and y for their top left corner. One may be
// `pinned` to the 'top' or the 'bottom'. Edges have `from` and `to`, positions in boxes, and get `bends` and
// `backward`. Returns the size of the whole.
function layOut(boxes, edges) {
  const cells = boxes.map(box => ({ box, width: box.width, height: box.height, above: [], below: [], layer: 0 }));
  const order = breakCycles(cells.length, edges);
  const spans = edges.map(edge =>
    edge.backward ? [cells[edge.to], cells[edge.from]] : [cells[edge.from], cells[edge.to]],
  );
  assignLayers(
    order.map(position => cells[position]),
    spans,
  );
  const wires = addWires(cells, spans);
  const layers = orderLayers(cells);
  placeAcross(layers);

  const left = cells.reduce((least, cell) => Math.min(least, cell.x - cell.width / 2), Infinity);
  let y = 0;
  for (const layer of layers) {
    const height = largest(layer, cell => cell.height);
    for (const cell of layer) {
      Object.assign(cell, { x: cell.x - left, top: y, bottom: y + height });
      if (cell.box)
        Object.assign(cell.box, { x: cell.x - cell.width / 2, y: y + (height - cell.height) / 2, layer: cell });
    }
    // Edges that run far sideways need room to be told apart.
    const reach = largest(layer, cell => largest(cell.below, next => Math.abs(next.x - left - cell.x)));
    y += height + (layer === layers.at(-1) ? 0 : GAP_Y + Math.min(120, reach / 12));
  }
  edges.forEach((edge, i) => (edge.bends = wires[i]));
  return { width: largest(cells, cell => cell.x + cell.width / 2), height: y };
}

// Marks the edges that close a cycle as backward, and returns an order in which all then run forward.
function breakCycles(count, edges) {
  const outgoing = Array.from({ length: count }, () => []),
    state = new Array(count),
    finished = [];
  for (const edge of edges) outgoing[edge.from].push(edge);
  for (let root = 0; root < count; root++) {
    const path = state[root] ? [] : [root];
    while (path.length > 0) {
      const at = path.at(-1),
        edge = outgoing[at].pop();
      state[at] = edge ? 'open' : 'done';
      if (!edge) finished.push(path.pop());
      else if (!state[edge.to]) path.push(edge.to);
      if (edge) edge.backward = state[edge.to] === 'open';
    }
  }
  return finished.reverse();
}

function assignLayers(ordered, spans) {
  const next = new Map(ordered.map(cell => [cell, []])),
    inputs = new Map(ordered.map(cell => [cell, 0]));
  for (const [upper, lower] of spans) {
    next.get(upper).push(lower);
    inputs.set(lower, inputs.get(lower) + 1);
  }
  for (const cell of ordered) {
    for (const lower of next.get(cell)) lower.layer = Math.max(lower.layer, cell.layer + 1);
  }
  // A cell sinks towards its users if that shortens its edges.
  for (const cell of [...ordered].reverse()) {
    const users = next.get(cell);
    if (!cell.box.pinned && users.length > 0 && users.length >= inputs.get(cell)) {
      cell.layer = users.reduce((least, user) => Math.min(least, user.layer), Infinity) - 1;
    }
  }
  const last = largest(ordered, cell => cell.layer);
  for (const cell of ordered) if (cell.box.pinned === 'bottom') cell.layer = last;
}

// Adds a cell without a box wherever an edge passes a layer, and returns those of each edge.
// The edges that leave one cell share theirs, and so run as one line until they part.
function addWires(cells, spans) {
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const trunks = new Map();
  let budget = MOST_BENDS;
  return spans.map(([upper, lower]) => {
    if (!trunks.has(upper)) trunks.set(upper, []);
    const trunk = trunks.get(upper),
      passed = lower.layer - upper.layer - 1;
    if (passed > budget) return [];
    budget -= passed;
    while (trunk.length < passed) {
      const wire = { width: 0, height: 0, above: [], below: [], layer: upper.layer + trunk.length + 1 };
      join(trunk.at(-1) ?? upper, wire);
      trunk.push(wire);
      cells.push(wire);
    }
    join(trunk[passed - 1] ?? upper, lower);
    return trunk.slice(0, passed);
  });
}

const mean = (cells, valueOf) => sum(cells, valueOf) / cells.length;

// Starts from a depth-first order, and then sorts each layer by its neighbours to undo crossings.
function orderLayers(cells) {
  const layers = Array.from({ length: largest(cells, cell => cell.layer) + 1 }, () => []);
  for (const pending = [...cells].reverse(); pending.length > 0;) {
    const cell = pending.pop();
    if (cell.rank !== undefined) continue;
    cell.rank = layers[cell.layer].push(cell) - 1;
    for (const neighbour of [...cell.above, ...cell.below].reverse()) pending.push(neighbour);
  }
  for (const side of ['above', 'below', 'above', 'below', 'above']) {
    for (const layer of side === 'above' ? layers : [...layers].reverse()) {
      const movable = layer.filter(cell => cell[side].length > 0),
        places = movable.map(cell => cell.rank);
      for (const cell of movable) cell.pull = mean(cell[side], neighbour => neighbour.rank);
      movable.sort((a, b) => a.pull - b.pull).forEach((cell, i) => (layer[(cell.rank = places[i])] = cell));
    }
  }
  return layers.filter(layer => layer.length > 0);
}

// Gives each cell the x of its centre.
function placeAcross(layers) {
  for (const layer of layers) spread(layer, () => 0);
  for (const side of ['above', 'below', 'above', 'below', 'above', 'below', 'both', 'both']) {
    for (const layer of side === 'below' ? [...layers].reverse() : layers) {
      spread(layer, cell => {
        const neighbours = side === 'both' ? [...cell.above, ...cell.below] : cell[side];
        // Boxes line up with boxes, and wires with wires.
        const alike = neighbours.filter(neighbour => !neighbour.box === !cell.box);
        const guides = alike.length > 0 ? alike : neighbours;
        return guides.length > 0 ? mean(guides, guide => guide.x + misalignment(guide, cell)) : cell.x;
      });
    }
  }
}

// Edges need not meet a box in its middle. Returns how far right of guide a cell must be for theirs to be straight.
function misalignment(guide, cell) {
  const shift = (of, side) => (of.box ? of.box[side] - of.width / 2 : 0);
  return guide.layer < cell.layer
    ? shift(guide, 'exitX') - shift(cell, 'entryX')
    : shift(guide, 'entryX') - shift(cell, 'exitX');
}

// Puts a layer's cells as near to where they want to be as their order and widths allow. Cells that
// would overlap form a run, which moves as one.
function spread(layer, wanted) {
  const runs = [];
  let offset = 0;
  layer.forEach((cell, i) => {
    const previous = layer[i - 1],
      weight = cell.box ? 1 : 0.05;
    if (previous) offset += (previous.width + cell.width) / 2 + (previous.box || cell.box ? GAP_X : WIRE_GAP);
    cell.offset = offset;
    const run = { start: i, weight, total: weight * (wanted(cell) - offset) };
    while (runs.length > 0 && runs.at(-1).total / runs.at(-1).weight > run.total / run.weight) {
      const earlier = runs.pop();
      Object.assign(run, {
        start: earlier.start,
        weight: run.weight + earlier.weight,
        total: run.total + earlier.total,
      });
    }
    runs.push(run);
  });
  runs.forEach((run, i) => {
    for (const cell of layer.slice(run.start, runs[i + 1]?.start)) cell.x = run.total / run.weight + cell.offset;
  });
}
