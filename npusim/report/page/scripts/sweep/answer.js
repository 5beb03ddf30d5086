// Which design to choose.

const totalLatency = (point) => sum((point.jobs.length ? point.jobs : [point]).map((each) => each.latency_ms));

// The point to look at first, and why. It is {point, tone, headline, why}.
function recommended(points, judged) {
  const working = points.filter(works), [point] = working;
  if (!point) {
    const [nearest] = points.filter((each) => Number.isFinite(judged.of(each))).sort((a, b) => judged.of(a) - judged.of(b));
    return { point: nearest ?? points[0], tone: "bad", headline: "No design works", why: nearest ? "This one comes nearest." : "This is the first." };
  }
  if (!point.rank && !point.smallest) {
    const [fastest] = working.toSorted((a, b) => totalLatency(a) - totalLatency(b));
    const why = ["No limit was given. With ", option("--threshold-ms"), ", the sweep finds the smallest design that is fast enough."];
    return { point: fastest, tone: "", headline: `The fastest design is #${fastest.number}`, why };
  }
  const others = working.slice(1).filter((each) => each.smallest);
  const names = others.length > 4 ? counted(others.length, "other") : listed(others.map((each) => `#${each.number}`));
  const why = point.rank ? `Of the designs that work, it is the best by ${figures.rank_by}.`
    : others.length ? `No design that works is smaller in every cost. Also look at ${names}, which ${others.length > 1 ? "trade" : "trades"} one cost for another.`
    : "It is the smallest that works.";
  return { point, why, tone: point.too_close_to_call ? "warn" : "good", headline: `Choose #${point.number}${point.too_close_to_call ? ", but it is too close to call" : ""}` };
}

function sweepVerdict({ point, tone, headline, why }) {
  const failed = failuresOf(figures.findings);
  return verdict(failed.length ? "bad" : tone, headline,
    p(bold(`#${point.number}: ${designText(point)}.`), " ", why), reasonOf(point) && p(stopped(`Why it fails: ${reasonOf(point)}`)),
    reasons([...failed, ...doubtsOf(figures.findings)]), point.notes.map((note) => p(bold("Note: "), stopped(figures.notes[note]))), commandOf(point));
}

function sweepCards(points, judged, point) {
  const limit = tightestLimit(point), value = judged.of(point), range = limit ? limit.range_ms : !point.jobs.length && point.latency_range_ms;
  const standings = Object.keys(STANDINGS).toReversed().map((standing) => [standing, points.filter((each) => standingOf(each) === standing).length])
    .filter(([, number]) => number);
  const costs = Object.entries(point.cost_texts);
  return cards(
    Number.isFinite(value) && card(`How fast is #${point.number}?`, big(ms(limit ? limit.time_ms : value)),
      limit && [meter([[Math.min(1, usedShare(limit)), `var(--${limitTone(limit)})`]], { limit: 1 / Math.max(1, usedShare(limit)) }),
        p(stopped(`Its tightest limit: ${limitText(limit)}`))],
      range && p("On a board, expect ", bold(rangeText(range)), ".")),
    costs.length > 0 && card("What does it cost?", costs.map(([name, text]) => pair(costTitle(name), bold(text)))),
    card("How many designs work?", big(`${count(points.filter(works).length)} of ${count(points.length)}`),
      standings.map(([standing, number]) => pair(standingKey(standing), count(number))),
      points.length < figures.all_points && small(`These are the best of ${count(figures.all_points)}; --json has them all.`)));
}
