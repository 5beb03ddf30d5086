// The timeline, on a canvas. A track is [group, name, slices]; a slice is [name's number, start, length].

function timelineSection({ names, notes, tracks }, about = "") {
  const [LABELS, RULER, ROW] = [210, 22, 20];
  const total = 1.005 * largest(tracks.map(([, , slices]) => slices.at(-1)?.[1] + slices.at(-1)?.[2] || 1));
  const height = RULER + ROW * tracks.length;
  const canvas = html("canvas", { style: `height:${height}px`, role: "img", "aria-label": "timeline" });
  const range = html("output", {});
  let [from, span] = [0, total];

  const scale = () => Math.max(1, canvas.clientWidth - LABELS) / span;
  const timeAt = (event) => from + (event.offsetX - LABELS) / scale();
  const inMs = (ns) => (ns / 1e6).toLocaleString("en", {
    maximumFractionDigits: Math.max(0, 9 - Math.floor(Math.log10(span))),
  });

  function view(start, length) {
    span = Math.min(total, Math.max(50, length));
    from = Math.min(total - span, Math.max(0, start));
    range.textContent = `${inMs(from)} to ${inMs(from + span)} ms`;
    draw();
  }
  function zoom(factor, around = from + span / 2) {
    const length = Math.min(total, Math.max(50, span * factor));
    view(around - (around - from) * length / span, length);
  }

  function draw() {
    const width = canvas.clientWidth, pen = canvas.getContext("2d"), perNs = scale();
    const colour = (name) => getComputedStyle(canvas).getPropertyValue(name);
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const box = (fill, ...where) => { pen.fillStyle = fill; pen.fillRect(...where); };
    const write = (fill, text, x, y, room) => {
      const fits = Math.floor(room / 6.2);
      pen.fillStyle = fill;
      pen.fillText(text.length > fits ? `\u2026${text.slice(1 - fits)}` : text, x, y + 14, room);
    };
    for (const tick of ticks(from, from + span, Math.max(2, (width - LABELS) / 100))) {
      box(colour("--rule"), LABELS + (tick - from) * perNs, 4, 1, height);
      const label = `${inMs(tick)} ms`, x = LABELS + (tick - from) * perNs + 4;
      if (x + pen.measureText(label).width < width) write(colour("--faint"), label, x, 0, 96);
    }
    tracks.forEach(([group, name, slices], row) => {
      const y = RULER + row * ROW;
      if (group !== tracks[row - 1]?.[0]) {
        box(colour("--rule"), 0, y, width, 1);
        write(colour("--faint"), group, 0, y, 80);
      }
      write(colour("--ink"), name, 84, y, LABELS - 88);
      let drawn = 0;
      for (const [label, start, length] of slices) {
        const x = LABELS + Math.max(0, start - from) * perNs;
        const end = Math.min(width, LABELS + (start + length - from) * perNs);
        if (x > width) break;
        if (end < LABELS || end < drawn) continue;
        drawn = Math.max(end, x + 0.6);
        box(PALETTE[label % PALETTE.length], x, y + 3, drawn - x, ROW - 5);
        if (end - x > 44) write("#fff", names[label].split(";")[0], x + 4, y, end - x - 8);
      }
    });
  }

  function sliceAt(event) {
    const slices = tracks[Math.floor((event.offsetY - RULER) / ROW)]?.[2] ?? [];
    const time = timeAt(event), slack = 1 / scale();
    return event.offsetX >= LABELS
      && slices.find(([, start, length]) => start - slack <= time && time <= start + length + slack);
  }
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < LABELS) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view(from + event.deltaX / scale(), span);
    else zoom(event.deltaY < 0 ? 0.8 : 1.25, timeAt(event));
  }, { passive: false });
  canvas.onpointermove = (event) => {
    if (event.buttons) view(from - event.movementX / scale(), span);
    const slice = sliceAt(event);
    tip(event, slice && `${names[slice[0]]}\n${number(slice[2] / 1e3)} \u00b5s, from ${inMs(slice[1])} ms`);
  };
  canvas.ondblclick = (event) => {
    const slice = sliceAt(event);
    if (slice) view(slice[1] - slice[2] / 20, 1.1 * slice[2]);
  };
  canvas.onpointerleave = (event) => tip(event);
  new ResizeObserver(() => view(from, span)).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;

  const button = (label, onclick) => html("button", { onclick }, label);
  return section("Timeline", about,
    html("p", {}, button("Zoom in", () => zoom(0.5)), button("Zoom out", () => zoom(2)),
      button("All", () => view(0, total)), range,
      ". Scroll to zoom, drag to move, double-click a slice to fill the view."),
    canvas, notes.map((note) => html("p", {}, `To keep the page small, ${note}.`)));
}
