// What the reader has chosen. Every view of it is told, so it is marked everywhere at once.

class Choice {
  value = null;
  #watchers = [];

  // A view names itself as `by`, so that it does not move under the reader's hand.
  set(value, by) {
    this.value = value;
    for (const watcher of this.#watchers) watcher(value, by);
  }

  watch(watcher) {
    this.#watchers.push(watcher);
  }
}

// The item that an arrow key leads to from `current`, which need not be among them.
function neighbour(items, current, step) {
  const place = items.indexOf(current);
  return place < 0 ? items.at(step > 0 ? 0 : -1) : items[clamp(place + step, 0, items.length - 1)];
}

// A bar at the foot of the window, which names the choice and leads to its views: {label: element}.
function chosenBar(choice, describe, views) {
  const bar = html("div", { class: "chosen-bar", role: "status", hidden: true });
  const goTo = (view) => (view.querySelector("tr[aria-current]") ?? view).scrollIntoView({ block: "center" });
  const leads = controls(
    Object.entries(views).map(([label, view]) => view && button(label, () => goTo(view))),
    button("Clear", () => choice.set(null)));
  choice.watch((value) => {
    bar.hidden = value === null;
    if (value !== null) refill(bar, p(describe(value)), leads);
  });
  return bar;
}
