// Does it work and fit? The first thing on the page.

const needOf = (memory) => sum(Object.values(memory.users));

function headline({ findings, memories, jobs, inferences }) {
  const failed = failuresOf(findings), broken = inferences.filter((inference) => inference.failure);
  const late = jobs.filter((job) => job.missed), doubtful = jobs.filter((job) => !job.meets_deadline);
  const names = (all) => (all.length > 3 ? counted(all.length, "job") : listed(all.map((each) => each.name)));
  const isFull = !memories.every((memory) => memory.fits) || !figures.memory.every((use) => use.fits);
  const works = jobs.some((job) => job.deadline_ms) ? "Every job meets its deadline" : "It runs";
  if (failed.length && isFull && memories.some((memory) => memory.is_enforced)) return ["bad", "It does not fit"];
  if (broken.length) return ["bad", inferences.length > 1 ? `The firmware of ${names(broken)} fails` : "The firmware fails"];
  if (late.length) return ["bad", `${names(late)} ${late.length > 1 ? "miss" : "misses"} deadlines`];
  if (doubtful.length) return ["bad", `No deadline was missed here, but ${names(doubtful)} can miss one`];
  if (failed.length) return ["bad", `It fails ${counted(failed.length, "check")}`];
  if (isFull) return ["warn", `${works} here, but would not fit this platform's memories`];
  if (findings.some((finding) => finding.too_close_to_call)) return ["warn", "It passes, but a limit is too close to call"];
  if (!memories.every((memory) => memory.is_enforced)) return ["warn", `${works}, but nothing checked that it fits your board`];
  return ["good", works === "It runs" ? "It runs and fits" : `${works}, and all of them fit`];
}

function runVerdict() {
  const { findings, jobs, memories, inferences } = figures;
  // Where sizes are enforced, a failed check says this.
  const overflows = memories.filter((memory) => !memory.fits && !memory.is_enforced).map((memory) =>
    p(bold(memory.name), ` needs ${size(needOf(memory))} and has ${size(memory.size_bytes)}.`));
  const compared = findings.some((finding) => finding.kind === "expected"), hasOutputs = inferences.some((each) => each.values.length);
  return verdict(...headline(figures), overflows, jobs.filter((job) => job.missed).map(missText),
    reasons([...failuresOf(findings), ...doubtsOf(findings)]),
    !compared && !failuresOf(findings).length && faint(hasOutputs
      ? ["No output was compared with a known one. ", option("--expected"), " does that."] : "It was only timed, so no output was computed."));
}
