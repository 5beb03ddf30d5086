// The filters above a table. Each is {control, accepts, reset}.

function filterWith(label, input, accepts) {
  return {
    control: html("label", {}, label, input),
    accepts: (row) => input.value === "" || accepts(row, input.value),
    reset: () => { input.value = ""; },
  };
}

const searchFilter = (label, textOf) => filterWith(label, html("input", { type: "search" }),
  (row, wanted) => textOf(row).toLowerCase().includes(wanted.toLowerCase()));

const limitFilter = (label, isWithin) => filterWith(label, html("input", { type: "number", step: "any" }),
  (row, limit) => isWithin(row, Number(limit)));

// `options` is a list of [label, whether a row belongs to it].
function menuFilter(label, options) {
  const menu = html("select", {}, html("option", { value: "" }, "any"),
    options.map(([name], number) => html("option", { value: number }, name)));
  return filterWith(label, menu, (row, number) => options[number][1](row));
}

// A menu of the values that the rows have. With only one there is nothing to choose.
function valueFilters(label, rows, valueOf) {
  const values = distinct(rows.map(valueOf)).sort(naturalOrder);
  return values.length > 1 ? [menuFilter(label, values.map((value) => [String(value), (row) => valueOf(row) === value]))] : [];
}
