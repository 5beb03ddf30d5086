// All about one board: how to choose it in another command, its memories, its caveats and its fixes.

function boardFacts(board) {
  const use = (each) => html("div", {}, term(each.area), `: ${size(each.needed_bytes)} of the ${size(each.size_bytes)} of ${each.memory}`);
  return [
    p(bold(`${boardName(board)}.`), " Add these to your other options, in npusim run or npusim check:"), command(board.options),
    facts([
      ["fits", [fitBadge(board), board.fits === null && ` ${board.reason}`]],
      ["without its --set", board.reason_for_settings],
      [term("latency"), board.latency_range_ms && `${boardTime(board.latency_ms)} ms; on a board, ${boardRange(board.latency_range_ms)}`],
      ["how sure", board.confidence && [sureness(board.confidence.evidence), bullets(board.confidence.caveats)]],
      ["memory", board.memory.length > 0 && board.memory.map(use)],
      ["fails", !board.passed && reasons(failuresOf(board.findings))],
      ["notes", bullets(board.notes)],
    ]),
  ];
}

function boardSection(boards, choice) {
  const panel = html("div", { class: "board" });
  choice.watch((number) => refill(panel, number === null ? faint("Choose a board in the table.") : boardFacts(boards[number])));
  return section("How do I run it there?", panel);
}
