// Names and sentences.

let collator;

// Numbers go by their value, also inside a name, so that block.2 comes before block.10.
function naturalOrder(a, b) {
  if (typeof a === "number" && typeof b === "number") return (a > b) - (a < b);
  collator ??= new Intl.Collator("en", { numeric: true });
  return collator.compare(String(a), String(b));
}

// Converters join the names of fused operators with ";", and put what differs last.
function shortened(name, room = 64) {
  const [first] = name.split(";");
  return first.length <= room ? first : `\u2026${first.slice(1 - room)}`;
}

const listed = (items) => [items.slice(0, -1).join(", "), items.at(-1)].filter(Boolean).join(" and ");
const stopped = (text) => (/[.?]$/.test(text) ? text : `${text}.`);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
