// The page of one boot.

function bootVerdict({ findings, ending }) {
  const failed = failuresOf(findings), ended = findings.find((finding) => finding.kind === "ended");
  if (!failed.length) return verdict("good", "The firmware ran to its end", p(stopped(capitalised(ending.detail))), reasons(doubtsOf(findings)));
  return verdict("bad", ended?.passed ? `The firmware ended, and fails ${counted(failed.length, "check")}` : "The firmware did not end well", reasons(failed));
}

const bootCards = ({ platform, host, time_ms, findings }) => cards(
  card("How long did the NPU work?", big(ms(figures.npu_cycles / platform.npu_mhz / 1e3)),
    p(`${count(figures.npu_cycles)} active cycles, in ${counted(figures.runs, "run")} of a `, term("command stream"), "."),
    findings.filter((each) => each.kind === "timing" && each.severity === "note").map((note) => p(bold("Note: "), findingText(note)))),
  card("How much did the CPU do?", big(host.instructions === null ? "Not known" : count(host.instructions)),
    p("CPU instructions. These are not cycles: a real CPU takes more or fewer.")),
  card("When did it end?", big(ms(time_ms)), p("This counts an instruction as one NPU cycle.")));

function streamsTable({ streams, different_streams: all, npu_cycles }) {
  const share = (stream) => (stream.runs * stream.active_cycles) / (npu_cycles || 1);
  return [
    heading("Command streams"),
    faint("A stream that runs again with the same timing has one row.",
      streams.length < all && ` Of ${count(all)} streams, the ${count(streams.length)} that take longest are here; --json has them all.`),
    table(streams, [
      { name: "stream", value: (s) => s.number, show: String },
      { name: "first start, ms", value: (s) => s.start_ms, show: milliseconds },
      { name: "runs", value: (s) => s.runs, show: count, falling: true },
      { name: "cycles of a run", value: (s) => s.active_cycles, show: count, falling: true },
      { name: "of the NPU's time", value: share, show: (part) => [percent(part, 1), meter([[part, BLUE]])], falling: true },
    ], { noun: "stream" }),
  ];
}

function bootTime({ layers, timeline, streams }) {
  const scene = sceneOf(layers, null), withLayers = distinct(layers.map((layer) => layer.stream)).length;
  const views = { Timeline: layersTimeline(timeline, scene), Table: layers.length > 0 && layersTable(scene) };
  return views.Timeline && html("div", { class: "stack" }, section("Where does the time go?",
    layers.length > 0 && [p("In one run of each stream, this is what the NPU's time is ", term("bound by"), ":"), causesBar(scene)],
    heading("Timeline"),
    faint("The host's time is counted in instructions, one to an NPU cycle. "
      + "It also holds sleep, and a delay that emulation adds to each access to the NPU."),
    views.Timeline, streams.length > 0 && streamsTable(figures),
    views.Table && [
      heading("Layers"),
      faint("A command stream holds no names, so a layer goes by its shape and offset. Its figures are those of one run.",
        withLayers < figures.different_streams && ` These are the layers of the ${withLayers} streams that take longest.`),
      views.Table,
    ]), layerBar(scene, views));
}

const { result } = figures;
publish(
  {
    kicker: "boot", title: `${result.name} on ${result.platform.name}`,
    subtitles: [`${result.platform.npu} at ${result.platform.npu_mhz} MHz`], answers: [bootVerdict(result), bootCards(result)],
  },
  logSection("What did it print?", figures.uart), bootTime(figures), findingsSection(result.findings, terminalSummary(figures.summary)));
