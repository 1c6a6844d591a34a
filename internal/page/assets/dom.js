// Helpers that the other scripts share. Strings become text nodes, never markup.

const data = JSON.parse(document.getElementById('data').textContent);

// Applies attributes, listeners ("onclick") and styles. The page's policy forbids style attributes.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.entries(value).forEach(([key, text]) => element.style.setProperty(key, text));
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(String(child)));
  }
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

// Spells out control characters, and those that would reverse or hide text.
const visible = text => text.replace(/[\p{Cc}\p{Cf}]/gu, char => `\\u{${char.codePointAt(0).toString(16)}}`);

function scaled(amount, step, units) {
  let unit = 0;
  for (; amount >= 999.5 && unit < units.length - 1; unit++) amount /= step;
  return `${unit > 0 ? amount.toPrecision(3) : amount} ${units[unit]}`.trim();
}

const formatBytes = bytes => scaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB']);
const formatCount = count => scaled(count, 1000, ['', 'k', 'M', 'G', 'T']);
const plural = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const largest = (items, valueOf) => items.reduce((most, item) => Math.max(most, valueOf(item)), 0);

// Orange is left to the host.
const COLOURS = [
  '#3b82d6',
  '#35a853',
  '#9558d1',
  '#16b3b3',
  '#d957a8',
  '#b5b521',
  '#3f4a9e',
  '#1d6b4f',
  '#8fbdf0',
  '#8c2f5d',
];
const palette = number => COLOURS[number % COLOURS.length];
const KIND_COLOURS = { host: '#f07818', state: '#b08d57', port: '#8a93a0' };
const swatch = colour => html('span', { class: 'swatch', style: { '--colour': colour } });
const link = (text, follow) =>
  html(
    'a',
    {
      href: '#',
      onclick: event => {
        event.preventDefault();
        follow();
      },
    },
    text,
  );
// Lets a long name break after its slashes.
const breakable = name => name.split(/(?<=\/)/).map(part => [part, html('wbr')]);
// The end of a name tells it from its neighbours.
const shorten = (name, longest) => (name.length > longest ? '…' + name.slice(1 - longest) : name);

function chooser(label, titles, choose) {
  return html(
    'select',
    { 'aria-label': label, onchange: event => choose(event.target.selectedIndex) },
    titles.map(title => html('option', {}, title)),
  );
}

// Returns [key, count] pairs, the commonest first.
function tally(items, keyOf) {
  const counts = new Map();
  for (const item of items) counts.set(keyOf(item), (counts.get(keyOf(item)) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}
