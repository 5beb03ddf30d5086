// The page of one model on every board.

function boardsVerdict({ name, checks, findings }, best) {
  const tone = failuresOf(findings).length ? "bad" : !best || best.too_close_to_call || needsSettings(best) ? "warn" : "good";
  return verdict(tone, `${name} ${checks[0].detail}`, reasons(failuresOf(checks.slice(1))),
    best && [p("The fastest board that it fits is ", bold(boardName(best)), needsSettings(best) ? ", with these settings:" : ":"), command(best.options)],
    reasons(doubtsOf(findings)));
}

function boardsCards(boards, best) {
  const real = boards.filter((board) => !board.reference_system), judged = real.filter((board) => board.in_time !== null);
  const share = (has) => big(`${count(real.filter(has).length)} of ${count(real.length)}`), close = judged.filter((board) => board.too_close_to_call);
  return cards(
    best && card("How fast is the fastest?", big(`${boardTime(best.latency_ms)} ms`),
      p("On a board, expect ", bold(boardRange(best.latency_range_ms)), "."), sureness(best.confidence.evidence)),
    card("How many does it fit?", share((board) => board.fits), p("This counts the boards that can be bought, and not Arm's reference systems.")),
    judged.length > 0 && card("How many are in time?", share((board) => board.in_time),
      figures.threshold_ms !== null && p(`The threshold is ${setting(figures.threshold_ms)} ms.`),
      close.length > 0 && p(`For ${count(close.length)} it is `, term("too close to call"), ".")));
}

const { boards } = figures, best = boards.find((board) => board.fits && !board.reference_system), choice = new Choice();
const views = { Table: boardsTable(boards, choice), Details: boardSection(boards, choice) };
choice.set(Math.max(0, boards.indexOf(best)));

publish(
  {
    kicker: "boards", title: `Which board for ${figures.name}?`, subtitles: ["Every preset, with each NPU that it comes with"],
    answers: [boardsVerdict(figures, best), boardsCards(boards, best)],
  },
  section("Every board, the fastest first",
    faint("Arm's reference systems come after the boards that can be bought. The faint end of a bar is the range in which a real board should lie.",
      figures.threshold_ms !== null && " The line is the threshold."), views.Table),
  views.Details, findingsSection(figures.findings), chosenBar(choice, (number) => bold(boardName(boards[number])), views));
