// Colours, their keys, and the bars that are drawn in them.

// Okabe and Ito's colours for colour-blind readers, with the blue and the green a little further apart.
const [BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW] = ["#006ab0", "#e69f00", "#00a476", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"];
const [IDLE, STRONG] = ["var(--idle)", "var(--strong)"];

// The colour of text that stands on one of them.
const inkOn = (colour) => ({ [BLUE]: "#fff", [STRONG]: "var(--card)" })[colour] ?? (colour.includes("var(") ? "var(--ink)" : "#111");

const faded = (colour) => `color-mix(in srgb, ${colour} 38%, var(--card))`;

// When the colours run out they come round again, paler each time.
function nthColour(colours, number) {
  const round = Math.floor(number / colours.length), colour = colours[number % colours.length];
  return round ? `color-mix(in srgb, ${colour} ${Math.round(100 / (1 + 1.2 * round))}%, #fff)` : colour;
}

const key = (label, colour) => html("span", { class: "key" }, html("i", { style: `background:${colour}` }), label);
const keys = (...all) => html("div", { class: "keys" }, all);

// A part is [its share of the bar, its colour]. `limit` is the share at which a line crosses it.
const meter = (parts, { limit, tall } = {}) =>
  html("span", { class: `meter${tall ? " tall" : ""}`, "aria-hidden": true },
    parts.map(([share, colour]) => html("i", { style: `width:${100 * clamp(share, 0, 1)}%;background:${colour}` })),
    limit !== undefined && html("i", { class: "limit", style: `left:${100 * limit}%` }));
