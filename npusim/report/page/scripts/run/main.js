// The page of a run.

publish(
  {
    kicker: "run", title: `${figures.title} on ${listed(figures.boards)}`, subtitles: figures.platforms,
    answers: [runVerdict(), runCards()],
  },
  figures.jobs.length > 0 && scheduleSection(figures.jobs, figures.schedule),
  figures.baseline && baselineSection(figures.baseline),
  figures.inferences.length > 1 ? jobPicker(figures.inferences) : html("div", { class: "stack" }, inferenceSections(figures.inferences[0])),
  figures.advice && adviceSection(figures.advice),
  figures.inferences.some((inference) => !inference.failure) && surenessSection(figures.confidence),
  findingsSection(figures.findings, terminalSummary(figures.summary),
    figures.uart && folded("What the firmware printed on its UART", html("pre", { tabindex: 0 }, figures.uart))));
