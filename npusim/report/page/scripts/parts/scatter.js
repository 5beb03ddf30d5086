// A chart of dots that can be chosen. Dots that lie on each other are all named.
//
// A dot is {x, y, number, colour, shape, radius}, where `number` is what choosing it sets. A line is
// {points, colour, dashed}. `name` gives a dot's name, and `describe` its figures.

const REACH = 7, MOST_IN_A_TIP = 8;
const SHAPES = {
  disc: (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  diamond: (x, y, r) => `M${x - r} ${y}l${r} ${r}l${r} ${-r}l${-r} ${-r}z`,
  triangle: (x, y, r) => `M${x - r} ${y + 0.8 * r}h${2 * r}l${-r} ${-1.8 * r}z`,
  square: (x, y, r) => box(x - r, y - r, 2 * r, 2 * r),
};

const shapeKey = (label, { shape, colour }) => html("span", { class: "key" },
  svg("svg", { viewBox: "0 0 14 14", "aria-hidden": true }, svg("path", { d: SHAPES[shape](7, 7, 5), fill: colour })), label);

function scatter(x, y, dots, { lines = [], choice, name, describe, height = 290 }) {
  const ring = svg("path", { class: "ring" }), pile = controls();
  const textOf = (dot) => `${name(dot.number)}: ${describe(dot.number)}`;
  let area;

  function draw(width) {
    area = plotArea(x, y, width, height);
    const paths = new Map();
    for (const dot of dots) {
      const outline = SHAPES[dot.shape ?? "disc"](area.across(dot.x), area.up(dot.y), dot.radius);
      paths.set(dot.colour, (paths.get(dot.colour) ?? "") + outline);
    }
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    refill(picture, area.grid,
      lines.map(({ points, colour, dashed }) => svg("path", {
        class: "line", stroke: colour, "stroke-dasharray": dashed ? 5 : null,
        d: points.map(([a, b], n) => `${n ? "L" : "M"}${area.across(a)} ${area.up(b)}`).join(""),
      })),
      [...paths].map(([fill, d]) => svg("path", { class: "dots", fill, d })), ring);
    mark();
  }

  const chosenDot = () => dots.find((dot) => dot.number === choice.value);

  function mark() {
    const dot = area && chosenDot();
    ring.setAttribute("d", dot ? SHAPES.disc(area.across(dot.x), area.up(dot.y), dot.radius + 4) : "");
  }

  function under(event) {
    const { left, top } = picture.getBoundingClientRect();
    const [x, y] = [Math.floor(event.clientX) - left, Math.floor(event.clientY) - top];  // a click has only whole pixels
    const distance = (dot) => Math.hypot(area.across(dot.x) - x, area.up(dot.y) - y);
    return dots.filter((dot) => distance(dot) <= Math.max(REACH, dot.radius)).sort((a, b) => distance(a) - distance(b));
  }

  function point(event) {
    const found = under(event), more = found.length - MOST_IN_A_TIP;
    picture.style.cursor = found.length ? "pointer" : "";
    tipAtPointer(event, [...found.slice(0, MOST_IN_A_TIP).map(textOf), ...(more > 0 ? [`and ${count(more)} more; click to list them`] : [])].join("\n"));
  }

  function pick(event) {
    const found = under(event);
    if (found.length) choice.set(found[0].number);
    refill(pile, found.length > 1 && [html("span", {}, `${count(found.length)} lie here:`),
      found.map((dot) => button(name(dot.number), () => choice.set(dot.number)))]);
  }

  function step(by) {
    const dot = neighbour(dots.toSorted((a, b) => a.x - b.x || a.y - b.y), chosenDot(), by);
    choice.set(dot.number);
    tipAt(picture, textOf(dot), area.across(dot.x), area.up(dot.y));
  }

  const picture = svg("svg", {
    role: "application", tabindex: 0, "aria-label": `${y.label} against ${x.label}. The arrow keys go from dot to dot.`,
    onpointermove: point, onclick: pick, onpointerleave: hideTip, onblur: hideTip,
    onkeydown: onKeys({ ArrowRight: () => step(1), ArrowLeft: () => step(-1) }),
  });
  const figure = html("figure", { class: "scatter", style: `min-height:${height}px` }, picture, pile);
  choice.watch(mark);
  onWidth(figure, draw, PAPER_WIDTH / 2);
  return figure;
}
