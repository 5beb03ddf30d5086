// The jobs of a schedule: whether each keeps its deadline, and who delays it.

const JOB_COLOURS = [BLUE, ORANGE, GREEN, PINK, SKY, YELLOW, RED];

// Masters, such as a camera, take the colours after the jobs'.
function jobColour(name) {
  const names = distinct([...figures.inferences, ...(figures.schedule.lanes ?? []).filter((lane) => lane.kind === "job")].map((each) => each.name));
  return nthColour(JOB_COLOURS, Math.max(0, names.indexOf(name)));
}

const jobKey = (name) => key(name, jobColour(name));

function jobStanding(job) {
  if (job.missed) return badge("bad", `missed ${count(job.missed)}`);
  if (!job.meets_deadline) return badge("bad", "can miss");
  if (job.deadline_ms === null) return "no deadline";
  const isClose = figures.findings.some((f) => f.too_close_to_call && f.kind === "deadline" && [`${job.name}: deadline`, "deadline"].includes(f.name));
  return isClose ? badge("warn", "too close to call") : badge("good", "in time");
}

// Who had what the job waited for, over the releases that are explained.
function culprits(job) {
  const delays = job.releases.flatMap((release) => release.delays);
  const others = (delay) => delay.held_by.filter((name) => name !== job.name);
  return totals(delays.flatMap((delay) => others(delay).map((name) => [name, delay.time_ms]))).map(([name]) => name);
}

function missText(job) {
  const first = smallest(job.releases.map((release) => release.release_ms)), blamed = culprits(job).slice(0, 3);
  const [worst] = job.releases, ownMs = worst.response_ms - sum(worst.delays.map((delay) => delay.time_ms));
  const cause = [
    ownMs > job.deadline_ms && `Its own work takes ${ms(ownMs)}, which is already too long. `,
    blamed.length > 0 ? ["It was delayed by ", bold(listed(blamed)), "."] : "No other job delayed it.",
  ];
  return p(bold(job.name), ` missed ${count(job.missed)} of ${counted(job.released, "deadline")}, first in its release at ${ms(first)}. `,
    `Its worst response is ${ms(job.worst_response_ms)}, against a deadline of ${setting(job.deadline_ms)} ms. `, cause);
}

// The response of this schedule, then the rest of the worst case, against a line for the deadline.
function deadlineMeter(job) {
  const worst = job.worst_case_ms ?? job.worst_response_ms, whole = Math.max(worst, job.deadline_ms);
  const tone = job.meets_deadline ? "var(--good)" : "var(--bad)", more = (worst - job.worst_response_ms) / whole;
  return meter([[job.worst_response_ms / whole, tone], [more, faded(tone)]], { limit: job.deadline_ms / whole });
}

const worstCaseText = (job) => (job.worst_case_ms === null ? "no bound" : milliseconds(job.worst_case_ms));

function jobsTable(jobs) {
  const time = (name, field, term) => ({ name, value: (job) => job[field], show: milliseconds, term, falling: true });
  const alone = (job) => figures.inferences[jobs.indexOf(job)];
  return table(jobs, [
    { name: "job", value: (j) => j.name, show: jobKey, long: true },
    { name: "result", value: (j) => `${Number(j.meets_deadline)}`, show: (_, j) => jobStanding(j) },
    { name: "core", value: (j) => alone(j).core },
    { name: "priority", value: (j) => j.priority, falling: true },
    { name: "period", value: (j) => j.period_ms ?? (j.after && `after ${shortened(j.after, 20)}`) },
    { name: "deadline", value: (j) => j.deadline_ms },
    { name: "released", value: (j) => j.released, show: count, term: "release" },
    { name: "latency", value: (j) => alone(j).latency_ms, show: milliseconds, falling: true },
    time("median", "median_response_ms", "response"), time("99%", "p99_response_ms", "response"), time("worst", "worst_response_ms", "response"),
    { name: "worst case", value: (j) => j.worst_case_ms ?? Infinity, show: (_, j) => worstCaseText(j), falling: true },
  ], { noun: "job", spare: ["priority", "period", "released", "core", "99%", "median", "latency", "worst"] });
}

const deadlinesCard = (jobs) => jobs.some((job) => job.deadline_ms) && card("Is each job in time?",
  jobs.filter((job) => job.deadline_ms).map((job) =>
    [pair(jobKey(job.name), worstCaseText(job) + (job.worst_case_ms === null ? "" : ` of ${setting(job.deadline_ms)} ms`)), deadlineMeter(job)]),
  small("A bar is a job's ", term("worst case"), ", and the line is its ", term("deadline"), ". The solid part is its worst response here."));

const loadCard = (load, power) => card(["How high is the ", term("load"), "?"],
  html("div", { class: "load" }, Object.entries(load).map(([part, share]) =>
    [html("span", {}, part), meter([[share, share >= 0.995 ? "var(--bad)" : BLUE]]), html("span", {}, percent(share, 1))])),
  power !== null && p(`The mean power is ${milliseconds(power)} mW, from your powers.`));
