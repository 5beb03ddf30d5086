// A timeline that zooms and moves, by pointer and by keyboard. The plain wheel is left to the page.
//
// The caller gives each lane its `title` and `style`. `tip` and `pick` are given a lane and the
// stretch under the pointer. `stretches` gives what to mark for the choice, and `step` moves that on.

const SHORTEST_SPAN = 50;

function timelineView({ lanes, notes, cut_ns }, { title, style, overlay, tip, pick, choice, stretches, step }) {
  const total = largest([1, ...lanes.map((lane) => largest(lane.slices.map(([start, length]) => start + length)))]);
  const view = { from: 0, span: total, width: 0 }, range = html("output", { class: "faint" });
  const pictures = [null, ...lanes].map(() => svg("svg", { height: LANE_HEIGHT, preserveAspectRatio: "none" }));
  const [ruler, ...strips] = pictures;
  let dragged = 0, lastX = 0;

  function draw() {
    if (!view.width) return;
    const marked = choice.value === null ? [] : stretches(choice.value);
    const cut = cut_ns && clamp(pixelOf(view, cut_ns), 0, view.width);
    for (const picture of pictures) picture.setAttribute("viewBox", `0 0 ${view.width} ${LANE_HEIGHT}`);
    refill(ruler, rulerShapes(view));
    lanes.forEach((lane, n) => refill(strips[n],
      cut !== null && svg("path", { class: "cut", d: box(cut, 0, view.width - cut, LANE_HEIGHT) }),
      bands(marked, view), laneShapes(lane, view, style(lane)), overlay?.(lane, view)));
    range.textContent = `${timeText(view, view.from)} to ${timeText(view, view.from + view.span)} ms`;
    toChoice.disabled = !marked.length;
  }

  function show(from, span) {
    view.span = clamp(span, Math.min(total, SHORTEST_SPAN), total);
    view.from = clamp(from, 0, total - view.span);
    draw();
  }

  function zoom(factor, centre = view.from + view.span / 2) {
    const span = clamp(view.span * factor, SHORTEST_SPAN, total);
    show(centre - ((centre - view.from) * span) / view.span, span);
  }

  function showChoice() {
    const marked = choice.value === null ? [] : stretches(choice.value);
    const from = smallest(marked.map(([start]) => start)), span = largest(marked.map(([start, length]) => start + length)) - from;
    if (marked.length) show(from - span / 4, 1.5 * span);
  }

  const timeAt = (x) => view.from + ((x - ruler.getBoundingClientRect().left) * view.span) / view.width;
  const under = (event) => [timeAt(Math.floor(event.clientX) - 1), timeAt(Math.floor(event.clientX) + 2)];
  const move = (share) => show(view.from + share * view.span, view.span);

  function onwheel(event) {
    if (event.ctrlKey || event.metaKey) zoom(event.deltaY < 0 ? 0.8 : 1.25, timeAt(event.clientX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(event.deltaX / view.width);
    else return;
    event.preventDefault();
  }

  function onpointermove(event) {
    if (event.buttons) {
      dragged += Math.abs(event.clientX - lastX);
      move((lastX - event.clientX) / view.width);
    }
    lastX = event.clientX;
  }

  // A choice that is out of view is brought into it.
  function follow(value) {
    const marked = value === null ? [] : stretches(value);
    const isSeen = marked.some((each) => overlap(each, view.from, view.from + view.span) > 0);
    show(marked.length && !isSeen ? marked[0][0] - view.span / 3 : view.from, view.span);
  }

  const row = (lane, n) => html("div", { class: "lane" }, html("span", {}, title(lane)), html("figure", {
    onpointermove: (event) => tipAtPointer(event, tip(lane, ...under(event))), onpointerleave: hideTip,
    onclick: (event) => dragged < 4 && pick(lane, ...under(event)), ondblclick: showChoice,
  }, strips[n]));
  const top = html("figure", {}, ruler), toChoice = button("Zoom to the choice", showChoice);
  const whole = html("div", {},
    controls(button("Zoom in", () => zoom(0.5)), button("Zoom out", () => zoom(2)), toChoice, button("Zoom to all", () => show(0, total)), range),
    html("div", {
      class: "timeline", role: "application", tabindex: 0, "aria-label": "Timeline", onwheel, onpointermove,
      onpointerdown: (event) => { [dragged, lastX] = [0, event.clientX]; },
      onkeydown: onKeys({
        "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), "0": () => show(0, total), Enter: showChoice,
        ArrowLeft: () => step(-1), ArrowRight: () => step(1), "Shift+ArrowLeft": () => move(-0.25), "Shift+ArrowRight": () => move(0.25),
      }),
    }, html("div", { class: "lane" }, html("span", {}), top), lanes.map(row)),
    notes.map((note) => p(small(`To keep the page small, ${note}.`))),
    controls(small("Click to choose, drag to move, and hold Ctrl to zoom with the wheel. "
      + "Keys: \u2190 \u2192 choose, Enter zooms to the choice, + \u2212 0 zoom, Shift with \u2190 \u2192 moves.")));
  choice.watch(follow);
  onWidth(top, (width) => { view.width = width; draw(); });
  return Object.assign(whole, { showChoice });
}
