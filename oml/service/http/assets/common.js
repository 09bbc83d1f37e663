// Elements, numbers and requests. Text only ever enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Make `old` like `fresh` with the fewest changes, so that focus, selections and clicks survive. */
export function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !old.attributes) return old.replaceWith(fresh);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = value; // the page's policy forbids the attribute
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  show(old, ...fresh.childNodes);
}

/** Give a node these children, keeping those that it has where they fit. */
export function show(node, ...children) {
  const [old, fresh] = [[...node.childNodes], [...html("div", {}, ...children.flat()).childNodes]];
  fresh.forEach((child, i) => (old[i] ? update(old[i], child) : node.append(child)));
  old.slice(fresh.length).forEach((child) => child.remove());
}

export const count = (value) => Math.round(value).toLocaleString("en-US");

export const counted = (value, noun) => `${count(value)} ${noun}${Math.round(value) === 1 ? "" : "s"}`;

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const words = (name) => name.replaceAll("_", " ");

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** Three significant digits, at any magnitude. */
export function number(value) {
  if (value === null) return "–";
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-3 && size < 1e15);
  const text = plain ? compact.format(value) : value.toExponential(2).replace(/\.?0*e\+?/, "e");
  return text.replace(/-/g, "−");
}

export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

export function ago(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s ago`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min ago`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h ago`;
  return `${Math.round(seconds / 86400)} days ago`;
}

let storage = null;
try {
  storage = sessionStorage;
} catch {
  // Storage is switched off: the token lasts until the page is left.
}
export const token = { value: storage?.getItem("oml-token") ?? "" };

export function keepToken(value) {
  token.value = value.trim();
  storage?.setItem("oml-token", token.value);
}

/** Paths are relative, so that the pages work under a proxy's prefix. */
export function request(path, options = {}) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.value));
  const headers = token.value ? { Authorization: `Bearer ${bytes}` } : {};
  return fetch(path, { ...options, headers, signal: AbortSignal.timeout(30000) });
}
