// How a point of a sweep stands, and the figure by which it is judged.

const STANDINGS = {  // in the order in which they are drawn
  "infeasible": { colour: RED, shape: "square", radius: 3.5, term: "feasible" },
  "too slow": { colour: ORANGE, shape: "triangle", radius: 5 },
  "works": { colour: "var(--faint)", shape: "disc", radius: 4 },
  "on the front": { colour: BLUE, shape: "disc", radius: 5, term: "front" },
  "smallest": { colour: GREEN, shape: "diamond", radius: 8, term: "smallest" },
};

const brokenLimits = (point) => point.limits.filter((limit) => !limit.met);

function standingOf(point) {
  if (!point.feasible) return "infeasible";
  if (brokenLimits(point).length || point.search?.value === null) return "too slow";
  return point.smallest ? "smallest" : point.pareto ? "on the front" : "works";
}

const rankOf = (point) => Object.keys(STANDINGS).indexOf(standingOf(point));
const works = (point) => !["infeasible", "too slow"].includes(standingOf(point));
const standingKey = (standing) => shapeKey(term(STANDINGS[standing].term, standing), STANDINGS[standing]);

function limitText({ job, kind, time_ms, limit_ms }) {
  const what = kind === "deadline" ? `the worst case of ${job}` : job;
  return `${what} ${time_ms === null ? "has no bound" : `takes ${ms(time_ms)}`}, against a ${kind} of ${setting(limit_ms)} ms`;
}

// Why a point does not work. A missed deadline is in its reason already.
const reasonOf = (point) =>
  [point.reason, ...brokenLimits(point).filter((limit) => limit.kind === "threshold").map(limitText)].filter(Boolean).join("; ");

const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const designText = (point) =>
  Object.entries(figures.keys).map(([name, short]) => `${short}=${valueText(point.settings[name])}`).join(", ");

const limitTone = (limit) => (limit.too_close_to_call ? "warn" : limit.met ? "good" : "bad");
const usedShare = (limit) => (limit.time_ms ?? Infinity) / limit.limit_ms;
const tightestLimit = (point) => point.limits.toSorted((a, b) => usedShare(b) - usedShare(a) || 0)[0];

// The figure that the limits judge: {label, unit, limit, of, show}. Different limits share one scale, in per cent.
function judgedFigure(points) {
  const limits = points.flatMap((point) => point.limits), sizes = distinct(limits.map((limit) => limit.limit_ms));
  const hasJobs = points.some((point) => point.jobs.length > 1), hasDeadlines = limits.some((limit) => limit.kind === "deadline");
  const inMs = { unit: "ms", show: milliseconds, label: hasDeadlines ? "worst case" : hasJobs ? "slowest latency" : "latency" };
  if (!limits.length) return { ...inMs, of: (point) => point.slowest_ms };
  const of = (scale) => (point) => (point.limits.length ? scale(tightestLimit(point)) : null);
  if (sizes.length === 1) return { ...inMs, limit: sizes[0], of: of((limit) => limit.time_ms ?? Infinity) };
  return { label: "use of the tightest limit", unit: "%", limit: 100, show: (used) => fixed(used, 1), of: of((limit) => 100 * usedShare(limit)) };
}

const judgedText = (judged, value) => (value === Infinity ? "no bound" : judged.show(value));
const tellingCosts = (points) => figures.telling_costs
  .filter((name) => distinct(points.map((point) => point.cost_texts[name]).filter(Boolean)).length > 1);
const costPhrases = (point) => Object.entries(point.cost_texts).map(([name, text]) => figures.costs[name].phrase.replace("{}", text));

// A whole chip's costs are summed over its cores.
const IN_ALL = figures.points.some((point) => point.jobs.some((job) => job.core)) ? "total " : "";
const costTitle = (name) => IN_ALL + figures.costs[name].title;
const loadTexts = (point) => totals(Object.entries(point.load)).map(([part, share]) => `${part} ${percent(share)}`);

// By standing, and then as --rank-by or the costs order the points, or else by their time.
function bestFirst(points, judged) {
  const places = new Map(figures.smallest.map((number, place) => [number, place]));
  const measures = [
    (point) => (works(point) ? point.rank : null), (point) => -rankOf(point), (point) => places.get(point.number), judged.of,
  ];
  const keyed = points.map((point) => [measures.map((measure) => measure(point) ?? Infinity), point]);
  return keyed.sort(([a], [b]) => a.map((each, n) => naturalOrder(each, b[n])).find(Boolean) ?? 0).map(([, point]) => point);
}
