// The table of points, with its filters and the notes that it refers to.

const MOST_IN_A_MENU = 24;

function keyFilters(points, [name, short]) {
  const valueOf = (point) => point.settings[name], values = distinct(points.map(valueOf));
  if (values.length > MOST_IN_A_MENU && values.every((value) => typeof value === "number")) {
    return [limitFilter(`${short} at most`, (point, most) => valueOf(point) <= most)];
  }
  return valueFilters(short, points, (point) => (typeof valueOf(point) === "number" ? valueOf(point) : valueText(valueOf(point))));
}

function pointFilters(points, judged) {
  const standings = Object.keys(STANDINGS).toReversed().filter((standing) => points.some((point) => standingOf(point) === standing));
  const narrower = standings.filter((standing) => standing !== "works").map((standing) => [standing, (point) => standingOf(point) === standing]);
  return [
    menuFilter("Show", [["all that work", works], ...narrower]),
    limitFilter(`${judged.label} at most (${judged.unit})`, (point, most) => (judged.of(point) ?? Infinity) <= most),
    ...(judged.unit === "%" ? [limitFilter("slowest latency at most (ms)", (point, most) => (point.slowest_ms ?? Infinity) <= most)] : []),
    ...Object.entries(figures.keys).flatMap((entry) => keyFilters(points, entry)),
  ];
}

const noteMark = (number) => html("span", explained(figures.notes[number]), `[${number + 1}]`);

function pointsTable(points, judged, choice) {
  const isCommon = figures.notes.map((_, note) => points.every((point) => point.notes.includes(note)));
  const ownNotes = (point) => point.notes.filter((note) => !isCommon[note]);
  const tightJob = (point) => point.jobs.find((job) => job.name === tightestLimit(point)?.job);
  const isKey = (name) => points.every((point) => point[name] === null || point[name] === point.settings[`platform.${name}`]);
  const given = (name) => (point) => (typeof point.settings[name] === "number" ? point.settings[name] : valueText(point.settings[name]));
  const standing = (point) => [standingKey(standingOf(point)), point.too_close_to_call && small(term("too close to call")), reasonOf(point) && small(reasonOf(point))];
  const slack = (time) => (Math.abs(time) >= 10 ? fixed(time, 1) : milliseconds(time));
  const needed = [
    { name: "#", value: (p) => p.number, show: count, leads: true },
    { name: "result", value: (p) => `${9 - rankOf(p)}`, show: (_, p) => standing(p), long: true },
    { name: "rank", value: (p) => p.rank },
    ...Object.entries(figures.keys).map(([name, short]) => ({ name: short.replaceAll("_", " "), value: given(name), show: String })),
    { name: `${judged.label} (${judged.unit})`, term: judged.label, value: judged.of, show: (value) => judgedText(judged, value) },
  ];
  const others = [
    judged.unit === "%" && { name: "slowest latency (ms)", term: "latency", value: (p) => p.slowest_ms, show: milliseconds },
    { name: "tightest job", value: (p) => (p.jobs.length > 1 ? tightJob(p)?.name : null) },
    { name: "its worst response (ms)", term: "response", value: (p) => tightJob(p)?.worst_response_ms, show: milliseconds },
    { name: "least slack (ms)", term: "slack", value: (p) => p.worst_slack_ms, show: slack, falling: true },
    { name: "top-1", value: (p) => p.top1, show: (share) => percent(share, 1), falling: true },
    ...tellingCosts(points).filter((name) => !isKey(name)).map((name) =>
      ({ name: IN_ALL + figures.costs[name].heading.replace("\n", " "), value: (p) => p[name], show: (_, p) => p.cost_texts[name] })),
    { name: "load", value: (p) => loadTexts(p).length > 0 ? largest(Object.values(p.load)) : null, show: (_, p) => loadTexts(p)[0] },
    { name: "notes", value: (p) => ownNotes(p).join(), show: (_, p) => ownNotes(p).map((note) => [noteMark(note), " "]) },
  ].filter(Boolean);
  const spare = others.map((column) => column.name).filter((name) => name !== "notes").reverse();
  return table(points, [...needed, ...others], { choice, noun: "point", spare, filters: pointFilters(points, judged) });
}

// Such as "1-4, 7".
function runsText(numbers) {
  const starts = numbers.filter((number, n) => numbers[n - 1] !== number - 1), ends = numbers.filter((number, n) => numbers[n + 1] !== number + 1);
  const runs = starts.map((start, n) => (start === ends[n] ? `${start}` : `${start}-${ends[n]}`));
  return runs.length > 8 ? `${runs.slice(0, 8).join(", ")} and more` : runs.join(", ");
}

function notesTable(points) {
  const rows = figures.notes.map((text, note) => ({ text, note, numbers: [] }));
  for (const point of points) for (const note of point.notes) rows[note].numbers.push(point.number);
  return rows.length > 0 && [heading("Notes on the points"), table(rows, [
    { name: "note", value: (row) => `[${row.note + 1}]` },
    { name: "points", value: (row) => (row.numbers.length === points.length ? "all" : runsText(row.numbers.toSorted(naturalOrder))) },
    { name: "says", value: (row) => row.text, long: true },
  ], { noun: "note" })];
}
