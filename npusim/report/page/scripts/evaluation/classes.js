// Which classes the model gets wrong, and what it takes them for.

const WIDEST_MATRIX = 20;

function confusionMatrix(matrix) {
  const cell = (samples, row, label, predicted) => {
    const colour = label === predicted ? SKY : ORANGE, share = samples && 15 + (50 * samples) / sum(row);
    return html("td", { style: `background:color-mix(in srgb, ${colour} ${share}%, var(--well))` },
      label === predicted ? bold(count(samples)) : samples > 0 && count(samples));
  };
  return html("div", { class: "matrix", tabindex: 0, role: "group", "aria-label": "Confusion matrix" }, html("table", {},
    html("thead", {}, html("tr", {}, html("th", {}, "label \\ predicted"), matrix.map((_, n) => html("th", { scope: "col" }, String(n))))),
    html("tbody", {}, matrix.map((row, label) => sum(row) > 0 &&
      html("tr", {}, html("th", { scope: "row" }, className(label)), row.map((samples, predicted) => cell(samples, row, label, predicted)))))));
}

function classesTable(matrix) {
  const rows = matrix.map((row, label) => ({ label, samples: sum(row), right: row[label] / sum(row) })).filter((row) => row.samples);
  return table(rows.sort((a, b) => a.right - b.right), [
    { name: "label", value: (row) => className(row.label), long: true },
    { name: "samples", value: (row) => row.samples, show: count, falling: true },
    { name: "right", value: (row) => row.right, show: (share) => [percent(share), meter([[share, BLUE]])] },
  ], { noun: "label", pageRows: 12 });
}

const mistakesTable = (mistakes) => table(mistakes, [
  { name: "label", value: (m) => className(m.label) }, { name: "taken for", value: (m) => className(m.predicted) },
  { name: "samples", value: (m) => m.count, show: count, falling: true },
], { noun: "mistake", pageRows: 12 });

function classesSection({ confusion, mistakes }) {
  const [first] = mistakes, part = (title, content) => html("div", {}, heading(title), content);
  const named = (number) => bold(figures.class_names?.[number] ?? `class ${number}`);
  return (confusion || first) && section("Where does it go wrong?",
    first ? p("Its commonest mistake is to take ", named(first.label), " for ", named(first.predicted), `, in ${counted(first.count, "sample")}.`)
      : p("It gets every sample right."),
    confusion?.length <= WIDEST_MATRIX && [heading("Confusion matrix"), keys(key("right", SKY), key("wrong", ORANGE)), confusionMatrix(confusion)],
    html("div", { class: "charts" }, confusion && part("Each label, the worst first", classesTable(confusion)),
      first && part("Commonest mistakes", mistakesTable(mistakes))));
}
