// The picture of the network. Only the rows near the window are drawn, so its size costs nothing.

const NODE = { width: 244, height: 38, across: 296, down: 60, margin: 16, lanes: 5 };

const nodeX = (node) => NODE.margin + node.column * NODE.across;
const nodeY = (node) => NODE.margin + node.row * NODE.down;

// An edge that skips rows leaves its source at the side, and runs down the gutter.
function edgePath(from, to) {
  const [x, y, end] = [nodeX(to) + NODE.width / 2, nodeY(to) - 5, nodeY(from) + NODE.height];
  if (to.row === from.row + 1) return `M${nodeX(from) + NODE.width / 2} ${end}C${nodeX(from) + NODE.width / 2} ${y - 4} ${x} ${end + 4} ${x} ${y}`;
  const gutter = nodeX(from) + NODE.width + 14 + 7 * (from.lane % NODE.lanes), side = Math.sign(x - gutter);
  return `M${nodeX(from) + NODE.width} ${end - NODE.height / 2}H${gutter - 6}q6 0 6 6V${y - 11}q0 6 ${6 * side} 6H${x - 5 * side}q${5 * side} 0 ${5 * side} 5`;
}

function nodeShape(node, { layers, longest, share, choice, name, describe }) {
  const layer = layers[node.layer], hasTime = layer && !node.is_fused;
  const heat = hasTime ? Math.round((100 * layer.time_ms) / longest) : 0;
  const text = (x, y, words, more) => svg("text", { x, y, ...more }, words), right = { "text-anchor": "end" };
  const about = layer ? `${node.is_fused ? `counted with ${name(node.layer)}\n` : ""}${describe(node.layer)}` : node.is_end ? "" : "It takes no time of its own.";
  return svg("g", {
    class: `node ${layer?.unit ?? ""}${hasTime || node.is_end ? "" : " fused"}`, transform: `translate(${nodeX(node)} ${nodeY(node)})`,
    "aria-current": layer && node.layer === choice.value ? "true" : null,
    onclick: () => layer && choice.set(node.layer, "network"),
    onpointermove: (event) => tipAtPointer(event, `${node.name}\n${about}`), onpointerleave: hideTip,
  },
  svg("rect", {
    class: "box", width: NODE.width, height: NODE.height, rx: node.is_end ? 19 : layer?.unit === "cpu" ? 0 : 7,
    fill: `color-mix(in oklab, var(--heat) ${heat}%, var(--card))`,
  }),
  text(node.is_end ? 18 : 9, 16, shortened(node.operator, 23), { class: "operator" }), text(node.is_end ? 18 : 9, 31, shortened(node.name, 27)),
  layer && [text(NODE.width - 8, 16, hasTime ? share(layer) : "fused", right), text(NODE.width - 8, 31, unitOf(layer), right)],
  node.shape && text(NODE.width / 2 - 8, NODE.height + 14, node.shape, { ...right, style: "fill:var(--faint);font-size:10px" }));
}

// The whole network from top to bottom, with a bar for the time of each row.
function mapShapes(nodes, { layers, longest }, height) {
  const STEPS = 260, bars = { npu: new Map(), cpu: new Map() };
  for (const node of nodes.filter((each) => each.layer !== null && !each.is_fused)) {
    const { unit, time_ms } = layers[node.layer], step = Math.floor((STEPS * nodeY(node)) / height);
    bars[unit].set(step, Math.max(bars[unit].get(step) ?? 0, 0.1 + (0.85 * time_ms) / longest));
  }
  const thickness = Math.max(1 / STEPS, NODE.height / height);
  return Object.entries({ npu: "var(--heat)", cpu: PINK }).map(([unit, fill]) =>
    svg("path", { fill, d: [...bars[unit]].map(([step, length]) => box(0, step / STEPS, length, thickness)).join("") }));
}

function networkPicture(nodes, scene, aside) {
  const { choice } = scene, height = largest(nodes.map(nodeY)) + NODE.height + NODE.margin;
  const width = largest(nodes.map(nodeX)) + NODE.across - 8;
  const picture = svg("svg", { style: `width:${width}px;height:${height}px` }), frame = svg("path", { class: "band", "vector-effect": "non-scaling-stroke" });

  function draw() {
    const [top, bottom] = [pane.scrollTop - 200, pane.scrollTop + 720];
    const edges = nodes.filter((node) => nodeY(node) > top)
      .flatMap((to) => to.parents.filter((from) => nodeY(nodes[from]) < bottom).map((from) => [nodes[from], to]));
    refill(picture,
      svg("path", { class: "edge", d: edges.map((edge) => edgePath(...edge)).join("") }),
      svg("path", { class: "arrows", d: edges.map(([, to]) => `M${nodeX(to) + NODE.width / 2} ${nodeY(to)}l-4 -6h8z`).join("") }),
      nodes.filter((node) => top < nodeY(node) && nodeY(node) < bottom).map((node) => nodeShape(node, scene)));
    frame.setAttribute("d", box(0, pane.scrollTop / height, 1, Math.min(1, (pane.clientHeight || 520) / height)));
  }

  function follow(number, by) {
    const node = nodes.find((each) => each.layer === number && !each.is_fused);
    if (node && number !== null && by !== "network") {
      pane.scrollTo(nodeX(node) - (pane.clientWidth - NODE.width) / 2, nodeY(node) - (pane.clientHeight - NODE.height) / 2);
    }
    draw();
  }

  const step = (by) => choice.set(neighbour(distinct(nodes.map((node) => node.layer).filter((n) => n !== null)), choice.value, by) ?? null);
  const pane = html("div", {
    class: "pane", role: "application", tabindex: 0, "aria-label": "The network. The arrow keys go from layer to layer.",
    onscroll: draw, onkeydown: onKeys({ ArrowDown: () => step(1), ArrowUp: () => step(-1) }),
  }, picture);
  const scrollTo = (event) => { pane.scrollTop = (event.offsetY / map.clientHeight) * height - pane.clientHeight / 2; };
  const map = svg("svg", {
    class: "map", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true,
    onpointerdown: scrollTo, onpointermove: (event) => event.buttons && scrollTo(event),
  }, mapShapes(nodes, scene, height), frame);
  choice.watch(follow);
  onWidth(pane, draw);
  return html("div", { class: "network" }, map, pane, aside);
}
