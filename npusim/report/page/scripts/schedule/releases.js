// The misses and worst responses of a schedule, in a table and placed on its timeline.

const MOST_WITH_WAITS = 40;  // in an overloaded schedule, thousands of responses overlap

const releaseKind = (release) => [release.is_miss && "miss", release.is_worst && "worst"].filter(Boolean).join(", ");
const delayTexts = (release) => (release.delays.length ? release.delays.map((delay) => delay.text) : ["none: its own work takes this long"]);
const dueMs = (release) => release.job.deadline_ms && release.release_ms + release.job.deadline_ms;
const responseOf = (release) => [release.release_ms * 1e6, release.response_ms * 1e6];

const releaseText = (release) => `released at ${ms(release.release_ms)}, ${dueMs(release) ? `due at ${ms(dueMs(release))}, ` : ""}`
  + `and ended at ${ms(release.end_ms)}. ${release.delays.length ? `Delays: ${delayTexts(release).join("; ")}` : "Nothing delayed it"}`;

function releasesTable(releases, choice) {
  return table(releases, [
    { name: "job", value: (r) => r.job.name, show: jobKey, leads: true, long: true },
    { name: "response", value: releaseKind, show: (kind, r) => (r.is_miss ? badge("bad", kind) : kind) },
    { name: "released at", value: (r) => r.release_ms, show: milliseconds, term: "release" },
    { name: "due at", value: dueMs, show: milliseconds, term: "deadline" },
    { name: "ended at", value: (r) => r.end_ms, show: milliseconds },
    { name: "took", value: (r) => r.response_ms, show: milliseconds, falling: true },
    { name: "delays", value: (r) => delayTexts(r).join(), show: (_, r) => delayTexts(r).map((text) => html("div", {}, text)), long: true },
  ], { choice, noun: "response", spare: ["ended at", "due at"], filters: releases.length > 8 ? valueFilters("Job", releases, (r) => r.job.name) : [] });
}

// The stretches of a response in which its job has neither a CPU nor an NPU, as [from, to].
function waitsOf(release, lane) {
  const [from, length] = responseOf(release), slices = slicesIn(lane, from, from + length);
  const starts = [from, ...slices.map(([start, each]) => start + each)], ends = [...slices.map(([start]) => start), from + length];
  const isDrawn = starts.at(-1) > from + length - 2;  // in a timeline that is cut, a gap is not a wait
  return isDrawn ? starts.map((start, n) => [start, ends[n]]).filter(([start, end]) => start < end) : [];
}

// A frame runs from a release to its end, a dashed line is a wait, and a flag stands at the deadline.
function releaseMarks(releases, lane, view) {
  const at = (time) => clamp(pixelOf(view, time), -9, view.width + 9), middle = LANE_HEIGHT / 2;
  const edges = (release) => [at(release.release_ms * 1e6), at(release.end_ms * 1e6)];
  const frames = releases.map(edges).map(([left, right]) => box(left, 1, Math.max(1, right - left), LANE_HEIGHT - 2));
  const waits = releases.filter((release) => edges(release)[1] - edges(release)[0] > 8).slice(0, MOST_WITH_WAITS).flatMap((release) => waitsOf(release, lane))
    .map((wait) => wait.map(at)).map(([left, right]) => [left, right, right - left > 60]);
  const flags = (kind, own) => svg("path", {
    class: kind, d: own.filter(dueMs).map((r) => `M${at(dueMs(r) * 1e6) - 1} ${LANE_HEIGHT}V8l-4 -8h10l-4 8V${LANE_HEIGHT}z`).join(""),
  });
  return [
    svg("path", { class: "response", d: frames.join("") }),
    svg("path", { class: "wait", d: waits.map(([left, right, isNamed]) => `M${left + 42 * isNamed} ${middle}H${right}`).join("") }),
    waits.map(([left, , isNamed]) => isNamed && svg("text", { x: Math.max(0, left) + 5, y: 17, style: "fill:var(--ink)" }, "waits")),
    flags("deadline met", releases.filter((r) => !r.is_miss)), flags("deadline", releases.filter((r) => r.is_miss)),
  ];
}

// Jobs come in the scenario's order, then masters, and then the units of each core.
function inLaneOrder(lanes) {
  const jobs = figures.jobs.map((job) => job.name), units = lanes.filter((lane) => lane.kind === "holder");
  const place = (lane) => (jobs.includes(lane.name) ? jobs.indexOf(lane.name) : jobs.length);
  return [...lanes.filter((lane) => lane.kind === "job").sort((a, b) => place(a) - place(b)), ...units.sort((a, b) => naturalOrder(a.name, b.name))];
}

function scheduleTimeline(timeline, releases, choice) {
  const { names } = timeline, colours = names.map(jobColour);
  const ofLane = (lane) => releases.filter((release) => lane.kind === "job" && release.job.name === lane.name);
  const releaseIn = (lane, from, to) => ofLane(lane).findLast((release) => overlap(responseOf(release), from, to) > 0);

  function style(lane) {
    if (lane.kind === "holder") return { colour: (slice) => colours[slice[2]], label: (slice) => names[slice[2]] };
    const own = jobColour(lane.name), isOnCpu = ([, , , , busy]) => busy === undefined;
    return { colour: (slice) => (isOnCpu(slice) ? faded(own) : own), label: (slice) => names[slice[2]] };
  }

  function tip(lane, from, to) {
    const [slice] = slicesIn(lane, from, to).sort((a, b) => overlap(b, from, to) - overlap(a, from, to)), release = releaseIn(lane, from, to);
    return [
      slice ? `${lane.name}: ${names[slice[2]]}, for ${ms(slice[1] / 1e6)} from ${ms(slice[0] / 1e6)}` : release && waitsOf(release, lane).length > 0 && `${lane.name} waits`,
      release && `${capitalised(releaseKind(release))}: ${releaseText(release)}`,
    ].filter(Boolean).join("\n");
  }

  const pick = (release) => choice.set(release ? releases.indexOf(release) : null);
  return timelineView({ ...timeline, lanes: inLaneOrder(timeline.lanes) }, {
    style, tip, choice,
    title: (lane) => (lane.kind === "job" ? jobKey(lane.name) : lane.name),
    overlay: (lane, view) => releaseMarks(ofLane(lane), lane, view),
    stretches: (number) => [responseOf(releases[number])],
    pick: (...where) => pick(releaseIn(...where)),
    step: (by) => pick(neighbour(releases, releases[choice.value], by)),
  });
}

function scheduleSection(jobs, timeline) {
  const releases = jobs.flatMap((job) => job.releases.map((release) => ({ ...release, job })))
    .sort((a, b) => b.is_miss - a.is_miss || a.release_ms - b.release_ms);
  const choice = new Choice(), view = scheduleTimeline(timeline, releases, choice), list = releasesTable(releases, choice);
  const unlisted = sum(jobs.map((job) => job.missed)) - releases.filter((release) => release.is_miss).length;
  const caption = html("p", { class: "chosen-release", role: "status" });
  choice.watch((number, by) => {
    refill(caption, number !== null && [bold(releases[number].job.name), ` was ${releaseText(releases[number])}.`]);
    if (by === list) view.scrollIntoView({ block: "nearest" });
    if (by) view.showChoice();
  });
  const first = releases.findIndex((release) => !release.job.meets_deadline);
  if (first >= 0) choice.set(first, "the page");
  return section("Who missed, when and why?",
    !jobs.some((job) => job.missed) && p("No job missed a deadline in this schedule."),
    faint("Times are in ms. The ", term("latency"), " is the model's alone, and a ", term("response"), " includes all waiting."),
    jobsTable(jobs),
    heading("The schedule"),
    faint("A job's lane is faint on the CPU and solid on the NPU. The last lanes show who held each unit. "
      + "Each miss and each worst response has a frame from its ", term("release"), " to its end, and a flag at its deadline, which is red if it is missed."
      + (timeline.cut_ns ? " In the shaded part, only the worst responses and each job's first misses are drawn." : "")),
    view, caption,
    heading("Misses, and each job's worst response"),
    unlisted > 0 && faint(`${counted(unlisted, "later miss is", "later misses are")} not listed.`), list);
}
