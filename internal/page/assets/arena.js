// The lifetimes of an executable's buffers: time runs across, and the arena's bytes upwards.

// Returns the most bytes that are in use at once.
function peakOf(buffers) {
  const events = buffers.flatMap(buffer => [
    [buffer.first, buffer.size],
    [buffer.last + 0.5, -buffer.size],
  ]);
  let live = 0;
  return largest(
    events.sort((a, b) => a[0] - b[0]),
    ([, change]) => (live += change),
  );
}

function arenaTab() {
  return perExecutable('buffers', ({ buffers, arenaBytes, clusters: [cluster] }) => {
    const LEFT = 70,
      TOP = 12,
      HEIGHT = 420,
      BELOW = 24,
      LEAST_STEP = 3,
      TICKS = 4;
    const steps = largest(buffers, buffer => buffer.last);
    const step = Math.max(LEAST_STEP, (document.body.clientWidth - LEFT - 80) / steps);
    const xOf = moment => LEFT + (moment - 1) * step,
      yOf = offset => TOP + HEIGHT * (1 - offset / (arenaBytes || 1));
    const heightOf = buffer => Math.max(3, yOf(0) - yOf(buffer.size));
    const opOf = buffer => memberOf(cluster, buffer.node)?.op ?? 'other';
    const colours = new Map(tally(buffers, opOf).map(([op], i) => [op, palette(i)]));
    const readout = html(
      'p',
      { class: 'readout faint' },
      'Point at a buffer for its details, or click it to see its node.',
    );
    const describe = buffer =>
      `${formatBytes(buffer.size)} at offset ${buffer.offset}, steps ${buffer.first} to ${buffer.last}: ` +
      `${opOf(buffer)} ${memberOf(cluster, buffer.node)?.name ?? ''}`;

    const rules = Array.from({ length: TICKS + 1 }, (_, i) => Math.round((arenaBytes * i) / TICKS)).map(offset => [
      svg('line', { class: 'rule', x1: LEFT, x2: xOf(steps + 1), y1: yOf(offset), y2: yOf(offset) }),
      svg('text', { class: 'faint axis-end', x: LEFT - 6, y: yOf(offset) + 4 }, formatBytes(offset)),
    ]);
    const stride = Math.ceil(90 / step),
      labels = [];
    for (let moment = 1; xOf(moment) + 50 < xOf(steps + 1); moment += stride) {
      labels.push(svg('text', { class: 'faint', x: xOf(moment), y: TOP + HEIGHT + 16 }, `step ${moment}`));
    }
    // The small ones come last, since they are drawn larger than they are.
    const blocks = [...buffers]
      .sort((a, b) => b.size - a.size)
      .map(buffer =>
        svg('rect', {
          class: 'buffer',
          x: xOf(buffer.first),
          width: xOf(buffer.last + 1) - xOf(buffer.first),
          y: yOf(buffer.offset) - heightOf(buffer),
          height: heightOf(buffer),
          style: { '--colour': colours.get(opOf(buffer)) },
          onpointerenter: () => replace(readout, describe(buffer)),
          onclick: () => memberOf(cluster, buffer.node) && openTab('Graph').showMember(cluster, buffer.node),
        }),
      );
    return [
      html(
        'p',
        {},
        `The arena has ${formatBytes(arenaBytes)}. Its ${plural(buffers.length, 'buffer')} add up to ` +
          `${formatBytes(sum(buffers, buffer => buffer.size))}, of which at most ${formatBytes(peakOf(buffers))} are in use at once.`,
      ),
      html(
        'div',
        { class: 'scroller' },
        svg('svg', { width: xOf(steps + 1), height: TOP + HEIGHT + BELOW }, rules, labels, blocks),
      ),
      html(
        'div',
        { class: 'toolbar' },
        [...colours].map(([op, colour]) => html('span', {}, swatch(colour), op)),
      ),
      readout,
      titledTable(
        'Buffers',
        buffers,
        [
          numberColumn('Size', buffer => buffer.size, formatBytes),
          numberColumn('Offset', buffer => buffer.offset),
          numberColumn('First step', buffer => buffer.first),
          numberColumn('Last step', buffer => buffer.last),
          textColumn('Op', opOf),
          {
            title: 'Node',
            value: buffer => memberOf(cluster, buffer.node)?.name ?? '',
            show: buffer => memberLink(cluster, buffer.node),
          },
        ],
        0,
      ),
    ];
  });
}
