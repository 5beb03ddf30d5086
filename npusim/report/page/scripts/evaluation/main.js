// The page of an evaluation.

publish(
  {
    kicker: "eval", title: `${figures.name} on ${counted(figures.count, "sample")}`,
    subtitles: [[`Run on ${figures.npu === "none" ? "the CPU" : figures.npu}`, figures.labels && `; labels: ${figures.labels}`]],
    answers: [evaluationVerdict(figures), evaluationCards(figures)],
  },
  classesSection(figures), figures.baseline && changedSection(figures.baseline), samplesSection(figures),
  section("What was run?", facts(figures.summary)), figures.findings.length > 0 && findingsSection(figures.findings));
