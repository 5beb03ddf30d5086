// Checks and notes, with their fixes.

const SEVERITIES = { fail: ["bad", "fail"], unchecked: ["warn", "not checked"], note: [], pass: ["good", "pass"] };

const failuresOf = (findings) => findings.filter((finding) => !finding.passed);

// The JSON's detail ends with the fix and its commands. Here the commands stand apart, to be copied.
function findingText({ detail, commands }) {
  const tail = ` ${commands.join(" ")}`, hasTail = commands.length > 0 && detail.endsWith(tail);
  return [hasTail ? detail.slice(0, -tail.length) : stopped(detail), hasTail && command(commands.join("\n"))];
}

// What passed, but was not checked or could go the other way on a board.
const doubtsOf = (findings) => findings.filter((finding) => finding.passed && (finding.too_close_to_call || finding.severity === "unchecked"));

const reasons = (findings) => findings.map((finding) => html("div", {},
  finding.severity === "unchecked" ? badge("warn", "Not checked:") : bold(`${finding.name}:`), " ", findingText(finding)));

function severityBadge(finding) {
  const [tone, text] = SEVERITIES[finding.severity];
  return [tone ? badge(tone, text) : "note", finding.too_close_to_call && small(term("too close to call"))];
}

function findingsSection(findings, ...more) {
  const rank = (finding) => Object.keys(SEVERITIES).indexOf(finding.severity);
  return section("Checks and notes", findings.length > 0 && table(findings.toSorted((a, b) => rank(a) - rank(b)), [
    { name: "result", value: (f) => String(rank(f)), show: (_, f) => severityBadge(f) },
    { name: "about", value: (f) => f.name },
    { name: "detail", value: (f) => f.detail, show: (_, f) => findingText(f), long: true },
  ], { noun: "finding" }), more);
}

const terminalSummary = (lines) => folded("The terminal's summary", facts(lines));
