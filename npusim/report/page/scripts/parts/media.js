// Follow the window's width, and show everything on paper.

const PAPER_WIDTH = 680;
const printWatchers = [];

// `watcher` is told true before printing, and false after it.
const onPrint = (watcher) => printWatchers.push(watcher);

for (const [name, isPrinting] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(name, () => {
    for (const watcher of printWatchers) watcher(isPrinting);  // this list can grow meanwhile
    for (const details of document.querySelectorAll("details")) {
      if (isPrinting) details.wasOpen = details.open;
      details.open = isPrinting || details.wasOpen;
    }
  });
}

// Call `draw` with the element's width, once it has one and whenever that changes.
function onWidth(element, draw, paperWidth = PAPER_WIDTH) {
  let width = 0;
  new ResizeObserver(() => {
    if (element.clientWidth && element.clientWidth !== width) draw((width = element.clientWidth));
  }).observe(element);
  onPrint((isPrinting) => draw((isPrinting || !width) ? paperWidth : width));
}
