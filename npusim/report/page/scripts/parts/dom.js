// Make elements. Strings only ever become text nodes, so users' text stays text.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  return refill(node, children);
}

// Children that are false, null or empty are left out.
function refill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const p = (...children) => html("p", {}, children);
const faint = (...children) => html("p", { class: "faint" }, children);
const small = (...children) => html("small", {}, children);
const bold = (...children) => html("b", {}, children);
const option = (name) => html("code", { class: "option" }, name);
const heading = (...children) => html("h3", {}, children);
const controls = (...children) => html("div", { class: "controls" }, children);
const button = (label, onclick) => html("button", { class: "button", onclick }, label);
const link = (label, onclick) => html("button", { class: "link", onclick }, label);
const folded = (label, ...children) => html("details", {}, html("summary", {}, label), children);
const bullets = (items) => items.length > 0 && html("ul", {}, items.map((item) => html("li", {}, item)));
const facts = (pairs) => html("dl", {}, pairs.filter((pair) => pair && pair[1])
  .map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

// The path of a rectangle.
const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;

// Answer some keys, by their names, and leave the others to the browser.
const onKeys = (actions) => (event) => {
  const action = actions[(event.shiftKey && event.key.startsWith("Arrow") ? "Shift+" : "") + event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
