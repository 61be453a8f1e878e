// What every view uses: the data, elements, and numbers as text.

"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const { passes, files, nodes = [], steps = [], buffers = [], findings = [] } = data;

// A child that is a string becomes a text node, whatever it holds.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => html("p", { class: "note" }, text);
const classes = (names) => Object.keys(names).filter((name) => names[name]).join(" ");

// A heading that starts with ">" is that of a column of numbers.
function table(headings, rows, current = -1) {
  const cell = (tag) => (content, i) =>
    html(tag, { class: classes({ number: headings[i].startsWith(">") }) }, content);
  return html("table", {},
    html("tr", {}, headings.map((heading) => heading.replace(">", "")).map(cell("th"))),
    rows.map((row, i) =>
      html("tr", { class: classes({ current: i === current }) }, row.map(cell("td")))));
}

function formatBytes(bytes) {
  const unit = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** unit).toPrecision(3))} ${["B", "kB", "MB", "GB"][unit]}`;
}
const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const sum = (list, valueOf) => list.reduce((total, item) => total + valueOf(item), 0);
const greatest = (list, valueOf) => list.reduce((most, item) => Math.max(most, valueOf(item)), 0);

function groupBy(list, keyOf) {
  const groups = new Map();
  list.forEach((item, i) => {
    const key = keyOf(item, i);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  });
  return groups;
}
