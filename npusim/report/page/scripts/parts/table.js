// A table that sorts, filters, turns pages and marks the chosen row.
//
// A column is {name, value, show, term, long, falling}. `value` gives what a row sorts by, and
// `show` draws it. A `long` column wraps, and a `falling` one puts its largest value first. With a
// `choice`, a row is chosen by its number, and the column that `leads` holds the button for that.
// A filter is {control, accepts}. A table that is too wide gives up its `spare` columns, in their
// order. If that is not enough, or the reader wants them, each row is stacked.

const SHORT_TEXT = 20;

function kindOf(column, values) {
  if (column.long) return "long";
  if (values.some((value) => typeof value === "number")) return "figure";
  return values.every((value) => !(value?.length > SHORT_TEXT)) ? "short" : null;
}

function table(rows, givenColumns, { choice, filters = [], spare = [], noun = "row", pageRows = 30 } = {}) {
  const columns = givenColumns.filter((column) => column && rows.some((row) => (column.value(row) ?? "") !== ""));
  const classes = columns.map((column) => kindOf(column, rows.map(column.value)));
  const body = html("tbody", {}), status = html("span", { class: "faint", role: "status" });
  let order = [...rows.keys()], kept = order, first = 0, showsAll = rows.length <= 1.5 * pageRows;

  function cell(number, column, place) {
    const value = column.value(rows[number]) ?? "";
    const show = column.show ?? (typeof value === "number" ? setting : String);
    const content = value === "" ? "" : show(value, rows[number]);
    return html("td", { class: classes[place], "data-label": column.name },
      column.leads ? html("button", { class: "link" }, content) : content);
  }

  function line(number) {
    const attributes = choice && { class: "choosable", onclick: () => choice.set(number, whole) };
    const row = html("tr", attributes ?? {}, columns.map((column, place) => cell(number, column, place)));
    return Object.assign(row, { number });
  }

  function mark() {
    for (const row of body.rows) row.ariaCurrent = row.number === choice?.value ? "true" : null;
  }

  function draw(all = showsAll) {
    const shown = all ? kept : kept.slice(first, first + pageRows);
    refill(body, shown.map(line));
    mark();
    const which = shown.length < kept.length ? `${count(first + 1)} to ${count(first + shown.length)} of ` : "";
    status.textContent = which + counted(kept.length, noun) + (kept.length < rows.length ? ` that match, of ${count(rows.length)}` : "");
    previous.disabled = all || first === 0;
    next.disabled = all || first + pageRows >= kept.length;
    every.ariaPressed = String(showsAll);
  }

  function turnTo(place) {
    first = place - (place % pageRows);
    draw();
    fit();
  }

  function filter() {
    kept = order.filter((number) => filters.every(({ accepts }) => accepts(rows[number])));
    turnTo(0);
  }

  function sortBy(column, header) {
    const falls = header.ariaSort ? header.ariaSort === "ascending" : column.falling;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = falls ? "descending" : "ascending";
    const values = rows.map((row) => column.value(row) ?? ""), isEmpty = (number) => values[number] === "";
    order = [...rows.keys()].sort((a, b) => isEmpty(a) - isEmpty(b) || (falls ? -1 : 1) * naturalOrder(values[a], values[b]));
    filter();
  }

  function fit() {
    const isTooWide = () => grid.offsetWidth > whole.clientWidth + 1;
    const leaveOut = (place, isOut) => [...grid.rows].forEach((row) => row.cells[place].classList.toggle("left-out", isOut));
    const places = spare.map((name) => columns.findIndex((column) => column.name === name)).filter((place) => place >= 0);
    grid.classList.remove("stacked");
    for (const place of places) leaveOut(place, false);
    const wasTooWide = isTooWide();
    for (const place of places) if (isTooWide()) leaveOut(place, true);
    const staysTooWide = isTooWide();
    grid.classList.toggle("stacked", staysTooWide || (wasTooWide && allColumns.ariaPressed === "true"));
    widening.hidden = !wasTooWide || staysTooWide;
  }

  function follow(number, by) {
    if (by === whole || number === null) return mark();
    if (!kept.includes(number)) {
      for (const { reset } of filters) reset();
      kept = order;
    }
    turnTo(kept.indexOf(number));
  }

  const headers = columns.map((column, place) => html("th", { class: classes[place], scope: "col" },
    html("button", { ...explaining(column.term ?? column.name), onclick: () => sortBy(column, headers[place]) }, column.name)));
  const previous = button("Previous", () => turnTo(first - pageRows)), next = button("Next", () => turnTo(first + pageRows));
  const every = button("Show all", () => { showsAll = !showsAll; turnTo(0); });
  const allColumns = button("All columns", () => { allColumns.ariaPressed = String(allColumns.ariaPressed !== "true"); fit(); });
  const widening = html("div", { class: "controls", hidden: true }, allColumns);
  const grid = html("table", { class: rows.length < 8 ? "brief" : null }, html("thead", {}, html("tr", {}, headers)), body);
  const whole = html("div", { class: "table" },
    filters.length > 0 && html("div", { class: "controls", oninput: filter }, filters.map(({ control }) => control)),
    widening, grid, (!showsAll || filters.length > 0) && controls(!showsAll && [previous, next, every], status));
  draw();
  choice?.watch(follow);
  onWidth(whole, fit);
  onPrint((isPrinting) => draw(isPrinting || showsAll));
  return whole;
}
