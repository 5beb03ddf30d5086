// What to change, what has changed since a baseline, and how far to trust the times.

const isUntried = (change) => change.gain_percent === null && !change.note;

function adviceSection({ measure, changes }) {
  const how = (c) => [c.change, c.note && small(c.note), c.needs_training && !c.note && small("the model must be trained again"),
    c.options.length > 0 && command(c.options.join(" "))];
  return changes.length > 0 && section("What should I change?",
    faint(`Each gain is in the ${measure}, and comes from simulating that one change.`,
      changes.some(isUntried) && [" Run again with ", option("--advise"), " to simulate those that have none."]),
    table(changes, [
      { name: "change", value: (c) => c.change, show: (_, c) => how(c), long: true },
      { name: "kind", value: (c) => c.of },
      { name: "ms", value: (c) => c.time_ms, show: milliseconds },
      { name: "gain", value: (c) => c.gain_percent, show: (gain) => [`${fixed(gain, 1)}%`, meter([[gain / 100, "var(--good)"]])], falling: true },
    ], { noun: "change" }));
}

function baselineSection({ settings, layers }) {
  const text = (value) => (value === null || typeof value === "string" ? value : JSON.stringify(value));
  const time = (name, value) => ({ name, value, show: (each) => fixed(each, 4), falling: true });
  return section("What changed since the baseline?",
    settings.length + layers.length === 0 && p("No setting and no layer changed."),
    settings.length > 0 && table(settings, [
      { name: "setting", value: (s) => s.key, long: true },
      { name: "before", value: (s) => text(s.before) }, { name: "after", value: (s) => text(s.after) },
    ]),
    layers.length > 0 && [heading("Layers"), table(layers, [
      figures.inferences.length > 1 && { name: "job", value: (l) => l.job },
      { name: "layer", value: (l) => l.name, show: (name) => shortened(name), long: true },
      { name: "operator", value: (l) => l.operator }, { name: "change", value: (l) => l.change },
      time("before, ms", (l) => l.before_ms), time("after, ms", (l) => l.after_ms),
      time("difference", (l) => (l.after_ms ?? 0) - (l.before_ms ?? 0)),
      { name: "now bound by", value: (l) => (l.after_bound === l.before_bound ? null : l.after_bound), term: "bound by" },
    ], { noun: "layer" })]);
}

function surenessSection(confidence) {
  const { typical_error_percent: typical, worst_error_percent: worst, against, caveats } = confidence;
  const whole = section("How sure is this?", sureness(confidence.evidence),
    p(typical === null ? "No error can be given." : `The error is ${typical}% typically and ${worst}% at worst, against ${against}.`),
    bullets(caveats.map((caveat) => stopped(caveat))));
  whole.classList.add("sureness");
  return whole;
}
