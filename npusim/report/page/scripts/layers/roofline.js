// The roofline of one memory. `rate` is the most bytes a cycle that it gave, and `peak` the MACs a cycle.

function roofline(scene, memory, rate, peak) {
  const dots = scene.layers.filter((l) => l.macs && l.cycles && l.memory_bytes[memory]).map((l) => ({
    x: l.macs / l.memory_bytes[memory], y: l.macs / l.cycles, number: l.order - 1,
    colour: colourOf(l.bound), radius: Math.round(3 + 5 * Math.sqrt(l.time_ms / scene.longest)),
  }));
  if (!dots.length) return null;
  const x = logAxis(`MACs for each byte of ${memory}`, [peak / rate, ...dots.map((dot) => dot.x)]);
  const y = logAxis("MACs a cycle", [peak, ...dots.map((dot) => dot.y)]);
  const start = Math.max(x.low, y.low / rate);
  const roof = { points: [[start, start * rate], [peak / rate, peak], [x.high, peak]], colour: "var(--faint)" };
  return scatter(x, y, dots, { ...scene, lines: [roof] });
}
