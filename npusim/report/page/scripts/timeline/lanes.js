// Draw one lane of a timeline. A column of pixels is as high as the lane is busy in it.
//
// A slice is [start, length, name's number, layer, busy time, bytes], in nanoseconds. A view is
// {from, span, width}. A style is {colour, label, weight}, which are functions of a slice.

const LANE_HEIGHT = 26, LETTER_WIDTH = 6.6;

const pixelOf = (view, time) => ((time - view.from) * view.width) / view.span;
const slicesIn = (lane, from, to) => lane.slices.filter(([start, length]) => start < to && from < start + length);
const overlap = ([start, length], from, to) => Math.min(to, start + length) - Math.max(from, start);

// For each column, how busy it is, and the slice that takes most of it.
function columnsOf(slices, view, weight) {
  const busy = new Float32Array(view.width), most = new Float32Array(view.width), owners = new Array(view.width);
  for (const slice of slices) {
    const left = Math.max(0, pixelOf(view, slice[0])), right = Math.min(view.width, pixelOf(view, slice[0] + slice[1]));
    const share = weight(slice);
    for (let x = Math.floor(left); x < right; x++) {
      const part = Math.min(right, x + 1) - Math.max(left, x);
      busy[x] += part * share;
      if (part > most[x]) [most[x], owners[x]] = [part, slice];
    }
  }
  return { busy, owners };
}

function laneShapes(lane, view, { colour, label, weight = () => 1 }) {
  const slices = slicesIn(lane, view.from, view.from + view.span), paths = new Map();
  const { busy, owners } = columnsOf(slices, view, weight);
  const heightAt = (x) => clamp(Math.round(busy[x] * LANE_HEIGHT), 1, LANE_HEIGHT);
  for (let x = 0, end; x < view.width; x = end) {
    end = x + 1;
    if (!owners[x]) continue;
    while (owners[end] === owners[x] && heightAt(end) === heightAt(x)) end++;
    const fill = colour(owners[x]);
    paths.set(fill, (paths.get(fill) ?? "") + box(x, LANE_HEIGHT - heightAt(x), end - x, heightAt(x)));
  }
  return [
    [...paths].map(([fill, d]) => svg("path", { class: "busy", fill, d })),
    label && slices.map((slice) => sliceLabel(slice, view, label, colour)),
  ];
}

// A slice that is wide enough is parted from its neighbour, and then also named.
function sliceLabel(slice, view, label, colour) {
  const left = Math.max(0, pixelOf(view, slice[0])), right = Math.min(view.width, pixelOf(view, slice[0] + slice[1]));
  const room = Math.floor((right - left - 8) / LETTER_WIDTH), text = right - left > 5 && label(slice);
  return text && [
    svg("path", { d: box(Math.round(right) - 1, 0, 1, LANE_HEIGHT), fill: "var(--card)" }),
    room >= Math.min(text.length, 7) && svg("text", { x: left + 4, y: 17, style: `fill:${inkOn(colour(slice))}` }, shortened(text, room)),
  ];
}

// Bands over some stretches of [start, length], each wide enough to be seen. Many bands get no
// edges, which would hide the lane.
function bands(stretches, view) {
  const seen = stretches.filter(([start, length]) => start < view.from + view.span && view.from < start + length);
  const d = seen.map(([start, length]) => {
    const left = Math.max(-2, pixelOf(view, start)), right = Math.min(view.width + 2, pixelOf(view, start + length));
    return box(left, -1, Math.max(1, right - left), LANE_HEIGHT + 2);
  });
  return d.length > 0 && svg("path", { class: d.length > 4 ? "band many" : "band", d: d.join("") });
}

function timeText(view, time) {
  return fixed(time / 1e6, clamp(9 - Math.floor(Math.log10(view.span)), 0, 6));
}

function rulerShapes(view) {
  return ticksBetween(view.from, view.from + view.span, Math.max(2, view.width / 110)).map((tick) => {
    const x = pixelOf(view, tick), text = `${timeText(view, tick).replace(/(\.\d*?)0+$/, "$1").replace(/\.$/, "")} ms`;
    return [svg("path", { class: "grid", d: `M${x} 8V${LANE_HEIGHT}` }),
      x + 4 + text.length * LETTER_WIDTH < view.width && svg("text", { x: x + 4, y: 20 }, text)];
  });
}
