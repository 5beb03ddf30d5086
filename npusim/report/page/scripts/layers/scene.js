// What all views of some layers share: the choice, the colours and the wording.

const CAUSES = new Map([
  ["macs", { colour: BLUE, term: "MAC array" }],
  ["output unit", { colour: SKY, term: "output unit" }],
  ["weight decoder", { colour: YELLOW, term: "weight decoder" }],
  ["cpu", { colour: PINK, term: "host" }],
  ["driver", { colour: STRONG, term: "driver" }],
  ["waiting", { colour: IDLE, term: "bound by" }],
  ["sram", { colour: GREEN }],  // so that it and the flash look the same on every page
]);

// Any other cause is a memory, which takes the next colour that no unit has.
function colourOf(cause) {
  const memories = [...CAUSES.values()].filter((each) => !each.term).length;
  if (!CAUSES.has(cause)) CAUSES.set(cause, { colour: nthColour([GREEN, ORANGE, RED], memories) });
  return CAUSES.get(cause).colour;
}

const causeKey = (cause, more = "") => key([term(CAUSES.get(cause)?.term, cause), more], colourOf(cause));
const unitOf = (layer) => (layer.unit === "cpu" ? "host" : "NPU");

function sceneOf(layers, latency_ms) {
  const total = latency_ms || sum(layers.map((layer) => layer.time_ms)) || 1;
  const share = (layer) => `${fixed((100 * layer.time_ms) / total, 1)}%`;
  layers.forEach((layer, number) => { layer.order = number + 1; });
  return {
    layers, total, share,
    choice: new Choice(),
    longest: largest(layers.map((layer) => layer.time_ms)) || 1,
    name: (number, room = 56) => `#${number + 1} ${shortened(layers[number].name, room)}`,
    describe: (number) => {
      const layer = layers[number];
      return `${layer.operator} on the ${unitOf(layer)}, ${ms(layer.time_ms)} in all (${share(layer)}), bound by ${layer.bound}`;
    },
  };
}

const layerBar = (scene, views) =>
  chosenBar(scene.choice, (number) => [bold(scene.name(number)), ` ${scene.describe(number)}`], views);

// The time by what bounds it, as one bar. `more` has further [cause, ms].
function causesBar({ layers, total }, more = []) {
  const causes = totals([...layers.map((layer) => [layer.bound, layer.time_ms]), ...more]).filter(([, time]) => time > 0);
  return html("div", { class: "causes" },
    meter(causes.map(([cause, time]) => [time / total, colourOf(cause)]), { tall: true }),
    keys(causes.map(([cause, time]) => causeKey(cause, ` ${time < 0.005 * total ? "<1%" : percent(time / total)}`))));
}
