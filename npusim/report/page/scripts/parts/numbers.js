// Figures as text, rounded as the terminal rounds them.

// Python takes an exact tie to the even digit, where toFixed takes it upwards.
function fixed(value, decimals) {
  const halves = Math.abs(value) * 2 ** (decimals + 1), scaled = Math.abs(value) * 10 ** decimals;
  const goesDown = halves % 2 === 1 && Math.floor(scaled) % 2 === 0;
  const [whole, part] = (goesDown ? Math.floor(scaled) / 10 ** decimals : Math.abs(value)).toFixed(decimals).split(".");
  return (value < 0 ? "-" : "") + whole.replace(/\B(?=(\d{3})+$)/g, ",") + (part ? `.${part}` : "");
}

const count = (value) => fixed(value, 0);
const counted = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
const percent = (share, decimals = 0) => `${fixed(100 * share, decimals)}%`;
const milliseconds = (time) => fixed(time, Math.abs(time) >= 0.1 || !time ? 3 : 4);
const ms = (time) => `${milliseconds(time)} ms`;
const setting = (value) => String(Number(value.toPrecision(6)));  // what a user gave, such as a deadline
const brief = (value) => (Math.abs(value) >= 1000 ? count(value) : String(Number(value.toPrecision(4))));

function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 10 * 2 ** 20 ? `${fixed(bytes / 1024, 1)} KiB` : `${fixed(bytes / 2 ** 20, 1)} MiB`;
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const distinct = (values) => [...new Set(values)];

// Add up [name, amount] pairs by name, with the largest total first.
function totals(pairs) {
  const sums = new Map();
  for (const [name, amount] of pairs) sums.set(name, (sums.get(name) ?? 0) + amount);
  return [...sums].sort((a, b) => b[1] - a[1]);
}
