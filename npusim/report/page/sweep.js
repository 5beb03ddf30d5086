// The page of a sweep.

const { points, varied, threshold_ms: threshold } = figures;
const COSTS = [["MACs", "macs", 1], ["SRAM, KiB", "sram_bytes", 1024], ["external MB/s", "bandwidth_mb_s", 1]];
const KINDS = {  // in the order they are drawn
  "infeasible": ["var(--bad)", 3], "dominated": [GREY, 3.5], "front": [PALETTE[0], 5], "smallest": [PALETTE[1], 7],
};
const MOST_DRAWN = 3000;

const kindOf = (p) => p.smallest ? "smallest" : p.pareto ? "front" : p.feasible ? "dominated" : "infeasible";
const rank = (point) => Object.keys(KINDS).indexOf(kindOf(point));
const textOf = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
const shown = points.toSorted((a, b) => rank(b) - rank(a) || a.latency_ms - b.latency_ms).slice(0, MOST_DRAWN);
const timed = shown.filter((point) => point.latency_ms !== null);

function front([label, cost, unit]) {
  const dots = timed.toReversed().map((point) => {
    const [colour, radius] = KINDS[kindOf(point)];
    const settings = varied.map((name) => `${name} = ${textOf(point.settings[name])}`);
    const text = [`${number(point.latency_ms)} ms`, ...settings, point.reason ?? ""].join("\n");
    return { x: point[cost] / unit, y: point.latency_ms, colour, radius, text };
  });
  const latencies = [...dots.map((dot) => dot.y), ...(threshold ? [threshold] : [])];
  const log = smallest(latencies) > 0 && largest(latencies) > 30 * smallest(latencies);
  const x = axis(label, dots.map((dot) => dot.x)), y = axis("latency, ms", latencies, { log });
  const best = [];
  for (const p of timed.filter((p) => p.feasible).sort((a, b) => a[cost] - b[cost])) {
    if (!(p.latency_ms >= best.at(-1)?.[1])) best.push([p[cost] / unit, p.latency_ms]);
  }
  const lines = [{ points: best, colour: PALETTE[0], steps: true }];
  if (threshold) lines.push({ points: [[0, threshold], [x.high, threshold]], colour: PALETTE[1], dashed: true });
  return chart(x, y, { lines, dots, width: 370, height: 300 });
}

const feasible = points.filter((point) => point.feasible);
const keyOf = (kind) => key(kind, KINDS[kind][0]);
const commonNotes = points[0].notes.filter((note) => points.every((point) => point.notes.includes(note)));
const ownNotes = (point) => point.notes.filter((note) => !commonNotes.includes(note));
const remarks = [...new Set([...figures.notes, ...commonNotes, ...points.flatMap((point) => point.caveats)])];
publish(`Sweep of ${figures.name}`, varied.join(", "),
  [
    ["points", number(points.length)], ["feasible", number(feasible.length)],
    ["on the front", number(points.filter((point) => point.pareto).length)],
    feasible.length > 0 && ["fastest", `${number(smallest(feasible.map((p) => p.latency_ms)))} ms`],
    threshold && [`within ${threshold} ms`, number(points.filter((p) => p.meets_threshold).length)],
  ],
  timed.length > 0 && section("Latency against cost",
    "No other point beats one on the front in latency and every cost. "
    + "The line is the lowest latency that one cost allows.",
    html("div", { class: "charts thirds" }, COSTS.map(front)), [...new Set(timed.map(kindOf))].map(keyOf)),
  section("Points",
    shown.length < points.length ? `The best ${number(shown.length)}; the JSON has all.` : "Click a header to sort.",
    table(shown, [
      ...varied.map((name) => [name.replace(/^platform\./, "").replace(/[._]/g, "$&\u200b"), (p) => textOf(p.settings[name])]),
      ["ms", (p) => p.latency_ms],
      ...(points.some((p) => p.jobs.length) ? [["missed", (p) => p.jobs.length
        ? p.jobs.reduce((sum, job) => sum + job.missed, 0) : null],
      ["worst case", (p) => p.jobs.map((job) => job.worst_case_ms === null ? "no bound" : number(job.worst_case_ms))
        .join(", ") || null]] : []),
      ...COSTS.map(([label, cost, unit]) => [label, (p) => p[cost] === null ? null : p[cost] / unit]),
      ["standing", kindOf, (kind, p) => [keyOf(kind), p.reason]],
      ...(shown.some((p) => ownNotes(p).length) ? [["notes", (p) => ownNotes(p).join("; ")]] : []),
    ])),
  remarks.length > 0 && section("Notes", "", remarks.map((remark) => html("p", {}, remark))),
  checksSection(figures.checks));
