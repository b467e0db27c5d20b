// Every node of the page is made here. Strings become text nodes, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name === "onclick") element.addEventListener("click", value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const byID = (id) => document.getElementById(id);

const shown = new Map();

// show redraws an element only if its data has changed, which keeps selections and open rows.
export function show(id, data, draw) {
  const key = JSON.stringify(data);
  if (shown.get(id) === key) return;
  shown.set(id, key);
  const element = byID(id);
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren();
  fill(element, {}, [draw()]);
  [...element.querySelectorAll("[data-key]")].find((child) => child.dataset.key === focused)?.focus({ preventScroll: true });
}

export const pill = (tone, text = tone) => html("span", { class: `pill ${tone}` }, text);
export const note = (...text) => html("span", { class: "note" }, text);
export const empty = (text) => html("p", { class: "empty" }, text);
export const clipped = (tag, text) => html(tag, { class: "clipped", title: text }, text);
export const number = (n) => n.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export function table(heads, rows) {
  return html("table", {},
    html("tr", {}, heads.map((head) => html("th", {}, head))),
    rows.map(([name, ...cells]) => html("tr", {}, clipped("td", name), cells.map((cell) => html("td", {}, cell)))));
}

export function duration(ms) {
  if (ms >= 120_000) return `${Math.round(ms / 60_000)} min`;
  if (ms >= 1000) return `${+(ms / 1000).toPrecision(3)} s`;
  return `${+ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

export const size = (bytes) => (bytes < 2 ** 20 ? `${Math.ceil(bytes / 2 ** 10)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`);

// moment is a time of day, or a date if that is not today.
export function moment(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString("en-GB") : date.toLocaleDateString("en-CA");
}

// lag leaves out what is too small for the engine to tell.
export const lag = (ms) => (ms > 0 ? duration(ms) : "–");
