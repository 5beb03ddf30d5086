"""The tables of what changed since a baseline."""

from rich.table import Table

from npusim.report.console import table
from npusim.report.wording import shortened
from npusim.studies.baseline import BaselineChanges
from npusim.studies.baseline.layers import LayerChange, Shift

_MOST_LAYERS = 15


def change_tables(comparison: BaselineChanges, name_width: int) -> tuple[Table, Table]:
    settings = (
        (each.key, *("" if value is None else value for value in (each.before, each.after)))
        for each in comparison.settings
    )
    # A move to the host fails the run however little time it adds, so it is always shown.
    layers = sorted(comparison.layers, key=lambda each: each.change is not Shift.TO_HOST)
    title = "Layers that changed (ms)"
    if len(layers) > _MOST_LAYERS:
        title += f": {_MOST_LAYERS} of {len(layers):,}; --json has all"
    several = len({each.job for each in layers}) > 1
    headers = *["job"] * several, "layer", "operator", "before>", "after>", "change"
    rows = ((*[each.job] * several, *_row(each, name_width)) for each in layers[:_MOST_LAYERS])
    return (
        table("Settings that changed", ("key", "before", "after"), settings),
        table(title, headers, rows),
    )


def _row(layer: LayerChange, name_width: int) -> tuple[str, ...]:
    times = ("" if ms is None else f"{ms:,.4f}" for ms in (layer.before_ms, layer.after_ms))
    change = layer.change.value
    if layer.change in (Shift.SLOWER, Shift.FASTER):
        change = (
            f"{100 * layer.difference_ms / layer.before_ms:+.1f}%" if layer.before_ms else change
        )
        if layer.before_bound != layer.after_bound:
            change += f", now bound by {layer.after_bound}"
    return shortened(layer.name, name_width), shortened(layer.operator, 20), *times, change
