// All about one point: its command, its times against its limits, its costs and its caveats.

const commandOf = (point) => (point.command ? command(point.command) : faint("No command can repeat it, since a value came from Python."));

function searchText({ value, fails_at }, { direction, key: name }) {
  if (value === null) return "no value that was tried works";
  return `${value} is the ${direction} ${figures.keys[name]} that ${fails_at === null ? "was tried" : `works; ${fails_at} fails`}`;
}

function timeFacts(point) {
  const range = (range_ms) => range_ms && ` (on a board, ${rangeText(range_ms)})`;
  if (!point.jobs.length) return [[term("latency"), point.latency_ms !== null && [ms(point.latency_ms), range(point.latency_range_ms)]]];
  return point.jobs.map((job) => [job.name, `latency ${ms(job.latency_ms)}, worst response ${ms(job.worst_response_ms)}, worst case `
    + `${job.worst_case_ms === null ? "without bound" : ms(job.worst_case_ms)}; missed ${count(job.missed)} of ${count(job.released)}`]);
}

function designFacts(point) {
  const mark = (limit) => badge(limitTone(limit), limit.too_close_to_call ? "too close to call:" : limit.met ? "met:" : "broken:");
  const need = (memory) => `${memory.memory} needs ${count(memory.needed_bytes)} of its ${count(memory.size_bytes)} bytes`;
  return facts([
    ["result", [standingKey(standingOf(point)), reasonOf(point) && `: ${reasonOf(point)}`]],
    ["settings", Object.entries(point.settings).map(([name, value]) => `${name} = ${valueText(value)}`).join("\n")],
    ["search", point.search && searchText(point.search, figures.search)],
    ...timeFacts(point),
    ["limits", point.limits.length > 0 && point.limits.map((limit) => html("div", {}, mark(limit), ` ${limitText(limit)}`))],
    [term("top-1"), point.top1 !== null && percent(point.top1, 2)],
    [`${IN_ALL}costs`, costPhrases(point).join(", ")],
    [term("load"), loadTexts(point).join(", ")],
    ["memory", point.memory.map(need).join("\n")],
    ["notes", point.notes.map((note) => `[${note + 1}] ${figures.notes[note]}`).join("\n")],
  ]);
}

function designSection(points, choice) {
  const panel = html("div", { class: "design" });
  const show = (number) => refill(panel, number === null ? faint("Choose a point, in a chart or in the table.")
    : [p(bold(`Point #${points[number].number}.`), " This command gives its times:"), commandOf(points[number]), designFacts(points[number])]);
  show(null);
  choice.watch(show);
  return section("How do I run it again?", panel);
}
