// The frame of every page: its title, the verdict, cards with the answers, and a section for each question.

const SIGNS = { good: "\u2713", warn: "!", bad: "\u2715" };

const section = (title, ...children) => html("section", {}, html("h2", {}, title), children);
const card = (question, ...children) => html("div", { class: "card" }, html("h2", {}, question), children);
const cards = (...all) => html("div", { class: "cards" }, all);
const big = (text, tone = "") => html("p", { class: `big ${tone}` }, text);
const pair = (left, right) => html("div", { class: "pair" }, left, html("span", {}, right));

// A tone is good, warn or bad. Its sign says so without colour.
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, `${SIGNS[tone]} ${text}`);
const verdict = (tone, headline, ...children) =>
  html("div", { class: `verdict ${tone}` }, html("h2", {}, tone && `${SIGNS[tone]} `, headline), children);

function copyButton(label, text) {
  const copy = button(label, async () => {
    copy.textContent = (await navigator.clipboard?.writeText(text).then(() => "Copied", () => null)) ?? "Copy it by hand";
  });
  return copy;
}

// A line may break after these signs. <wbr> adds no character, so the text can be copied by hand.
const breakable = (text) => text.split(/(?<=[/_]|\.(?=\D))/).map((piece) => [piece, html("wbr", {})]);

// A word is only broken if it is longer than a line.
const command = (text) => html("div", { class: "command" }, copyButton("Copy", text),
  html("code", {}, text.split(/(\s+)/).map((word) => (word.trim() ? html("span", {}, breakable(word)) : word))));

const logSection = (title, text) => section(title,
  text ? html("pre", { tabindex: 0 }, text) : faint("The firmware printed nothing."));

// The links and the terms follow the sections that are shown, since a page with several jobs swaps them.
function indexPage() {
  const main = document.querySelector("main"), shown = (selector) => [...main.querySelectorAll(selector)].filter((each) => !each.closest("[hidden]"));
  const go = (title) => (event) => {
    event.preventDefault();
    title.setAttribute("tabindex", -1);
    title.focus({ preventScroll: true });
    title.parentNode.scrollIntoView();
  };
  const terms = refill(main.querySelector(".terms"));
  const words = shown("p, h2, h3, th, dt, dd, li, summary, code, .term").map((each) => each.dataset.term ?? each.textContent);
  refill(terms, facts(termsIn(words.join(" "))));
  refill(main.querySelector("nav"), shown("section > h2").map((title) => html("a", { href: "#", onclick: go(title) }, title.textContent)));
}

function publish({ kicker, title, subtitles, answers }, ...sections) {
  const header = html("header", {}, html("p", { class: "kicker" }, `npusim ${kicker}`), html("h1", {}, breakable(title)), subtitles.map((each) => p(each)));
  document.title = `${title} - npusim`;
  refill(document.querySelector("main"), header, answers, html("nav", {}),
    html("div", { class: "stack" }, sections, section("Terms", html("div", { class: "terms" }))),
    html("footer", {}, `Made by npusim ${figures.version}.`));
  indexPage();
}
