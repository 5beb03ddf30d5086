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

const command = (text) => html("div", { class: "command" }, html("code", {}, text), copyButton("Copy", text));

const logSection = (title, text) => section(title,
  text ? html("pre", { tabindex: 0 }, text) : faint("The firmware printed nothing."));

// The links go by a section's title, since a page with several jobs swaps their sections.
function contents(main) {
  const titles = () => [...main.querySelectorAll("section > h2")].filter((title) => !title.closest("[hidden]"));
  const go = (text) => (event) => {
    event.preventDefault();
    const title = titles().find((each) => each.textContent === text);
    title?.setAttribute("tabindex", -1);
    title?.focus({ preventScroll: true });
    title?.parentNode.scrollIntoView();
  };
  return html("nav", {}, titles().map(({ textContent }) => html("a", { href: "#", onclick: go(textContent) }, textContent)));
}

function publish({ kicker, title, subtitles, answers }, ...sections) {
  const main = document.querySelector("main"), body = html("div", { class: "stack" }, sections);
  const top = html("div", { class: "stack" },
    html("header", {}, html("p", { class: "kicker" }, `npusim ${kicker}`), html("h1", {}, title), subtitles.map((each) => p(each))),
    answers);
  const words = [top, body].flatMap((part) => [...part.querySelectorAll("p, h2, h3, th, dt, dd, li, .key, .lane")]);
  body.append(section("Terms", facts(termsIn(words.map((each) => each.textContent).join(" ")))));
  document.title = `${title} - npusim`;
  refill(main, top, contents(body), body, html("footer", {}, `Made by npusim ${figures.version}.`));
}
