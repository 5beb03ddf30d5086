// The misses and worst responses of a schedule, in a table and placed on its timeline.

const releaseKind = (release) => [release.is_miss && "miss", release.is_worst && "worst"].filter(Boolean).join(", ");
const delayTexts = (release) => (release.delays.length ? release.delays.map((delay) => delay.text) : ["none: its own work takes this long"]);
const dueMs = (release) => release.job.deadline_ms && release.release_ms + release.job.deadline_ms;
const responseOf = (release) => [release.release_ms * 1e6, release.response_ms * 1e6];

const releaseText = (release) => `released at ${ms(release.release_ms)}, ${dueMs(release) ? `due at ${ms(dueMs(release))}, ` : ""}`
  + `ended at ${ms(release.end_ms)}. Delays: ${delayTexts(release).join("; ")}`;

function releasesTable(releases, choice) {
  return table(releases, [
    { name: "job", value: (r) => r.job.name, show: jobKey, leads: true, long: true },
    { name: "response", value: releaseKind, show: (kind, r) => (r.is_miss ? badge("bad", kind) : kind) },
    { name: "released at", value: (r) => r.release_ms, show: milliseconds, term: "release" },
    { name: "due at", value: dueMs, show: milliseconds, term: "deadline" },
    { name: "ended at", value: (r) => r.end_ms, show: milliseconds },
    { name: "took", value: (r) => r.response_ms, show: milliseconds, falling: true },
    { name: "delays", value: (r) => delayTexts(r).join(), show: (_, r) => delayTexts(r).map((text) => html("div", {}, text)), long: true },
  ], { choice, noun: "response", filters: releases.length > 8 ? valueFilters("Job", releases, (r) => r.job.name) : [] });
}

// A frame runs from a release to its end, and a flag stands at the deadline of a miss.
function releaseMarks(releases, view) {
  const at = (time) => clamp(pixelOf(view, time * 1e6), -9, view.width + 9);
  const frames = releases.map((r) => box(at(r.release_ms), 1, Math.max(1, at(r.end_ms) - at(r.release_ms)), LANE_HEIGHT - 2));
  const flags = releases.filter((r) => r.is_miss).map((r) => `M${at(dueMs(r)) - 1} ${LANE_HEIGHT}V8l-4 -8h10l-4 8V${LANE_HEIGHT}z`);
  return [svg("path", { class: "response", d: frames.join("") }), svg("path", { class: "deadline", d: flags.join("") })];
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
      slice ? `${lane.name}: ${names[slice[2]]}, for ${ms(slice[1] / 1e6)} from ${ms(slice[0] / 1e6)}` : release && `${lane.name} waits`,
      release && `${capitalised(releaseKind(release))}: ${releaseText(release)}`,
    ].filter(Boolean).join("\n");
  }

  const pick = (release) => choice.set(release ? releases.indexOf(release) : null);
  return timelineView(timeline, {
    style, tip, choice,
    title: (lane) => (lane.kind === "job" ? jobKey(lane.name) : lane.name),
    overlay: (lane, view) => releaseMarks(ofLane(lane), view),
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
  if (releases[0].is_miss) choice.set(0, "the page");
  return section("Who missed, when and why?",
    faint("Times are in ms. The ", term("latency"), " is the model's alone, and a ", term("response"), " includes all waiting."),
    jobsTable(jobs),
    heading("The schedule"),
    faint("A frame runs from a ", term("release"), " to its end, and is empty while the job waits. A red flag is a missed deadline. "
      + "A job's lane is faint on the CPU and solid on the NPU. The lanes below show who held each unit."
      + (timeline.cut_ns ? " In the shaded part, only the worst responses and each job's first misses are drawn." : "")),
    view, caption,
    heading("Misses, and each job's worst response"),
    unlisted > 0 && faint(`${counted(unlisted, "later miss is", "later misses are")} not listed.`), list);
}
