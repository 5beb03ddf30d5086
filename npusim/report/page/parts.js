// What all pages are built from. Strings only ever become text nodes.

const figures = JSON.parse(document.getElementById("figures").textContent);
const PALETTE = ["#3b78c3", "#d9822b", "#2f9e77", "#9467bd", "#d1566b", "#2a9bb5", "#a08a22"];
const GREY = "#8b95a5";

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else node.setAttribute(key, value);
  }
  for (const child of children.flat(3)) if (child || child === 0) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value, digits = 4) =>
  value.toLocaleString("en", Math.abs(value) >= 10 ** digits
    ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const size = (bytes) => (bytes < 1024 ? `${bytes} B` : `${number(bytes / 1024)} KiB`);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

const section = (title, about, ...children) =>
  html("section", {}, html("h2", {}, title), about && html("p", {}, about), ...children);
const key = (name, colour) =>
  html("span", { class: "key" }, html("i", { style: `background:${colour}` }), name);
const bar = (share, colour) =>
  html("span", { class: "bar" },
    html("i", { style: `width:${Math.min(100, 100 * share)}%;background:${colour}` }));
const verdict = (passed) => html("span", { class: passed ? "pass" : "fail" }, passed ? "pass" : "FAIL");

function publish(title, subtitle, tiles, ...sections) {
  document.title = `${title} - npusim`;
  filled(document.querySelector("main"), {}, [
    html("header", {}, html("h1", {}, title), html("p", {}, subtitle)),
    html("div", { class: "tiles" }, tiles.filter(Boolean).map(([name, value]) =>
      html("div", {}, name, html("b", {}, value)))),
    ...sections,
  ]);
}

function tip(event, text) {
  const box = document.getElementById("tip");
  box.hidden = !text;
  box.textContent = text ?? "";
  box.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20))}px`;
  box.style.top = `${Math.min(event.clientY + 14, innerHeight - box.offsetHeight)}px`;
}

// A column is [header, the row's value, how to show it]. A click on a header sorts by the value.
function table(rows, columns) {
  const kinds = columns.map(([, value]) =>
    rows.some((row) => typeof value(row) === "number") ? { class: "figure" } : {});
  const plain = (value) => (typeof value === "number" ? number(value) : String(value));
  const lines = rows.map((row) => html("tr", {}, columns.map(([, value, show = plain], n) =>
    html("td", kinds[n], value(row) == null ? "" : show(value(row), row)))));
  const body = html("tbody", {}, lines);
  const sort = (header, value) => {
    const sign = header.ariaSort === "descending" ? 1 : -1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const keys = rows.map((row) => value(row) ?? -Infinity);
    const order = [...keys.keys()].sort((a, b) => sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    filled(body, {}, order.map((n) => lines[n]));
  };
  const headers = columns.map(([name, value], n) =>
    html("th", { ...kinds[n], onclick: () => sort(headers[n], value) }, name));
  return html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, headers)), body));
}

const summarySection = (lines) => section("Summary", "", html("dl", {}, lines.map(([name, text]) =>
  [html("dt", {}, name), html("dd", {}, text)])));
const checksSection = (checks) => checks?.length > 0 && section("Checks", "", table(checks, [
  ["check", (c) => c.name], ["result", (c) => c.passed, verdict], ["detail", (c) => c.detail]]));

function ticks(low, high, count) {
  const rough = (high - low) / count, decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

// An axis over some values: from zero, or over whole decades.
function axis(label, values, { log = false } = {}) {
  if (!log) {
    const high = 1.05 * largest(values) || 1;
    return { label, low: 0, high, ticks: ticks(0, high, 6), share: (value) => value / high };
  }
  const first = Math.floor(Math.log10(smallest(values) / 1.1));
  const decades = Math.ceil(Math.log10(1.1 * largest(values))) - first;
  return {
    label, low: 10 ** first, high: 10 ** (first + decades),
    ticks: Array.from({ length: decades + 1 }, (_, n) => 10 ** (first + n)),
    share: (value) => (Math.log10(value) - first) / decades,
  };
}

// Lines are {points, colour, steps, dashed}; dots are {x, y, colour, radius, text}.
function chart(x, y, { lines = [], dots = [], keys = [], width = 560, height = 270 }) {
  const [left, right, top, bottom] = [58, width - 22, 24, height - 38];
  const across = (value) => left + x.share(value) * (right - left);
  const up = (value) => bottom - y.share(value) * (bottom - top);
  const text = (at, down, anchor, words) => svg("text", { x: at, y: down, "text-anchor": anchor }, words);
  const path = ({ points, steps }) => points.map(([a, b], n) =>
    n && steps ? `H${across(a)}V${up(b)}` : `${n ? "L" : "M"}${across(a)} ${up(b)}`).join("");
  return html("figure", {},
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${y.label} by ${x.label}` },
      x.ticks.map((t) => [svg("path", { class: "grid", d: `M${across(t)} ${top}V${bottom}` }),
        text(across(t), bottom + 16, "middle", number(t))]),
      y.ticks.map((t) => [svg("path", { class: "grid", d: `M${left} ${up(t)}H${right}` }),
        text(left - 6, up(t) + 4, "end", number(t))]),
      text((left + right) / 2, height - 4, "middle", x.label), text(left, 13, "start", y.label),
      lines.map((line) => svg("path", {
        class: "line", d: path(line), stroke: line.colour, "stroke-dasharray": line.dashed ? 5 : 0 })),
      dots.map((dot) => svg("circle", {
        cx: across(dot.x), cy: up(dot.y), r: dot.radius, fill: dot.colour,
        onpointermove: (event) => tip(event, dot.text), onpointerleave: (event) => tip(event) }))),
    html("figcaption", {}, keys));
}
