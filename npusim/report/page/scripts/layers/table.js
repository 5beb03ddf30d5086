// The table of layers.

function layersTable({ layers, share, longest, choice }) {
  const remarks = (layer) => [layer.note, layer.rough && "rough"].filter(Boolean).join("; ");
  const fused = (layer) => layer.fused.length > 0 && small(`with ${distinct(layer.fused.map((each) => each.operator)).join(", ")}`);
  const words = (layer) => [layer, ...layer.fused].map((each) => `${each.name} ${each.operator}`).join(" ");
  return table(layers, [
    { name: "#", value: (l) => l.order, show: count },
    { name: "stream", value: (l) => l.stream, term: "command stream" },
    { name: "layer", value: (l) => l.name, show: (name) => shortened(name, 48), leads: true, long: true },
    { name: "operator", value: (l) => l.operator, show: (operator, l) => [operator, fused(l)] },
    { name: "on", value: unitOf },
    { name: "cycles", value: (l) => l.cycles, show: (cycles, l) => (l.rough ? "~" : "") + count(cycles), falling: true },
    { name: "ms", value: (l) => l.time_ms, show: milliseconds, falling: true },
    { name: "time", value: (l) => l.time_ms, show: (time, l) => [share(l), meter([[time / longest, colourOf(l.bound)]])], falling: true },
    { name: "MAC use", value: (l) => l.mac_utilisation, show: (use) => percent(use) },
    { name: "waste", value: (l) => l.padding_waste, show: (waste) => percent(waste), falling: true },
    { name: "bound by", value: (l) => l.bound, show: (bound, l) => [key(bound, colourOf(bound)), remarks(l) && small(remarks(l))] },
  ], {
    choice, noun: "layer", spare: ["on", "cycles", "ms", "waste", "MAC use", "stream", "operator"],
    filters: [searchFilter("Find", words), ...valueFilters("On", layers, unitOf), ...valueFilters("Bound by", layers, (l) => l.bound)],
  });
}
