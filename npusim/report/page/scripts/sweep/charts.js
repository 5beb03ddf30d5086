// The judged figure against each cost that differs between the points.

// The lowest figure that each amount of a cost allows, as a staircase.
function staircase(dots) {
  const corners = [];
  for (const { x, y } of dots.toSorted((a, b) => a.x - b.x || a.y - b.y)) {
    if (!corners.length) corners.push([x, y]);
    else if (y < corners.at(-1)[1]) corners.push([x, corners.at(-1)[1]], [x, y]);
  }
  return corners;
}

function costChart(points, drawn, judged, [title, costOf], choice) {
  const dots = drawn.map((number) => ({ ...STANDINGS[standingOf(points[number])], number, x: costOf(points[number]), y: judged.of(points[number]) }));
  const x = axisFor(title, dots.map((dot) => dot.x));
  const y = axisFor(`${judged.label} (${judged.unit})`, [...dots.map((dot) => dot.y), judged.limit ?? dots[0].y]);
  const lines = [{ points: staircase(dots.filter((dot) => works(points[dot.number]))), colour: BLUE }];
  if (judged.limit) lines.push({ points: [[x.low, judged.limit], [x.high, judged.limit]], colour: "var(--ink)", dashed: true });
  return scatter(x, y, dots, {
    lines, choice,
    name: (number) => `#${points[number].number}`,
    describe: (number) => `${judged.show(judged.of(points[number]))} ${judged.unit}, ${standingOf(points[number])}, with ${designText(points[number])}`,
  });
}

function chartsSection(points, judged, choice) {
  const order = Object.keys(STANDINGS), standings = points.map(standingOf);
  const drawn = [...points.keys()].filter((number) => Number.isFinite(judged.of(points[number])))
    .sort((a, b) => rankOf(points[a]) - rankOf(points[b]));
  const costs = tellingCosts(points).map((name) => [costTitle(name), (point) => point[name] / figures.costs[name].unit]);
  if (drawn.some((number) => points[number].top1 !== null)) costs.push(["top-1 (%)", (point) => 100 * point.top1]);
  if (!costs.length) costs.push(["the point's number", (point) => point.number]);
  return drawn.length > 0 && section("What does speed cost?",
    faint("The blue line is the best that each amount of one cost allows.", judged.limit && " The dashed line is the limit.",
      drawn.length < points.length && ` Not drawn: ${counted(points.length - drawn.length, "point")} with no time, or no bound on it.`),
    keys(order.toReversed().filter((standing) => drawn.some((number) => standings[number] === standing)).map(standingKey)),
    html("div", { class: "charts small" }, costs.map((cost) => costChart(points, drawn, judged, cost, choice))));
}
