// The drawing of the graph, with its toolbar.

class GraphView {
  constructor() {
    this.camera = { x: 0, y: 0, scale: 1 };
    this.found = new Set();
    this.drawing = svg('g');
    const arrow = svg(
      'marker',
      {
        id: 'arrow',
        viewBox: '0 0 6 6',
        refX: 6,
        refY: 3,
        markerWidth: 6,
        markerHeight: 6,
        markerUnits: 'userSpaceOnUse',
        orient: 'auto-start-reverse',
      },
      svg('path', { d: 'M0 0L6 3L0 6z' }),
    );
    this.canvas = svg(
      'svg',
      { class: 'canvas', tabindex: 0, 'aria-label': 'Graph' },
      svg('defs', {}, arrow),
      this.drawing,
    );
    this.aside = html('aside');
    this.chooser = chooser(
      'Signature',
      data.graphs.map(graph => graph.title),
      number => this.show(number),
    );
    this.search = html('input', {
      type: 'search',
      placeholder: 'Find a node or an op',
      'aria-label': 'Find a node or an op',
      oninput: () => this.find(),
      onkeydown: event => event.key === 'Enter' && this.nextFound(),
    });
    const button = (text, onclick) => html('button', { onclick }, text);
    const openAll = open => {
      setOpen(this.graph.root, open, true);
      this.draw();
      this.home();
    };
    const toolbar = html(
      'div',
      { class: 'toolbar' },
      this.chooser,
      this.search,
      button('Expand all', () => openAll(true)),
      button('Collapse all', () => openAll(false)),
      button('−', () => this.zoom(1 / 1.4)),
      button('+', () => this.zoom(1.4)),
      button('Fit', () => this.fit(0)),
    );
    this.element = html('div', { class: 'workbench' }, toolbar, this.aside, this.canvas);
    this.listen();
  }

  // It must be on the screen by now, to know its size.
  start() {
    this.show(
      Math.max(
        0,
        data.graphs.findIndex(graph => graph.title.startsWith('serving_default')),
      ),
    );
  }

  show(number) {
    this.chooser.selectedIndex = number;
    this.graph = data.graphs[number];
    this.graph.root ??= buildScopes(this.graph.nodes);
    this.selected = null;
    this.draw();
    this.home();
    this.find();
  }

  // Goes to a cluster's node, in a graph that has it.
  showMember(cluster, position) {
    if (!(cluster in this.graph.starts))
      this.show(
        Math.max(
          0,
          data.graphs.findIndex(graph => cluster in graph.starts),
        ),
      );
    const node = this.graph.nodes[this.graph.starts[cluster] + position];
    if (node) this.reveal(node.box);
  }

  draw() {
    const root = measure(this.graph.root);
    this.boxes = [];
    this.edges = [];
    replace(this.drawing, this.drawContents(root));
    this.highlight();
  }

  drawContents(scope) {
    const edges = scope.drawnEdges.map(edge => {
      const element = svg('path', { class: edge.backward ? 'edge backward' : 'edge', d: pathOf(edge) });
      if (!edge.target.isJoint && !(edge.target.open && !edge.backward)) {
        element.setAttribute(edge.backward ? 'marker-start' : 'marker-end', 'url(#arrow)');
      }
      this.edges.push({ edge, element });
      return element;
    });
    const lead =
      scope.entry && svg('path', { class: 'edge', d: `M${scope.entry.x} ${-TITLE_HEIGHT}V0`, opacity: 0.35 });
    return svg(
      'g',
      { transform: `translate(${scope.inset.x} ${scope.inset.y})` },
      lead,
      edges,
      scope.children.map(box => this.drawBox(box)),
    );
  }

  drawBox(box) {
    const { width, height } = box,
      label = shortLabel(box.label);
    const element = svg(
      'g',
      {
        class: `box ${box.node ? 'node' : box.open ? 'open' : 'closed'}`,
        transform: `translate(${box.x} ${box.y})`,
        style: box.node ? { '--colour': colourOf(box.node) } : {},
        onclick: event => {
          event.stopPropagation();
          this.click(box);
        },
      },
      svg('title', {}, box.name),
      svg('rect', { class: 'frame', width, height, rx: box.node?.kind === 'port' ? 18 : 5 }),
    );
    this.boxes.push({ box, element });
    if (box.open) {
      return fill(element, {}, [
        svg('rect', { class: 'handle', width, height: TITLE_HEIGHT }),
        svg('text', { x: 8, y: 16 }, `⊟ ${label}`),
        this.drawContents(box),
      ]);
    }
    // A closed scope has a strip that shows where its nodes run.
    let x = 4;
    const parts = box.node
      ? []
      : tally(box.nodes, colourOf).map(([colour, count]) => {
          const part = ((width - 8) * count) / box.nodes.length;
          return svg('rect', {
            class: 'part',
            x: (x += part) - part,
            y: height - 5,
            width: part,
            height: 4,
            style: { '--colour': colour },
          });
        });
    const lift = box.node ? 0 : 2;
    return fill(element, {}, [
      parts,
      svg('text', { x: width / 2, y: 15 - lift / 2 }, label),
      svg('text', { class: 'faint', x: width / 2, y: 29 - lift }, captionOf(box)),
    ]);
  }

  highlight() {
    for (const { box, element } of this.boxes) {
      element.classList.toggle('selected', box === this.selected);
      element.classList.toggle('found', !box.open && box.nodes.some(node => this.found.has(node)));
    }
    for (const { edge, element } of this.edges) {
      const touches = edge.source === this.selected || edge.target === this.selected;
      element.classList.toggle('selected', touches);
      if (touches) element.parentNode.insertBefore(element, element.parentNode.querySelector(':scope > .box'));
    }
  }

  select(box) {
    this.selected = box;
    this.highlight();
    replace(
      this.aside,
      box ? describeBox(this, box) : this.search.value.trim() ? describeFound(this) : describeGraph(this),
    );
    this.aside.scrollTop = 0;
  }

  // A scope opens or closes with its title staying under the pointer.
  click(box) {
    if (this.dragged) return;
    if (box.children) {
      const before = cornerOf(box),
        width = box.width;
      setOpen(box, !box.open, false);
      this.draw();
      const after = cornerOf(box),
        { x, y, scale } = this.camera;
      this.look(x - scale * (after.x - before.x + (box.width - width) / 2), y - scale * (after.y - before.y), scale);
    }
    this.select(box);
  }

  reveal(box) {
    for (let scope = box.parent; scope; scope = scope.parent) scope.open = true;
    this.draw();
    const corner = cornerOf(box),
      view = this.canvas.getBoundingClientRect(),
      scale = Math.max(this.camera.scale, 0.9);
    this.look(
      view.width / 2 - scale * (corner.x + box.width / 2),
      view.height / 2 - scale * (corner.y + BOX_HEIGHT / 2),
      scale,
    );
    this.select(box);
  }

  find() {
    const words = this.search.value
      .toLowerCase()
      .split(/\s+/)
      .filter(word => word);
    const matches = node => words.every(word => `${node.name} ${node.op} ${node.kind}`.toLowerCase().includes(word));
    this.found = new Set(words.length > 0 ? this.graph.nodes.filter(matches) : []);
    this.select(null);
  }

  nextFound() {
    const found = [...this.found];
    if (found.length > 0) this.reveal(found[(found.indexOf(this.selected?.node) + 1) % found.length].box);
  }

  look(x, y, scale) {
    this.camera = { x, y, scale };
    this.drawing.setAttribute('transform', `translate(${x} ${y}) scale(${scale})`);
  }

  pan(dx, dy) {
    this.look(this.camera.x + dx, this.camera.y + dy, this.camera.scale);
  }

  // Shows the whole graph or, if that would be smaller than leastScale, its top.
  fit(leastScale) {
    const root = this.graph.root,
      view = this.canvas.getBoundingClientRect();
    const whole = Math.min(1.2, view.width / root.width, view.height / (root.height + PADDING));
    const scale = whole >= leastScale ? whole : Math.max(leastScale, Math.min(1, view.width / root.width));
    const first = root.children[0],
      fits = root.width * scale <= view.width + 1;
    const centre = fits || !first ? root.width / 2 : cornerOf(first).x + first.width / 2;
    const top = root.height * scale <= view.height || !first ? 0 : cornerOf(first).y - TITLE_HEIGHT;
    this.look(view.width / 2 - scale * centre, -scale * top, scale);
  }

  home() {
    this.fit(0.6);
  }

  zoom(factor, pointer) {
    const view = this.canvas.getBoundingClientRect(),
      { x, y, scale } = this.camera;
    const fixedX = pointer ? pointer.clientX - view.left : view.width / 2;
    const fixedY = pointer ? pointer.clientY - view.top : view.height / 2;
    factor = Math.min(4, Math.max(0.005, scale * factor)) / scale;
    this.look(fixedX + (x - fixedX) * factor, fixedY + (y - fixedY) * factor, scale * factor);
  }

  listen() {
    const STEP = 80,
      SLACK = 4,
      LINE = 16;
    const keys = {
      ArrowLeft: () => this.pan(STEP, 0),
      ArrowRight: () => this.pan(-STEP, 0),
      ArrowUp: () => this.pan(0, STEP),
      ArrowDown: () => this.pan(0, -STEP),
      '+': () => this.zoom(1.4),
      '-': () => this.zoom(1 / 1.4),
      Escape: () => this.select(null),
    };
    let grip = null;
    fill(
      this.canvas,
      {
        onkeydown: event => keys[event.key]?.(),
        onclick: () => this.dragged || this.select(null),
        onpointerdown: event => {
          grip = event;
          this.dragged = false;
        },
        onpointerup: () => (grip = null),
        onpointermove: event => {
          if (!grip || !event.buttons) return;
          const dx = event.clientX - grip.clientX,
            dy = event.clientY - grip.clientY;
          if (!this.dragged && Math.hypot(dx, dy) < SLACK) return;
          this.canvas.setPointerCapture(event.pointerId);
          this.dragged = true;
          grip = event;
          this.pan(dx, dy);
        },
        onwheel: event => {
          event.preventDefault();
          const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE;
          if (!event.ctrlKey && !event.metaKey) this.pan(-unit * event.deltaX, -unit * event.deltaY);
          else this.zoom(Math.exp(-Math.max(-30, Math.min(30, unit * event.deltaY)) / 100), event);
        },
      },
      [],
    );
  }
}

// An edge runs straight through each layer, and curves only in the gaps between them.
function pathOf(edge) {
  const [upper, lower] = edge.backward ? [edge.target, edge.source] : [edge.source, edge.target];
  const aside = edge.backward ? 10 : 0;
  const stops = [...edge.bends, { x: lower.x + lower.entryX + aside, top: lower.layer.top, bottom: lower.y }];
  let x = upper.x + upper.exitX + aside,
    y = upper.layer.bottom;
  let path = `M${x} ${upper.y + upper.height}V${y}`;
  for (const stop of stops) {
    const middle = (y + stop.top) / 2;
    path += `C${x} ${middle} ${stop.x} ${middle} ${stop.x} ${stop.top - 6}V${stop.bottom}`;
    [x, y] = [stop.x, stop.bottom];
  }
  return path;
}
