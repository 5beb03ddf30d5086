// The page of one run.

const { result } = figures;
const jobs = result.jobs ?? [];
const inferences = jobs.length ? jobs.map((job) => job.alone) : [result];

function responsesSection() {
  const used = (job) => job.deadline_ms && job.worst_case_ms !== null ? job.worst_case_ms / job.deadline_ms : null;
  return section("Response times", "From each release to the end of its work, in ms. "
    + "The worst is of this schedule, and the worst case is of any that the scenario allows.", table(jobs, [
    ["job", (j) => j.name], ["priority", (j) => j.priority], ["period", (j) => j.period_ms],
    ["deadline", (j) => j.deadline_ms], ["released", (j) => j.released],
    ["missed", (j) => j.missed, (n) => html("span", { class: n ? "fail" : "" }, number(n))],
    ["median", (j) => j.median_response_ms], ["99%", (j) => j.p99_response_ms],
    ["worst", (j) => j.worst_response_ms],
    ["worst case", (j) => j.worst_case_ms ?? Infinity,
      (time) => time < Infinity ? number(time) : html("span", { class: "fail" }, "no bound")],
    ["worst case, of the deadline", used, (u) => [percent(u), bar(u, `var(--${u > 1 ? "bad" : "good"})`)]],
  ]));
}

function roofline(layers, memory, rate) {
  const peak = figures.peak_macs, longest = largest(layers.map((layer) => layer.cycles));
  const shown = layers.filter((l) => l.macs && l.cycles && l.memory_bytes[memory]);
  const dots = shown.toSorted((a, b) => b.cycles - a.cycles).map((l) => ({
    x: l.macs / l.memory_bytes[memory], y: l.macs / l.cycles, colour: colourOf(l.bound),
    radius: 3 + 5 * Math.sqrt(l.cycles / longest),
    text: `${l.name}\n${l.operator}: ${number(l.cycles)} cycles, bound by ${l.bound}`,
  }));
  if (!dots.length) return null;
  const x = axis(`MACs for each byte of ${memory}`, [peak / rate, ...dots.map((d) => d.x)], { log: true });
  const y = axis("MACs a cycle", [peak, ...dots.map((d) => d.y)], { log: true });
  const start = Math.max(x.low, y.low / rate);
  const roof = { points: [[start, start * rate], [peak / rate, peak], [x.high, peak]], colour: GREY };
  const keys = [...new Set(shown.map((l) => l.bound))].map((bound) => key(bound, colourOf(bound)));
  return chart(x, y, { lines: [roof], dots, keys });
}

function overTime(label, series, unit, colour) {
  const entries = Object.entries(series), all = entries.flatMap(([, points]) => points);
  const lines = entries.map(([name, points]) =>
    ({ points: points.map(([time, value]) => [time, value / unit]), colour: colour(name), steps: true }));
  return all.length > 0 && chart(axis("ms", all.map((p) => p[0])), axis(label, all.map((p) => p[1] / unit)),
    { lines, keys: entries.map(([name]) => key(name, colour(name))) });
}

function inferenceSections(inference, n) {
  const { best_rates, traffic, live } = figures.alone[n];
  const whose = jobs.length ? ` of ${inference.name}, alone` : "";
  const charts = (title, about, all) =>
    all.some(Boolean) && section(title + whose, about, html("div", { class: "charts" }, all));
  return [
    inference.layers.length > 0 && layersSection(inference, whose),
    charts("Roofline", "A dot is a layer, larger if it takes longer, in the colour of what bounds it. "
      + "The roof is the MAC array's peak, and the best rate that the memory gave any layer. "
      + "A layer whose data was fetched ahead can lie above it.",
      Object.entries(best_rates).map(([memory, rate]) => roofline(inference.layers, memory, rate))),
    charts("Memory over time", "What the NPU moves, and the bytes that it has still to read.", [
      overTime("traffic, MB/s", traffic, 1, colourOf),
      overTime("live data, KiB", live, 1024, (area) => PALETTE[area === "arena" ? 0 : 1])]),
  ];
}

function changesSection({ settings, layers }) {
  const change = (l) => (l.after_ms ?? 0) - (l.before_ms ?? 0);
  return settings.length + layers.length > 0 && section("Changes since the baseline", "",
    settings.length > 0 && table(settings, [
      ["setting", (s) => s.key], ["before", (s) => s.before], ["after", (s) => s.after]]),
    layers.length > 0 && table(layers, [
      ["layer", (l) => l.name], ["operator", (l) => l.operator], ["change", (l) => l.change],
      ["before, ms", (l) => l.before_ms], ["after, ms", (l) => l.after_ms], ["difference", change]]));
}

const unchecked = [...new Set(result.findings.filter((f) => f.severity === "unchecked").map((f) => f.name))];
const outputs = inferences.flatMap((inference) => inference.outputs);
const [[, platform], ...summary] = figures.summary;
publish(inferences.map((inference) => inference.name).join(" + "), platform,
  [
    ...(jobs.length ? [
      ["missed releases", `${number(jobs.reduce((sum, job) => sum + job.missed, 0))} of ${
        number(jobs.reduce((sum, job) => sum + job.released, 0))}`],
      ["CPU load", percent(result.load.cpu)], "npu" in result.load && ["NPU load", percent(result.load.npu)],
    ] : [
      ["latency", result.latency_ms === null ? "none" : ms(result.latency_ms)],
      figures.peak_macs && ["NPU cycles", number(result.npu.active_cycles)],
      ["host cycles", number(result.host.cycles)],
    ]),
    ...result.memory.map((use) => [`${use.area} in ${use.memory}`, size(use.used_bytes)]),
    ["checks", verdict(result.checks.every((check) => check.passed))],
    unchecked.length > 0 && ["not checked", unchecked.join(", ")],
  ],
  summarySection(summary),
  jobs.length > 0 && responsesSection(),
  figures.timeline.tracks.length > 0 && timelineSection(figures.timeline),
  result.baseline && changesSection(result.baseline),
  inferences.map(inferenceSections),
  section("Outputs", "", table(outputs, [
    ["output", (o) => o.name], ["shape", (o) => o.shape.join("x")], ["type", (o) => o.dtype],
    ["crc32", (o) => o.crc32 ?? "not computed"],
    ["top classes", (o) => o.top_classes.map((c) => `#${c.index} ${number(c.score, 3)}`).join(", ")]])),
  checksSection(result.checks));
