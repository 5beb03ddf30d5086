// The parts of the picture of the network: its nodes, its edges, its map and its key.

const NODE = { width: 244, height: 38, across: 296, down: 60, margin: 16, lanes: 5 };

const nodeX = (node) => NODE.margin + node.column * NODE.across;
const nodeY = (node) => NODE.margin + node.row * NODE.down;
const widthOf = (nodes) => largest(nodes.map(nodeX)) + NODE.across - 8;
const heightOf = (nodes) => largest(nodes.map(nodeY)) + NODE.height + NODE.margin;

// An edge that skips rows leaves its source at the side, and runs down the gutter.
function edgePath(from, to) {
  const [x, y, end] = [nodeX(to) + NODE.width / 2, nodeY(to) - 5, nodeY(from) + NODE.height];
  if (to.row === from.row + 1) return `M${nodeX(from) + NODE.width / 2} ${end}C${nodeX(from) + NODE.width / 2} ${y - 4} ${x} ${end + 4} ${x} ${y}`;
  const gutter = nodeX(from) + NODE.width + 14 + 7 * (from.lane % NODE.lanes), side = Math.sign(x - gutter);
  return `M${nodeX(from) + NODE.width} ${end - NODE.height / 2}H${gutter - 6}q6 0 6 6V${y - 11}q0 6 ${6 * side} 6H${x - 5 * side}q${5 * side} 0 ${5 * side} 5`;
}

const holds = (node, number) => node.layer !== null && number !== null && node.layer <= number && number < node.layer + node.count;

// Give each node its time, and that as a share of the slowest node's.
function timeNodes(nodes, layers) {
  for (const node of nodes) {
    const own = node.layer === null || node.is_fused ? [] : layers.slice(node.layer, node.layer + node.count);
    node.time_ms = sum(own.map((layer) => layer.time_ms));
  }
  const longest = largest(nodes.map((node) => node.time_ms)) || 1;
  for (const node of nodes) node.heat = node.time_ms / longest;
}

function nodeText(node, { name, describe, share }) {
  if (node.layer === null) return node.is_end ? "" : "It takes no time of its own.";
  if (node.count > 1) return `the first of ${count(node.count)} like operations, which take ${ms(node.time_ms)} in all (${share(node)})`;
  return `${node.is_fused ? `counted with ${name(node.layer)}\n` : ""}${describe(node.layer)}`;
}

function nodeShape(node, scene) {
  const { layers, share, choice } = scene, layer = layers[node.layer], hasTime = layer && !node.is_fused;
  const text = (x, y, words, more) => svg("text", { x, y, ...more }, words), right = { "text-anchor": "end" };
  const operator = node.count > 1 ? `${count(node.count)} \u00d7 ${node.operator}` : node.operator;
  return svg("g", {
    class: `node ${layer?.unit ?? ""}${hasTime || node.is_end ? "" : " fused"}`, transform: `translate(${nodeX(node)} ${nodeY(node)})`,
    "aria-current": holds(node, choice.value) ? "true" : null,
    onclick: () => layer && choice.set(node.layer, "network"),
    onpointermove: (event) => tipAtPointer(event, `${node.name}\n${nodeText(node, scene)}`), onpointerleave: hideTip,
  },
  svg("rect", {
    class: "box", width: NODE.width, height: NODE.height, rx: node.is_end ? 19 : layer?.unit === "cpu" ? 0 : 7,
    fill: `color-mix(in oklab, var(--heat) ${Math.round(100 * node.heat)}%, var(--card))`,
  }),
  text(node.is_end ? 18 : 9, 16, shortened(operator, 23), { class: "operator" }), text(node.is_end ? 18 : 9, 31, shortened(node.name, 27)),
  layer && [text(NODE.width - 8, 16, hasTime ? share(node) : "fused", right), text(NODE.width - 8, 31, unitOf(layer), right)],
  node.shape && text(NODE.width / 2 - 8, NODE.height + 14, node.shape, { ...right, style: "fill:var(--faint);font-size:10px" }));
}

// The whole network from top to bottom, with a bar for the time of each row.
function mapShapes(nodes, { layers }, height) {
  const STEPS = 260, bars = { npu: new Map(), cpu: new Map() };
  for (const node of nodes.filter((each) => each.layer !== null && !each.is_fused)) {
    const { unit } = layers[node.layer], step = Math.floor((STEPS * nodeY(node)) / height);
    bars[unit].set(step, Math.max(bars[unit].get(step) ?? 0, 0.1 + 0.85 * node.heat));
  }
  const thickness = Math.max(1 / STEPS, NODE.height / height);
  return Object.entries({ npu: "var(--heat)", cpu: PINK }).map(([unit, fill]) =>
    svg("path", { fill, d: [...bars[unit]].map(([step, length]) => box(0, step / STEPS, length, thickness)).join("") }));
}

// The nodes and the edges that can be seen between two heights.
function shapesBetween(nodes, scene, top, bottom) {
  const below = nodes.filter((node) => nodeY(node) + NODE.down > top);
  const edges = below.flatMap((to) => to.parents.filter((from) => nodeY(nodes[from]) < bottom).map((from) => [nodes[from], to]));
  return [
    svg("path", { class: "edge", d: edges.map((edge) => edgePath(...edge)).join("") }),
    svg("path", { class: "arrows", d: edges.map(([, to]) => `M${nodeX(to) + NODE.width / 2} ${nodeY(to)}l-4 -6h8z`).join("") }),
    below.filter((node) => nodeY(node) < bottom).map((node) => nodeShape(node, scene)),
  ];
}

function networkKeys(nodes, { layers }) {
  const undrawn = layers.length - sum(nodes.map((node) => (node.layer === null || node.is_fused ? 0 : node.count)));
  const sample = (kind, ...label) => html("span", { class: "key" }, html("i", { class: `sample ${kind}` }), label);
  const has = (unit) => layers.some((layer) => layer.unit === unit);
  return keys(html("span", {}, "less time", html("span", { class: "scale" }), "more"),
    has("npu") && sample("npu", "on the NPU"), has("cpu") && sample("cpu", "on the ", term("host")),
    nodes.some((node) => node.is_fused || (node.layer === null && !node.is_end)) && sample("fused", "no time of its own"),
    undrawn > 0 && html("span", { class: "faint" }, `not drawn: ${counted(undrawn, "layer")} outside the model's main graph`));
}
