// The axes of a chart. An axis is {label, low, high, ticks, share}.

function ticksBetween(low, high, most) {
  const rough = (high - low) / most, decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

function linearAxis(label, values) {
  const high = 1.06 * Math.max(0, largest(values)) || 1;
  return { label, low: 0, high, ticks: (most) => ticksBetween(0, high, most), share: (value) => value / high };
}

function logAxis(label, values) {
  const [low, high] = [smallest(values) / 1.4, largest(values) * 1.4];
  const decades = Math.log10(high / low), first = Math.floor(Math.log10(low));
  const ticks = (most) => Array.from({ length: Math.ceil(decades) + 1 }, (_, n) => 10 ** (first + n))
    .flatMap((decade) => (3 * decades <= most + 1 ? [1, 2, 5] : [1]).map((factor) => factor * decade))
    .filter((tick) => low <= tick && tick <= high);
  return { label, low, high, ticks, share: (value) => Math.log10(value / low) / decades };
}

// Logarithmic, if the values are too far apart to be read otherwise.
const axisFor = (label, values) =>
  (smallest(values) > 0 && largest(values) > 30 * smallest(values) ? logAxis : linearAxis)(label, values);

// The grid and labels of a plot, and the functions that place values in it.
function plotArea(x, y, width, height) {
  const [left, right, top, bottom] = [52, width - 14, 26, height - 38];
  const across = (value) => Math.round(10 * (left + x.share(value) * (right - left))) / 10;
  const up = (value) => Math.round(10 * (bottom - y.share(value) * (bottom - top))) / 10;
  const label = (at, down, anchor, words) => svg("text", { x: at, y: down, "text-anchor": anchor }, words);
  const [xTicks, yTicks] = [x.ticks((right - left) / 55), y.ticks((bottom - top) / 32)];
  const lines = [...xTicks.map((t) => `M${across(t)} ${top}V${bottom}`), ...yTicks.map((t) => `M${left} ${up(t)}H${right}`)];
  const grid = [
    svg("path", { class: "grid", d: `${lines.join("")}M${left} ${top}V${bottom}H${right}` }),
    xTicks.map((t) => label(across(t), bottom + 16, "middle", brief(t))),
    yTicks.map((t) => label(left - 6, up(t) + 4, "end", brief(t))),
    label((left + right) / 2, height - 4, "middle", x.label), label(0, 13, "start", y.label),
  ];
  return { across, up, grid, top, bottom, left, right };
}
