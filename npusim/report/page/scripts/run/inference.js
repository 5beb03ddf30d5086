// The sections about one model, alone: where its time and its memory go, and what it computes.

function timeAnswer(scene) {
  const { layers, total } = scene, [slowest] = slowestFirst(layers), onHost = layers.filter((layer) => layer.unit === "cpu");
  const hostShare = percent(sum(onHost.map((layer) => layer.time_ms)) / total);
  const where = onHost.length === layers.length ? "Every layer runs on the host."
    : onHost.length ? `The host runs ${count(onHost.length)} of the ${counted(layers.length, "layer")}, in ${hostShare} of the time.` : "Every layer runs on the NPU.";
  return p(`${where} The slowest is `, layerLink(scene, slowest), ` (${slowest.operator}), with ${scene.share(slowest)}. `,
    "This is what the time is ", term("bound by"), ":");
}

function timeSection(inference, scene, views) {
  const rooflines = Object.entries(inference.best_rates).map(([memory, rate]) => roofline(scene, memory, rate, inference.peak_macs)).filter(Boolean);
  const causes = distinct(scene.layers.map((layer) => layer.bound));
  return section("Where does the time go?", timeAnswer(scene), causesBar(scene, [["driver", inference.driver_ms]]),
    heading("The network"), views.Network,
    heading("Timeline"),
    faint("In the first lanes, a layer has the colour of what bounds it, and the layers of a ", term("cascade"), " take turns. "
      + "In the others, the height shows how busy the unit is. A memory's lane is full at the best rate that it gave."),
    keys([...causes, ...(inference.driver_ms ? ["driver"] : [])].map((cause) => causeKey(cause))), views.Timeline,
    heading("Layers"), views.Table,
    rooflines.length > 0 && [
      heading(term("roofline", "Roofline")),
      faint("A dot is a layer, and is larger if it takes longer. One whose data was fetched ahead can lie above the roof."),
      html("div", { class: "charts" }, rooflines),
      keys(distinct(scene.layers.filter((layer) => layer.macs && layer.unit === "npu").map((layer) => layer.bound)).map((cause) => causeKey(cause))),
    ]);
}

function memorySection(inference, scene) {
  const isOwn = (use) => use.core === inference.core && (!use.jobs.length || use.jobs.includes(inference.name));
  const parts = (use) => Object.entries(use.parts).filter(([, bytes]) => bytes).map(([name, bytes]) => `${name} ${count(bytes)}`).join(", ");
  const { moments, areas } = inference.live;
  return section("Where does the memory go?",
    inference.memory_mode && p("The ", term("memory mode"), ` is ${inference.memory_mode}.`),
    table(figures.memory.filter(isOwn), [
      { name: "area", value: (use) => use.area, show: (area) => term(area) },
      { name: "of", value: (use) => figures.inferences.length > 1 ? use.jobs.join(", ") || "all jobs" : null },
      { name: "in", value: (use) => use.memory },
      { name: "needs", value: (use) => use.needed_bytes, show: size, falling: true },
      { name: "bytes", value: (use) => use.needed_bytes, show: count, falling: true },
      { name: "memory has", value: (use) => use.size_bytes, show: (bytes, use) => (use.fits ? size(bytes) : badge("bad", size(bytes))) },
      { name: "made of", value: parts, long: true },
    ]),
    Object.keys(areas).length > 0 && [
      heading(term("live", "Live"), " data over time"),
      faint("An area must be larger than this, since it also holds padding, gaps and the runtime's own records."),
      html("div", { class: "charts" }, Object.entries(areas).map(([area, tensors]) => liveChart(area, moments, tensors, scene))),
    ]);
}

const outputsSection = ({ outputs, values }) => section("What does it compute?", table(outputs, [
  { name: "output", value: (o) => o.name, long: true },
  { name: "shape", value: (o) => o.shape.join("x") || "scalar" },
  { name: "type", value: (o) => o.dtype },
  { name: "CRC", value: (o) => o.crc32 },
  { name: "values", value: (o) => values[outputs.indexOf(o)] ?? "not computed", long: true },
], { noun: "output" }));

function inferenceSections(inference) {
  const scene = sceneOf(inference.layers, inference.latency_ms), hasLayers = inference.layers.length > 0;
  const views = hasLayers && {
    Network: networkPicture(inference.nodes, scene, layerPanel(scene)),
    Timeline: layersTimeline(inference.timeline, scene),
    Table: layersTable(scene),
  };
  return [
    hasLayers && timeSection(inference, scene, views), memorySection(inference, scene),
    inference.outputs.length > 0 && outputsSection(inference), hasLayers && layerBar(scene, views),
  ];
}

// With several jobs, one is shown at a time. Paper gets them all.
function jobPicker(inferences) {
  const panels = inferences.map(() => html("div", { class: "stack" }));
  const title = (inference) => verdict(inference.failure ? "bad" : "",
    inference.failure ? `${inference.name} failed` : `Alone, an inference of ${inference.name} takes ${ms(inference.latency_ms)}`,
    inference.failure ? p(stopped(inference.failure)) : p(inference.latency_range_ms && `On a board, expect ${rangeText(inference.latency_range_ms)}.`,
      inference.energy_uj !== null && ` It takes ${milliseconds(inference.energy_uj)} \u00b5J, from your powers.`));
  let current = Math.max(0, inferences.findIndex((inference) => inference.failure));

  function show(isShown) {
    panels.forEach((panel, n) => {
      if (isShown(n) && !panel.firstChild) refill(panel, title(inferences[n]), inferenceSections(inferences[n]));
      panel.hidden = !isShown(n);
      buttons[n].ariaPressed = String(n === current);
    });
  }

  const isCurrent = (n) => n === current;
  const buttons = inferences.map((inference, n) => button([inference.name, inference.failure && " (failed)"], () => { current = n; show(isCurrent); indexPage(); }));
  show(isCurrent);
  onPrint((isPrinting) => show(isPrinting ? () => true : isCurrent));
  return [controls(bold("Look inside a job:"), buttons), panels];
}
