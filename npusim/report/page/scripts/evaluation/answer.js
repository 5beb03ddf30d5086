// How accurate the model is, and what that is held against.

const className = (number) => (figures.class_names ? `${number} ${figures.class_names[number] ?? ""}` : String(number));

function evaluationVerdict({ findings, top1, auc, count: samples }) {
  const failed = failuresOf(findings), demands = findings.filter((each) => each.severity === "pass" && ["accuracy", "baseline"].includes(each.kind));
  const doubts = findings.filter((each) => each.severity === "unchecked" && ["accuracy", "labels"].includes(each.kind));
  const finding = top1 !== null ? `It is right on ${percent(top1, 1)} of the samples` : auc !== null ? `The AUC is ${fixed(auc, 4)}`
    : `${counted(samples, "sample")} ran, with no accuracy to give`;
  if (failed.length) return verdict("bad", `${finding}, and ${counted(failed.length, "check fails", "checks fail")}`, reasons([...failed, ...doubts]));
  if (demands.length) return verdict("good", `${finding}, which passes`, reasons([...demands, ...doubts]));
  return verdict("", finding, reasons(doubts),
    faint(top1 === null && auc === null ? ["To get one, give ", option("--labels"), "."]
      : ["No limit was set. ", option(top1 === null ? "--min-auc" : "--min-top1"), " or ", option("--baseline"), " makes this a check."]));
}

// Wilson's interval, in which the share for all such samples lies 19 times in 20.
function interval(share, samples) {
  const z = 1.96, spread = z * Math.sqrt((share * (1 - share)) / samples + (z / samples) ** 2 / 4);
  return [-1, 1].map((side) => clamp((share + z ** 2 / samples / 2 + side * spread) / (1 + z ** 2 / samples), 0, 1));
}

function referenceCard({ name, top1, auc, top1_cost, auc_cost, agreement, rmse }) {
  const change = (cost, text) => big(`${cost > 0 ? "\u2212" : "+"}${text(Math.abs(cost))}`);
  return card("How does it compare with the reference?",
    top1_cost !== null ? change(top1_cost, (cost) => `${fixed(100 * cost, 2)} points`) : auc_cost !== null && change(auc_cost, (cost) => `${fixed(cost, 4)} AUC`),
    facts([
      ["reference", name], ["its top-1", top1 !== null && percent(top1, 2)], ["its AUC", auc !== null && fixed(auc, 4)],
      ["same class", agreement !== null && percent(agreement, 2)], ["RMSE", rmse !== null && `${brief(rmse)}, in real units`],
    ]));
}

function evaluationCards({ top1, top5, auc, count: samples, confusion, reference, baseline }) {
  const [low, high] = interval(top1, samples).map((share) => percent(share, 1));
  return cards(
    top1 !== null && card("How often is it right?", big([percent(top1, 2), " ", small(term("top-1"))]), meter([[top1, BLUE]]),
      p(`${count(Math.round(top1 * samples))} of ${counted(samples, "sample")}.`, !(confusion?.length <= 5) && ` The top-5 is ${percent(top5, 2)}.`)),
    top1 !== null && card("How sure is that?", big(`${low} to ${high}`),
      p("With this many samples, the top-1 on all such data lies here, with 95% confidence. That assumes that they were drawn at random.")),
    auc !== null && card("Does it tell two classes apart?", big([fixed(auc, 4), " ", small(term("AUC"))]), meter([[auc, BLUE]])),
    reference && referenceCard(reference),
    baseline && card("What changed since the baseline?", big([counted(baseline.all_changed, "sample"), " ", small("changed class")]),
      p(`The outputs of ${count(baseline.outputs_changed)} of ${counted(samples, "sample")} changed.`,
        baseline.top1 !== null && ` The top-1 was ${percent(baseline.top1, 2)}.`)));
}
