// The picture of the network, which scrolls and zooms. Only the rows near the window are drawn, so
// its size costs nothing. Paper gets all of it, in strips.

const PANE_HEIGHT = 520, STRIP_ROWS = 12, SCALES = { least: 0.12, paper: 0.62, leastAtFirst: 0.7 };

function paperStrips(nodes, scene) {
  const height = STRIP_ROWS * NODE.down, strips = Math.floor(largest(nodes.map((node) => node.row)) / STRIP_ROWS) + 1;
  return Array.from({ length: strips }, (_, strip) => {
    const top = strip * height + NODE.margin - 4, own = nodes.filter((node) => Math.floor(node.row / STRIP_ROWS) === strip);
    const [across, down] = [widthOf(own), Math.min(height, heightOf(nodes) - top)];
    return svg("svg", { viewBox: `0 ${top} ${across} ${down}`, style: `width:${SCALES.paper * across}px` }, shapesBetween(nodes, scene, top, top + height));
  });
}

function networkPicture(nodes, scene, aside) {
  const { choice } = scene, [width, height] = [widthOf(nodes), heightOf(nodes)];
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}` }), frame = svg("path", { class: "band", "vector-effect": "non-scaling-stroke" });
  const nodeOf = (number) => nodes.find((node) => holds(node, number) && !node.is_fused);
  let scale = 0;
  timeNodes(nodes, scene.layers);

  function draw() {
    const [top, seen] = [pane.scrollTop / scale, PANE_HEIGHT / scale];
    refill(picture, shapesBetween(nodes, scene, top - 200, top + seen + 200));
    frame.setAttribute("d", box(0, top / height, 1, Math.min(1, seen / height)));
  }

  function centre(x, y) {
    pane.scrollTo(scale * x - pane.clientWidth / 2, scale * y - PANE_HEIGHT / 2);
    draw();
  }

  function resize(to) {
    scale = clamp(to, SCALES.least, 1);
    picture.style.cssText = `width:${scale * width}px;height:${scale * height}px`;
  }

  function zoom(factor) {
    const middle = [pane.scrollLeft && (pane.scrollLeft + pane.clientWidth / 2) / scale, pane.scrollTop && (pane.scrollTop + PANE_HEIGHT / 2) / scale];
    resize(scale * factor);
    centre(...middle);
  }

  function follow(number, by) {
    const node = by !== "network" && nodeOf(number);
    if (node) centre(nodeX(node) + NODE.width / 2, nodeY(node) + NODE.height / 2);
    else draw();
  }

  const step = (by) => choice.set(neighbour(distinct(nodes.map((node) => node.layer).filter((n) => n !== null)), nodeOf(choice.value)?.layer, by) ?? null);
  const [zoomIn, zoomOut] = [() => zoom(1.5), () => zoom(1 / 1.5)];
  const pane = html("div", {
    class: "pane", role: "application", tabindex: 0, "aria-label": "The network. The arrow keys go from layer to layer.",
    onscroll: draw, onkeydown: onKeys({ ArrowDown: () => step(1), ArrowUp: () => step(-1), "+": zoomIn, "=": zoomIn, "-": zoomOut }),
  }, picture);
  const scrollTo = (event) => { pane.scrollTop = (event.offsetY / map.clientHeight) * height * scale - PANE_HEIGHT / 2; };
  const map = svg("svg", {
    class: "map", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true,
    onpointerdown: scrollTo, onpointermove: (event) => event.buttons && scrollTo(event),
  }, mapShapes(nodes, scene, height), frame);
  const paper = html("div", { class: "strips" });
  choice.watch(follow);
  onWidth(pane, (room) => { resize(scale || Math.max(SCALES.leastAtFirst, room / width)); draw(); });
  onPrint((isPrinting) => refill(paper, isPrinting && paperStrips(nodes, scene)));
  return html("div", {}, networkKeys(nodes, scene),
    html("div", { class: "network" }, map, pane, paper, aside),
    controls(button("Zoom in", zoomIn), button("Zoom out", zoomOut),
      small("Click the picture to scroll in it, or click the map at its left. Keys: \u2191 \u2193 choose, + \u2212 zoom.")));
}
