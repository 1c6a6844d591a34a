// The tabs. Each is built when it is first opened, and the address's fragment names the open one.

const sheet = build => () => ({ element: html('div', { class: 'sheet' }, build()) });
const tabs = new Map(
  Object.entries({
    Graph: data.graphs.length > 0 ? () => new GraphView() : sheet(() => html('p', {}, 'The bundle has no signatures.')),
    Sizes: sheet(sizesTab),
    Kernels: sheet(kernelsTab),
    Arena: sheet(arenaTab),
    Overview: sheet(overviewTab),
  }).map(([name, build]) => [
    name,
    {
      build,
      panel: html('section'),
      button: html('button', { onclick: () => openTab(name) }, name),
    },
  ]),
);

function openTab(name) {
  const chosen = tabs.get(name) ?? tabs.get('Graph');
  for (const tab of tabs.values()) {
    tab.panel.hidden = tab !== chosen;
    tab.button.setAttribute('aria-current', tab === chosen);
  }
  if (!chosen.view) {
    chosen.view = chosen.build();
    chosen.panel.append(chosen.view.element);
    chosen.view.start?.();
  }
  if (tabs.has(name)) location.hash = name;
  return chosen.view;
}

document.title = `${visible(data.title)} · kiln`;
replace(document.getElementById('title'), data.title);
replace(
  document.getElementById('summary'),
  [
    formatBytes(data.bundle.sizes.file),
    data.bundle.targets.join(', '),
    plural(data.bundle.clusters.length, 'cluster'),
    plural(data.bundle.host_nodes.length, 'host op'),
  ].join(' · '),
);
replace(
  document.getElementById('tabs'),
  [...tabs.values()].map(tab => tab.button),
);
replace(
  document.getElementById('panels'),
  [...tabs.values()].map(tab => tab.panel),
);
addEventListener('hashchange', () => openTab(location.hash.slice(1)));
openTab(location.hash.slice(1));
