// The live bytes of one area over time.
//
// A moment is [start, end, layer], in ms. A tensor is [name, first moment, last moment, bytes].

const LIVE_HEIGHT = 220, MOST_TENSORS = 8;

function liveLevels(moments, tensors) {
  const changes = new Array(moments.length + 1).fill(0);
  for (const [, first, last, bytes] of tensors) {
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }
  let level = 0;
  return moments.map((_, n) => (level += changes[n]));
}

function liveChart(area, moments, tensors, scene) {
  const levels = liveLevels(moments, tensors), peak = levels.indexOf(largest(levels)), marks = svg("path", { class: "band" });
  const x = linearAxis("ms", [moments.at(-1)[1]]), y = linearAxis(`live KiB in the ${area}`, [levels[peak] / 1024]);
  let plot, current = null;

  function aliveAt(moment) {
    const alive = totals(tensors.filter(([, first, last]) => first <= moment && moment <= last).map(([name, , , bytes]) => [name, bytes]));
    const rest = alive.slice(MOST_TENSORS);
    return [...alive.slice(0, MOST_TENSORS), ...(rest.length ? [[`${count(rest.length)} more`, sum(rest.map(([, bytes]) => bytes))]] : [])]
      .map(([name, bytes]) => `${count(bytes)} bytes: ${shortened(name, 90)}`);
  }

  const textAt = (moment) =>
    [`${count(levels[moment])} bytes are live during ${scene.name(moments[moment][2])}`, ...aliveAt(moment)].join("\n");

  function mark() {
    if (!plot) return;
    marks.setAttribute("d", moments.filter((moment) => moment[2] === scene.choice.value).map(([start, end]) =>
      box(plot.across(start), plot.top, Math.max(1, plot.across(end) - plot.across(start)), plot.bottom - plot.top)).join(""));
  }

  function draw(width) {
    plot = plotArea(x, y, width, LIVE_HEIGHT);
    const steps = moments.map(([, end], n) => `V${plot.up(levels[n] / 1024)}H${plot.across(end)}`).join("");
    picture.setAttribute("viewBox", `0 0 ${width} ${LIVE_HEIGHT}`);
    refill(picture, plot.grid,
      svg("path", { d: `M${plot.across(moments[0][0])} ${plot.bottom}${steps}V${plot.bottom}`, fill: GREEN, "fill-opacity": 0.3, stroke: GREEN }),
      marks, svg("path", { class: "peak", fill: "var(--ink)", d: SHAPES.diamond(...placeOf(peak), 5) }));
    mark();
  }

  const placeOf = (moment) => [plot.across((moments[moment][0] + moments[moment][1]) / 2), plot.up(levels[moment] / 1024)];

  // Of the moments within two pixels, the fullest, so that a thin peak can be pointed at.
  function under(event) {
    const at = event.clientX - picture.getBoundingClientRect().left;
    const near = [...moments.keys()].filter((n) => plot.across(moments[n][0]) <= at + 2 && at - 2 <= plot.across(moments[n][1]));
    return near.sort((a, b) => levels[b] - levels[a])[0];
  }

  function go(moment) {
    if (moment === undefined) return;
    scene.choice.set(moments[(current = moment)][2]);
    tipAt(picture, textAt(moment), ...placeOf(moment));
  }

  const step = (by) => go(current === null ? peak : clamp(current + by, 0, moments.length - 1));
  const picture = svg("svg", {
    role: "application", tabindex: 0, "aria-label": `${y.label}. The arrow keys go through time, from the peak.`,
    onpointermove: (event) => tipAtPointer(event, under(event) !== undefined && textAt(under(event))),
    onclick: (event) => go(under(event)), onpointerleave: hideTip, onblur: hideTip,
    onkeydown: onKeys({ ArrowRight: () => step(1), ArrowLeft: () => step(-1) }),
  });
  const figure = html("figure", { class: "live" }, picture, html("figcaption", {},
    p(`\u25c6 The peak is ${count(levels[peak])} bytes, during `, layerLink(scene, scene.layers[moments[peak][2]]), ":"),
    small(bullets(aliveAt(peak)))));
  scene.choice.watch(mark);
  onWidth(figure, draw);
  return figure;
}
