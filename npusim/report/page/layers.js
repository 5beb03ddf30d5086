// The table of layers, and the colours of what bounds them.

const causes = ["macs", "output unit", ...Object.keys(figures.result.platform.memories), "cpu", "weight decoder"];
const colourOf = (cause) => causes.includes(cause) ? PALETTE[causes.indexOf(cause) % PALETTE.length] : GREY;
const ms = (time) => `${number(time)} ms`;

function layersSection({ layers, latency_ms }, whose) {
  const longest = largest(layers.map((layer) => layer.time_ms));
  return section(`Layers${whose}`, "Click a header to sort.", table(layers, [
    ["layer", (l) => l.name, (name) => html("span", { title: name }, name.split(";")[0])],
    ["operator", (l) => l.operator], ["unit", (l) => l.unit],
    ["cycles", (l) => l.cycles, (cycles, l) => (l.rough ? "~" : "") + number(cycles)],
    ["time", (l) => l.time_ms, (time, l) =>
      [latency_ms ? percent(time / latency_ms) : ms(time), bar(time / longest, colourOf(l.bound))]],
    ["MAC use", (l) => l.mac_utilisation, percent], ["waste", (l) => l.padding_waste, percent],
    ["bound by", (l) => l.bound, (bound, l) => [key(bound, colourOf(bound)), l.note]],
  ]));
}
