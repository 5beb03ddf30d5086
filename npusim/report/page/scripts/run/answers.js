// The cards under the verdict: how fast it is, how sure that is, whether it fits and what to change.

const lookAnyway = () => figures.memories.some((memory) => memory.is_enforced && !memory.fits) && !figures.inferences[0].core
  && [p("To see the times, and what fills the memory, run it as if it fitted:"), command("--set platform.enforce_sizes=false")];

function speedCard({ latency_ms, latency_range_ms, energy_uj }, confidence) {
  if (latency_ms === null) return card("How fast is it?", big("No latency", "bad"), p("The firmware failed before it ended."), lookAnyway());
  return card("How fast is it?", big([ms(latency_ms), " ", small(term("latency"))]),
    latency_range_ms && p("On a board, expect ", bold(rangeText(latency_range_ms)), "."),
    sureness(confidence.evidence),
    confidence.caveats.length > 0 && p(link(`${counted(confidence.caveats.length, "reason")} to expect more error`,
      () => document.querySelector(".sureness").scrollIntoView())),
    energy_uj !== null && p(bold(`${milliseconds(energy_uj)} \u00b5J`), " for each inference, from your powers."));
}

// Jobs that could not be scheduled, since one of them failed.
const unscheduledCard = (inferences) => card("Each job, alone", inferences.map((inference) =>
  pair(jobKey(inference.name), inference.failure ? badge("bad", "failed") : ms(inference.latency_ms))),
  inferences.some((inference) => inference.failure) && [p("There is no schedule while a job fails."), lookAnyway()]);

function memoryMeter(memory) {
  const need = needOf(memory), whole = Math.max(need, memory.size_bytes), users = Object.entries(memory.users);
  const colour = memory.fits ? (memory.is_enforced ? "var(--good)" : "var(--faint)") : "var(--bad)";
  return html("div", { class: "memory" },
    pair(html("span", {}, bold(memory.name), users.length === 1 && small(` ${users[0][0]}`)), `${size(need)} of ${size(memory.size_bytes)}`),
    meter([[need / whole, colour]], memory.fits ? {} : { limit: memory.size_bytes / whole }),
    !memory.fits && p(badge("bad", `${size(need - memory.size_bytes)} too much`)),
    users.length > 1 && p(users.map(([user, bytes]) => small(html("span", {}, user), size(bytes)))));
}

const fitCard = (memories) => card("Does it fit?", memories.map(memoryMeter),
  !memories.every((memory) => memory.is_enforced) && p(badge("warn", "Not checked."), " These sizes may not be your board's."));

function withoutAGain(changes) {
  const untried = changes.find(isUntried), named = changes.find((change) => change.of === "model" && change.gain_percent === null);
  if (untried) return ["Try ", bold(untried.change), ". Run again with ", option("--advise"), " to simulate it."];
  if (named) return [bold(capitalised(named.change)), `: ${stopped(named.note)}`];
  return changes.length ? "No change that was simulated gains 1%." : "npusim has no change to suggest.";
}

function changeCard(advice) {
  if (!advice) return null;
  const best = advice.changes.find((change) => change.is_worthwhile);
  return card("What should I change?", best ? [
    big([`${fixed(best.gain_percent, 0)}% `, small("less time")]),
    p("With ", bold(best.change), `, the ${advice.measure} falls to ${ms(best.time_ms)}.`, best.needs_training && " The model must be trained again."),
    best.options.length > 0 && command(best.options.join(" ")),
  ] : p(withoutAGain(advice.changes)));
}

function runCards() {
  const { jobs, inferences, confidence } = figures;
  return cards(inferences.length === 1 ? speedCard(inferences[0], confidence) : !jobs.length && unscheduledCard(inferences),
    jobs.length > 0 && [deadlinesCard(jobs), loadCard(figures.load, figures.mean_power_mw)],
    fitCard(figures.memories), changeCard(figures.advice));
}
