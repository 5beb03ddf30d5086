// The panel beside the network: all about the chosen layer, or else the layers to look at first.

const MOST_SUGGESTED = 6;

const slowestFirst = (layers) => layers.toSorted((a, b) => b.time_ms - a.time_ms);
const layerLink = (scene, layer, room) => link(scene.name(layer.order - 1, room), () => scene.choice.set(layer.order - 1));

function suggestions(scene) {
  const onHost = scene.layers.filter((layer) => layer.unit === "cpu");
  const slowest = slowestFirst(scene.layers).slice(0, MOST_SUGGESTED);
  const others = slowestFirst(onHost).filter((layer) => !slowest.includes(layer)).slice(0, MOST_SUGGESTED);
  const list = (layers) => layers.map((layer) => [
    pair(layerLink(scene, layer, 28), scene.share(layer)), small(`${layer.operator} on the ${unitOf(layer)}`),
    meter([[layer.time_ms / scene.longest, colourOf(layer.bound)]]),
  ]);
  return [
    heading("The slowest layers"), list(slowest),
    others.length > 0 && onHost.length < scene.layers.length && [heading("Also on the host"), list(others)],
  ];
}

function layerFacts(scene, layer) {
  const known = (share) => share !== null && percent(share);
  return [heading(breakable(scene.name(layer.order - 1, Infinity))), facts([
    ["operator", layer.operator],
    ["runs on", `the ${unitOf(layer)}`],
    ["why there", layer.host_reason],
    ["time", `${ms(layer.time_ms)}, ${scene.share(layer)} of the whole`],
    ["cycles", [count(layer.cycles), layer.rough && [", ", term("rough")]]],
    [term("bound by"), causeKey(layer.bound)],
    [term("MAC", "MACs"), layer.macs && count(layer.macs)],
    [term("MAC use"), known(layer.mac_utilisation)],
    [term("waste"), known(layer.padding_waste)],
    ["moves", Object.entries(layer.memory_bytes).map(([memory, bytes]) => `${size(bytes)} in ${memory}`).join("\n")],
    ["counted with it", layer.fused.map((each) => `${each.operator} ${shortened(each.name)}`).join("\n")],
    ["note", layer.note],
    ["full name", layer.name.includes(";") && small(breakable(layer.name))],
  ])];
}

function layerPanel(scene) {
  const panel = html("aside", {}, suggestions(scene));
  scene.choice.watch((number) => {
    const hadFocus = panel.contains(document.activeElement);
    const back = button("Back to the slowest", () => scene.choice.set(null));
    refill(panel, number === null ? suggestions(scene) : [layerFacts(scene, scene.layers[number]), controls(back)]);
    if (hadFocus) panel.querySelector("button").focus({ preventScroll: true });
  });
  return panel;
}
