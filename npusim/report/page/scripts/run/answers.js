// The cards under the verdict: how fast it is, how sure that is, whether it fits and what to change.

function speedCard({ latency_ms, latency_range_ms, energy_uj }, confidence) {
  if (latency_ms === null) return card("How fast is it?", big("No latency", "bad"), p("The firmware failed before it ended."));
  return card(["How fast is it? The ", term("latency")], big(ms(latency_ms)),
    latency_range_ms && p("On a board, expect ", bold(rangeText(latency_range_ms)), "."),
    sureness(confidence.evidence),
    confidence.caveats.length > 0 && p(link(`${counted(confidence.caveats.length, "reason")} to expect more error`,
      () => document.querySelector(".sureness").scrollIntoView())),
    energy_uj !== null && p(bold(`${milliseconds(energy_uj)} \u00b5J`), " for each inference, from your powers."));
}

// Jobs that could not be scheduled, since one of them failed.
const unscheduledCard = (inferences) => card("Each job, alone", inferences.map((inference) =>
  pair(jobKey(inference.name), inference.failure ? badge("bad", "failed") : ms(inference.latency_ms))),
  inferences.some((inference) => inference.failure) && p(small("There is no schedule while a job fails.")));

function memoryMeter(memory) {
  const need = needOf(memory), whole = Math.max(need, memory.size_bytes);
  const colour = memory.fits ? (memory.is_enforced ? "var(--good)" : "var(--faint)") : "var(--bad)";
  return html("div", { class: "memory" },
    pair(bold(memory.name), [!memory.fits && [badge("bad", "too full:"), " "], `${size(need)} of ${size(memory.size_bytes)}`]),
    meter([[need / whole, colour]], memory.fits ? {} : { limit: memory.size_bytes / whole }));
}

const fitCard = (memories) => card("Does it fit?", memories.map(memoryMeter),
  !memories.every((memory) => memory.is_enforced) && small("These sizes are the platform's, and no check holds the model to them."));

function changeCard(advice) {
  if (!advice) return null;
  const best = advice.changes.find((change) => change.is_worthwhile), untried = advice.changes.find((c) => c.gain_percent === null && !c.note);
  const fallback = untried ? `Try ${untried.change}. Run again with --advise to simulate it.` : "No change that was simulated gains 1%.";
  return card("What should I change?", best ? [
    big(`\u2212${fixed(best.gain_percent, 0)}%`),
    p("With ", bold(best.change), `, the ${advice.measure} falls to ${ms(best.time_ms)}.`, best.needs_training && " The model must be trained again."),
    best.options.length > 0 && command(best.options.join(" ")),
  ] : p(fallback));
}

function runCards() {
  const { jobs, inferences, confidence } = figures;
  const speed = inferences.length > 1 ? unscheduledCard(inferences) : speedCard(inferences[0], confidence);
  return cards(jobs.length ? [deadlinesCard(jobs), loadCard(figures.load, figures.mean_power_mw)] : speed,
    fitCard(figures.memories), changeCard(figures.advice));
}
