// The samples one by one, and those whose class changed since a baseline.

const classColumn = (name, value) => ({ name, value: (row) => ((value(row) ?? null) === null ? null : className(value(row))) });
const outcomeBadge = (text) => badge(text.endsWith("right") ? "good" : "bad", text);

function samplesSection({ samples, count: all }) {
  const outcome = (s) => (s.label === null || !s.top_classes.length ? "" : s.top_classes[0] === s.label ? "right" : "wrong");
  const hasLabels = samples.some((sample) => sample.label !== null);
  return section("What did each sample give?",
    faint(samples.some((sample) => outcome(sample) === "wrong") && "The wrong ones come first. ",
      samples.length < all && `${count(samples.length)} of the ${count(all)} samples are here; --csv and --json have them all.`),
    table(samples, [
      { name: "sample", value: (s) => s.name, long: true },
      { name: "result", value: outcome, show: outcomeBadge },
      classColumn("label", (s) => s.label), classColumn("predicted", (s) => s.top_classes[0]),
      classColumn("the reference's", (s) => s.reference?.top_classes[0]),
      { name: "top classes", value: (s) => s.top_classes.join(", ") },
      { name: "score", value: (s) => s.score, falling: true },
      { name: "steps", value: (s) => s.steps, show: count },
      { name: "CRC", value: (s) => s.crc32.join(" ") },
    ], {
      noun: "sample", spare: ["CRC", "top classes", "steps"],
      filters: [searchFilter("Find", (s) => `${s.name} ${s.crc32.join(" ")}`),
        ...(hasLabels ? [...valueFilters("Result", samples, outcome), ...valueFilters("Label", samples, (s) => className(s.label))] : [])],
    }));
}

const changedSection = ({ changed, all_changed }) => changed.length > 0 && section("Which samples changed their class?",
  changed.length < all_changed && faint(`These are the first ${count(changed.length)} of ${count(all_changed)}.`),
  table(changed, [
    { name: "sample", value: (c) => c.name, long: true },
    { name: "result", value: (c) => (c.label === c.before ? "now wrong" : c.label === c.after ? "now right" : "still wrong"), show: outcomeBadge },
    classColumn("label", (c) => c.label), classColumn("before", (c) => c.before), classColumn("after", (c) => c.after),
  ], { noun: "sample" }));
