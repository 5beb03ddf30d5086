// The tip beside the pointer or the focus, and the terms that explain themselves in it.

let tipAnchor = null;  // the arguments of `tipAt`, unless the tip is at the pointer

function showTip(text, x, y) {
  tipAnchor = null;
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const above = y - tip.offsetHeight - 14, fitsBelow = y + 16 + tip.offsetHeight < innerHeight;
  tip.style.left = `${clamp(x + 12, 4, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${fitsBelow ? y + 16 : Math.max(4, above)}px`;
}

// When the keyboard scrolls the page, things pass under a resting pointer. They leave its tip alone.
function hideTip(event) {
  const isPassing = event?.type === "pointerleave" && tipAnchor && tipAnchor[0] !== event.currentTarget;
  if (!isPassing) showTip("");
}

const tipAtPointer = (event, text) => showTip(text, event.clientX, event.clientY);

// `x` and `y` are counted from the element's corner. Without them, the tip is below it.
function tipAt(element, text, x = 0, y = element.getBoundingClientRect().height - 8) {
  const { left, top } = element.getBoundingClientRect();
  showTip(text, left + x, top + y);
  tipAnchor = [element, text, x, y];
}

// The browser scrolls to an element only after it has given it the focus.
addEventListener("scroll", () => tipAnchor && tipAt(...tipAnchor));
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());

// The attributes of an element whose tip is this text.
function explained(text) {
  const show = (event) => tipAt(event.currentTarget, text);
  return {
    class: "term", tabindex: 0, "aria-description": text,
    onpointermove: show, onfocus: show, onpointerleave: hideTip, onblur: hideTip,
  };
}

const explaining = (name) => (Object.hasOwn(figures.terms, name) ? explained(figures.terms[name]) : {});
const term = (name, label = name) => html("span", { ...explaining(name), "data-term": name }, label);

function termsIn(text) {
  const isUsed = ([name]) => new RegExp(`(?<![a-z])${name}s?(?![a-z])`, "i").test(text);
  return Object.entries(figures.terms).filter(isUsed);
}
