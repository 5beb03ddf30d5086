// Which design to choose.

// The point to look at first, and why. It is {point, tone, headline, why}.
function recommended(points, judged) {
  const working = points.filter(works), timed = (working.length ? working : points).filter((point) => Number.isFinite(judged.of(point)));
  const [fastest] = timed.toSorted((a, b) => judged.of(a) - judged.of(b));
  if (!working.length) return { point: fastest ?? points[0], tone: "bad", headline: "No design works", why: fastest ? "This one comes nearest." : "This is the first." };
  const ranked = working.find((point) => point.rank === 1), small = points.find((point) => point.number === figures.smallest[0]);
  const point = ranked ?? small, others = figures.smallest.length - 1;
  if (!point) {
    const why = "This one is the fastest. Give --threshold-ms, and the sweep finds the smallest design that is fast enough.";
    return { point: fastest ?? working[0], tone: "", headline: `No limit was given, and ${counted(points.filter((each) => each.pareto).length, "design is", "designs are")} on the front`, why };
  }
  const why = ranked ? `Of the designs that work, it is the best by ${figures.rank_by}.`
    : `It is the smallest that works${others ? `, beside ${counted(others, "other")} that ${others > 1 ? "trade" : "trades"} one cost for another` : ""}.`;
  return { point, why, tone: point.too_close_to_call ? "warn" : "good", headline: `Choose #${point.number}${point.too_close_to_call ? ", but it is too close to call" : ""}` };
}

function sweepVerdict({ point, tone, headline, why }) {
  const failed = failuresOf(figures.findings);
  return verdict(failed.length ? "bad" : tone, headline,
    p(bold(`#${point.number}: ${designText(point)}.`), ` ${why}`), reasonOf(point) && p(stopped(`Why it fails: ${reasonOf(point)}`)),
    reasons(failed), commandOf(point));
}

function sweepCards(points, judged, point) {
  const limit = tightestLimit(point), value = judged.of(point), range = limit ? limit.range_ms : !point.jobs.length && point.latency_range_ms;
  const standings = Object.keys(STANDINGS).toReversed().map((standing) => [standing, points.filter((each) => standingOf(each) === standing).length])
    .filter(([, number]) => number);
  const costs = Object.entries(figures.costs).filter(([name]) => point[name] !== null);
  return cards(
    Number.isFinite(value) && card(`How fast is #${point.number}?`, big(ms(limit ? limit.time_ms : value)),
      limit && [meter([[usedShare(limit) / Math.max(1, usedShare(limit)), limit.met ? "var(--good)" : "var(--bad)"]], { limit: 1 / Math.max(1, usedShare(limit)) }),
        p(stopped(`Its tightest limit: ${limitText(limit)}`))],
      range && p("On a board, expect ", bold(rangeText(range)), ".")),
    costs.length > 0 && card("What does it cost?", costs.map(([name, { title }]) => pair(title, bold(costText(name, point[name]))))),
    card("How many designs work?", big(`${count(points.filter(works).length)} of ${count(points.length)}`),
      standings.map(([standing, number]) => pair(standingKey(standing), count(number))),
      points.length < figures.all_points && small(`These are the best of ${count(figures.all_points)}; --json has them all.`)));
}
