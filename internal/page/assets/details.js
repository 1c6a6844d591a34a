// The panel beside the graph.

const MOST_LISTED = 200;
const PLACES = { host: 'Host op', state: 'Variable or table', port: 'Input or output' };

const placeOf = node => PLACES[node.kind] ?? `Cluster ${node.cluster}`;

function list(title, items, show) {
  const more = items.length - MOST_LISTED;
  return (
    items.length > 0 && [
      html('h3', {}, title),
      html(
        'ul',
        {},
        items.slice(0, MOST_LISTED).map(item => html('li', {}, show(item))),
        more > 0 && html('li', { class: 'faint' }, `and ${more} more`),
      ),
    ]
  );
}

function nodeList(view, title, nodes) {
  return list(title, nodes, node => [
    swatch(colourOf(node)),
    node.op,
    html(
      'div',
      {},
      link(breakable(node.name), () => view.reveal(node.box)),
    ),
  ]);
}

function legend(nodes) {
  const colours = new Map(nodes.map(node => [placeOf(node), colourOf(node)]));
  return list('Where they run', tally(nodes, placeOf), ([place, count]) => [
    swatch(colours.get(place)),
    place,
    html('span', { class: 'faint' }, ` ${plural(count, 'node')}`),
  ]);
}

function opList(view, nodes) {
  const search = op => {
    view.search.value = op;
    view.find();
  };
  return list(
    'Ops',
    tally(
      nodes.filter(node => node.kind !== 'port'),
      node => node.op,
    ),
    ([op, count]) => [link(op, () => search(op)), html('span', { class: 'faint' }, ` ×${count}`)],
  );
}

function describeGraph(view) {
  const nodes = view.graph.nodes;
  return [
    html('h2', {}, view.graph.title),
    html(
      'p',
      { class: 'faint' },
      'Click a scope to open it, or a node for its details. Drag or scroll to move; ' +
        'hold Ctrl and scroll to zoom. Weights, and the nodes that were folded away, are not drawn.',
    ),
    legend(nodes),
    opList(view, nodes),
  ];
}

function describeFound(view) {
  return [
    html('h2', {}, `${plural(view.found.size, 'node')} found`),
    view.found.size > 0 && html('p', { class: 'faint' }, 'Enter goes to the next.'),
    nodeList(view, 'Nodes', [...view.found]),
  ];
}

function describeBox(view, box) {
  const inside = new Set(box.nodes);
  const outside = side => [...new Set(box.nodes.flatMap(node => node[side]))].filter(node => !inside.has(node));
  return [
    html('h2', {}, breakable(box.name)),
    box.node ? describeNode(view, box.node) : legend(box.nodes),
    nodeList(view, 'Takes from', outside('inputs')),
    nodeList(view, 'Gives to', outside('users')),
    box.children && opList(view, box.nodes),
  ];
}

function describeNode(view, node) {
  const fact = (name, text) => text && html('p', {}, html('span', { class: 'faint' }, `${name} `), text);
  const position = view.graph.nodes.indexOf(node) - view.graph.starts[node.cluster];
  const kernels = data.executables
    .filter(executable => node.kind === 'compiled' && executable.clusters.includes(node.cluster))
    .flatMap(executable => executable.kernels.map((kernel, number) => ({ kernel, number, target: executable.target })))
    .filter(({ kernel }) => kernel.nodes.includes(position));
  return [
    html('p', {}, swatch(colourOf(node)), placeOf(node)),
    fact('Op', node.op),
    fact('Type', node.types),
    fact('Function', node.function),
    fact('Not compiled because', node.reason),
    list('Kernels', kernels, ({ kernel, number, target }) => [
      `#${number} ${kernel.name}`,
      html('span', { class: 'faint' }, ` ${target}`),
    ]),
  ];
}
