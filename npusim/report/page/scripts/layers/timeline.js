// The timeline of an inference: its layers, and how busy each unit and memory is meanwhile.

function layersTimeline(timeline, { layers, choice, name, describe }) {
  const { lanes, names } = timeline, running = lanes.filter((lane) => lane.kind === "layers");
  const stretches = (number) => running.flatMap((lane) => lane.slices.filter((slice) => slice[3] === number));
  const nameOf = ([, , label, number]) => layers[number]?.name ?? names[label];
  const busyShare = ([, length, , , busy]) => busy / length;

  function style(lane) {
    if (lane.kind !== "layers") {
      const colour = colourOf(lane.name === "MAC array" ? "macs" : lane.name);
      return { colour: () => colour, weight: busyShare };
    }
    const unknown = lane.name === "host" ? "driver" : "waiting";
    const own = (slice) => colourOf(layers[slice[3]]?.bound ?? unknown);
    return { colour: (slice) => ([null, slice[3]].includes(choice.value) ? own(slice) : faded(own(slice))), label: nameOf };
  }

  // The slice that takes most of a stretch, in one lane of layers or in any.
  function runningIn(lane, from, to) {
    const slices = (lane.kind === "layers" ? [lane] : running).flatMap((each) => slicesIn(each, from, to));
    return slices.sort((a, b) => overlap(b, from, to) - overlap(a, from, to))[0];
  }

  function sliceText([start, length, label, number]) {
    const when = `${brief(length / 1e3)} \u00b5s from ${ms(start / 1e6)}`;
    if (number === null) return `${names[label]}\n${when}`;
    const pieces = stretches(number).length;
    return `${name(number)}\n${describe(number)}\n${when}${pieces > 1 ? `, one of ${count(pieces)} pieces` : ""}`;
  }

  // A unit or a memory is summed up over the piece of a layer that runs there.
  function workText(lane, piece) {
    const [start, length] = piece;
    const parts = slicesIn(lane, start, start + length).map((slice) => [slice, overlap(slice, start, start + length) / slice[1]]);
    const busy = Math.min(1, sum(parts.map(([slice, share]) => slice[4] * share)) / length);
    const moved = totals(parts.map(([slice, share]) => [names[slice[2]], slice[5] * share])).filter(([, bytes]) => bytes >= 0.5);
    const bytes = sum(moved.map(([, each]) => each));
    return [`${lane.name}: ${percent(busy)} busy during ${shortened(nameOf(piece))}`,
      ...(bytes ? [`${count(bytes)} bytes, at ${brief((1e3 * bytes) / length)} MB/s`] : []),
      ...moved.map(([kind, each]) => `${kind}: ${count(each)} bytes`)].join("\n");
  }

  function title(lane) {
    const busy = sum(lane.slices.map((slice) => slice[4] ?? 0)), whole = sum(running.map((each) => sum(each.slices.map((slice) => slice[1]))));
    return [lane.kind === "memory" ? lane.name : term(lane.name), lane.kind !== "layers" && small(` ${percent(busy / whole)} busy`)];
  }

  return lanes.some((lane) => lane.slices.length) && timelineView(timeline, {
    title, style, choice, stretches,
    tip: (lane, from, to) => {
      const slice = runningIn(lane, from, to);
      return slice && (lane.kind === "layers" ? sliceText(slice) : workText(lane, slice));
    },
    pick: (lane, from, to) => choice.set(runningIn(lane, from, to)?.[3] ?? null),
    step: (by) => choice.set(neighbour([...layers.keys()], choice.value, by) ?? null),
  });
}
