// The tabs that are mostly tables.

// A column has a title and a function `value` to sort by. `show` may draw a row's cell, and `format` marks a number.
function table(rows, columns, sortedBy) {
  const FIRST_ROWS = 100;
  const element = html('div');
  let direction = -1,
    limit = FIRST_ROWS;
  const classOf = column => (column.format ? 'number' : '');
  const cell = (column, row) => column.show?.(row) ?? (column.format ?? String)(column.value(row));
  function sortBy(column) {
    direction = column === columns[sortedBy] ? -direction : column.format ? -1 : 1;
    sortedBy = columns.indexOf(column);
    draw();
  }
  function heading(column, i) {
    const order = i !== sortedBy ? 'none' : direction > 0 ? 'ascending' : 'descending';
    return html(
      'th',
      { class: classOf(column), 'aria-sort': order },
      html('button', { onclick: () => sortBy(column) }, column.title),
    );
  }
  function draw() {
    const key = columns[sortedBy]?.value ?? (() => 0);
    const sorted = [...rows].sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b))));
    replace(
      element,
      html(
        'table',
        {},
        html('tr', {}, columns.map(heading)),
        sorted.slice(0, limit).map(row =>
          html(
            'tr',
            {},
            columns.map(column => html('td', { class: classOf(column) }, cell(column, row))),
          ),
        ),
      ),
      rows.length > limit &&
        html(
          'p',
          {},
          link(`Show all ${rows.length}`, () => {
            limit = Infinity;
            draw();
          }),
        ),
    );
  }
  draw();
  return element;
}

const titledTable = (title, rows, ...rest) => rows.length > 0 && [html('h2', {}, title), table(rows, ...rest)];
const textColumn = (title, value) => ({ title, value });
const numberColumn = (title, value, format = String) => ({ title, value, format });

function shareColumns(title, value, total, colourFor) {
  const percent = row => (100 * value(row)) / (total || 1);
  const bar = row =>
    html(
      'div',
      { class: 'share' },
      html('div', { style: { width: `${percent(row)}%`, ...(colourFor && { '--colour': colourFor(row) }) } }),
    );
  return [numberColumn(title, percent, share => `${share.toFixed(1)}%`), { title: '', value, show: bar }];
}

const memberOf = (cluster, position) => data.bundle.clusters[cluster]?.nodes[position];

function memberLink(cluster, position) {
  const member = memberOf(cluster, position);
  const LONGEST_NAME = 44,
    follow = () => openTab('Graph').showMember(cluster, position);
  return member ? fill(link(shorten(member.name, LONGEST_NAME), follow), { title: visible(member.name) }, []) : '';
}

const formatSpec = spec => spec.dtype + (spec.shape ? `[${spec.shape}]` : '[...]');

function overviewTab() {
  const { provenance, signatures, targets } = data.bundle;
  const pairs = (kind, values) => Object.entries(values).map(([key, value]) => [kind, `${key}=${value}`]);
  const facts = [
    ['Compiler', provenance.compiler],
    ['Model', provenance.model_digest],
    ['Targets', targets.join(', ')],
    ...pairs('Option', provenance.options),
    ...pairs('Label', provenance.labels),
  ];
  const signatureTable = signature => {
    const ports = ['inputs', 'outputs'].flatMap(side => signature[side].map((port, i) => ({ side, i, port })));
    return titledTable(`Signature ${signature.key}`, ports, [
      textColumn('', row => row.side.slice(0, -1)),
      textColumn('Key', row => row.port.name),
      textColumn('Declared', row => formatSpec(row.port)),
      ...signature.shape_sets.map((set, number) =>
        textColumn(`Shape set ${number}${set.any_batch ? ' (any batch size)' : ''}`, row =>
          formatSpec(set[row.side][row.i]),
        ),
      ),
    ]);
  };
  return [
    html('h2', {}, 'Provenance'),
    html(
      'table',
      {},
      facts.map(([name, text]) => html('tr', {}, html('td', { class: 'faint' }, name), html('td', {}, text))),
    ),
    signatures.map(signatureTable),
    titledTable('Executables', data.bundle.executables, [
      textColumn('Hash', e => e.hash.slice(0, 12)),
      textColumn('Target', e => e.target),
      numberColumn('Kernels', e => e.kernels),
      numberColumn('Code', e => e.code_bytes, formatBytes),
      numberColumn('Arena', e => e.arena_bytes, formatBytes),
      numberColumn('FLOPs', e => e.flops, formatCount),
    ]),
    titledTable('Host ops', data.bundle.host_nodes, [
      textColumn('Op', node => node.op),
      textColumn('Why', node => node.reason),
      textColumn('Node', node => node.name),
    ]),
    titledTable('Variables', data.bundle.variables, [textColumn('Name', v => v.name), textColumn('Type', formatSpec)]),
    titledTable('Tables', data.bundle.tables, [
      textColumn('Name', t => t.name),
      textColumn('Op', t => t.op),
      numberColumn('Entries', t => t.entries),
      textColumn('Mutable', t => (t.mutable ? 'yes' : 'no')),
    ]),
  ];
}

function sizesTab() {
  const { file, ...parts } = data.bundle.sizes;
  const kinds = Object.entries(parts)
    .map(([kind, bytes], i) => ({ kind: kind === 'ir' ? 'IR' : kind, bytes, colour: palette(i) }))
    .filter(part => part.bytes > 0);
  return [
    html('h2', {}, `The file: ${formatBytes(file)}`),
    html(
      'div',
      { class: 'stack' },
      kinds.map(part =>
        html('div', { title: part.kind, style: { 'flex-grow': (100 * part.bytes) / file, '--colour': part.colour } }),
      ),
    ),
    table(kinds, [
      { title: 'Kind', value: part => part.kind, show: part => [swatch(part.colour), part.kind] },
      numberColumn('Size', part => part.bytes, formatBytes),
      ...shareColumns(
        'Share',
        part => part.bytes,
        file,
        part => part.colour,
      ),
    ]),
    titledTable(
      'Weights, as the targets store them',
      data.weights,
      [
        numberColumn('Size', weight => weight.bytes, formatBytes),
        ...shareColumns('Share', weight => weight.bytes, parts.weights),
        textColumn('Targets', weight => weight.targets.join(', ')),
        {
          title: 'First used in the kernel of',
          value: weight => memberOf(weight.cluster, weight.node)?.name ?? '',
          show: weight => memberLink(weight.cluster, weight.node),
        },
      ],
      0,
    ),
  ];
}

// Returns a choice among the executables that have some part, the one with the most work first.
function perExecutable(part, draw) {
  const work = executable => sum(executable.kernels, kernel => kernel.launches * (kernel.flops + kernel.bytes));
  const executables = data.executables
    .filter(executable => executable[part].length > 0)
    .sort((a, b) => work(b) - work(a));
  if (executables.length === 0) return html('p', {}, `No executable in this bundle has ${part}.`);
  const titles = executables.map(e => `Cluster ${e.clusters.join(', ')} · ${e.hash} · ${e.target}`);
  const body = html('div', {}, draw(executables[0]));
  return [
    html(
      'div',
      { class: 'toolbar' },
      chooser('Executable', titles, i => replace(body, draw(executables[i]))),
    ),
    body,
  ];
}

function kernelsTab() {
  return perExecutable('kernels', ({ kernels, clusters: [cluster] }) => {
    const flops = kernel => kernel.launches * kernel.flops,
      total = sum(kernels, flops);
    const nodes = kernel =>
      kernel.nodes.length < 2
        ? memberLink(cluster, kernel.nodes[0])
        : html(
            'details',
            {},
            html('summary', {}, memberLink(cluster, kernel.nodes[0]), ` +${kernel.nodes.length - 1}`),
            kernel.nodes.slice(1).map(position => html('div', {}, memberLink(cluster, position))),
          );
    return [
      html(
        'p',
        { class: 'faint' },
        `A call makes ${sum(kernels, kernel => kernel.launches)} launches of ` +
          `${plural(kernels.length, 'kernel')}, for ${formatCount(total)} FLOPs. Each branch counts once, and so does a loop ` +
          'whose trips vary. FLOPs and traffic are for all of a kernel’s launches.',
      ),
      table(
        kernels.map((kernel, number) => ({ ...kernel, number })),
        [
          numberColumn('#', kernel => kernel.number),
          textColumn('Kernel', kernel => kernel.name),
          numberColumn('Launches', kernel => kernel.launches),
          numberColumn('Tasks', kernel => kernel.tasks),
          numberColumn('FLOPs', flops, formatCount),
          ...shareColumns('Share', flops, total),
          numberColumn('Traffic', kernel => kernel.launches * kernel.bytes, formatBytes),
          numberColumn('Code', kernel => kernel.codeBytes, formatBytes),
          numberColumn(
            'Offset',
            kernel => kernel.offset,
            offset => `0x${offset.toString(16)}`,
          ),
          { title: 'Nodes', value: kernel => memberOf(cluster, kernel.nodes[0])?.name ?? '', show: nodes },
        ],
        4,
      ),
    ];
  });
}
