// The page of one boot.

const { result, streams } = figures;
const [[, platform], ...summary] = figures.summary;
const detailed = streams.filter((stream) => stream.layers);

function streamsSection() {
  const cycles = (stream) => stream.runs * stream.active_cycles, all = figures.different_streams;
  return section("Command streams", "A stream that runs again with the same timing has one row."
    + (detailed.length < all ? ` Of ${number(all)} streams, the ${number(streams.length)} that take longest`
      + ` have a row, and ${detailed.length} have their layers shown; --json has them all.` : ""),
  table(streams, [
    ["stream", (s) => s.number], ["first start, ms", (s) => s.start_ms], ["runs", (s) => s.runs],
    ["cycles of a run", (s) => s.active_cycles],
    ["of the NPU's time", (s) => cycles(s) / (figures.npu_cycles || 1), (u) => [percent(u), bar(u, PALETTE[0])]],
  ]));
}

publish(result.name, platform,
  [
    ["ended by", result.ended],
    ["checks", verdict(result.checks.every((check) => check.passed))],
    ["NPU cycles", number(figures.npu_cycles)],
    ["CPU instructions", result.host.instructions === null ? "not known" : number(result.host.instructions)],
  ],
  summarySection([["ended", result.ending.detail], ...summary]),
  checksSection(result.checks),
  figures.timeline.tracks.length > 0 && timelineSection(figures.timeline,
    "The CPU's time is counted in instructions, one to an NPU cycle. A real CPU takes more or less. "
    + "The gaps between streams also hold sleep, and a delay that emulation adds to each access to the NPU."),
  streams.length > 0 && streamsSection(),
  detailed.map((stream) => layersSection(stream, ` of stream ${stream.number}`)),
  section("UART", figures.uart ? "" : "The firmware printed nothing.",
    html("pre", { class: "scroll" }, figures.uart)));
