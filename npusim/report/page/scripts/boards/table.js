// A row for each board: whether the model fits, and the range in which its latency should lie.

const boardName = (board) => `${board.platform} with ${board.npu}`;
const needsSettings = (board) => Object.keys(board.settings).length > 0;

// Three digits, which is more than any board's evidence supports.
const boardTime = (time) => time.toFixed(clamp(2 - Math.floor(Math.log10(time || 100)), 0, 3));
const boardRange = ([low, high]) => `${boardTime(low)} to ${boardTime(high)} ms`;

function fitBadge(board) {
  if (board.fits === null) return badge("warn", "not known");
  if (!board.fits) return badge("bad", "no");
  return needsSettings(board) ? badge("warn", "if set") : badge("good", "yes");
}

function timeBadge({ in_time, too_close_to_call }) {
  if (too_close_to_call) return [badge("warn", in_time ? "yes?" : "no?"), small(term("too close to call"))];
  return in_time ? badge("good", "yes") : badge("bad", "no");
}

// The bar is solid up to the low end of the range, and faint from there to the high end.
function rangeBar(board, longest) {
  const [low, high] = board.latency_range_ms.map((time) => time / longest), limit = figures.threshold_ms;
  return html("span", { class: "range" }, meter([[low, BLUE], [high - low, faded(BLUE)]], limit === null ? {} : { limit: limit / longest }));
}

function boardsTable(boards, choice) {
  const longest = largest([figures.threshold_ms ?? 0, ...boards.flatMap((board) => board.latency_range_ms ?? [])]);
  const evidence = (board) => board.confidence?.evidence;
  return table(boards, [
    { name: "board", value: (b) => b.platform, leads: true },
    { name: "NPU", value: (b) => b.npu },
    { name: "fits", value: (b) => String(b.fits ? Number(needsSettings(b)) : 2), show: (_, b) => fitBadge(b) },
    { name: "in time", value: (b) => (b.in_time === null ? null : String(Number(!b.in_time))), show: (_, b) => timeBadge(b) },
    { name: "latency (ms)", term: "latency", value: (b) => b.latency_ms, show: boardTime },
    { name: "on a board", value: (b) => b.latency_range_ms?.[1], show: (_, b) => [boardRange(b.latency_range_ms), rangeBar(b, longest)] },
    { name: "evidence", value: evidence, show: (each) => html("span", explained(EVIDENCE[each][1]), each) },
    { name: "why not", value: (b) => b.reason ?? b.reason_for_settings, show: (reason) => small(reason), long: true },
  ], {
    choice, noun: "board", spare: ["evidence", "on a board"],
    filters: [menuFilter("Show", [["those that fit", (b) => b.fits], ["those that pass", (b) => b.passed], ["real boards", (b) => !b.reference_system]])],
  });
}
