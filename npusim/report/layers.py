"""The table of an inference's layers, which gives up columns to fit the terminal."""

from collections.abc import Iterator, Sequence

from rich.table import Table

from npusim.report.console import table_without
from npusim.report.wording import percent, shortened, told_apart
from npusim.result.records import Layer

_MOST_LAYERS, _SLOWEST_LAYERS = 120, 40
_WIDEST_CELL = 17
_WIDE, _NARROW = 90, 70  # below these widths, the layers' table gives up columns


def layers_table(
    layers: Sequence[Layer],
    latency_ms: float | None,
    whose: str,
    width: int,
    shown: int | None = None,
) -> Table:
    title = f"Layers{whose}"
    total_ms = latency_ms or sum(layer.time_ms for layer in layers) or 1
    shown = shown or (_SLOWEST_LAYERS if len(layers) > _MOST_LAYERS else len(layers))
    if len(layers) > shown:
        slowest = set(map(id, sorted(layers, key=lambda layer: -layer.time_ms)[:shown]))
        title += f": the slowest {shown} of {len(layers):,}; --json has all"
        layers = [layer for layer in layers if id(layer) in slowest]
    headers = "layer", "operator", "unit>", "cycles>", "time>", "MAC use>", "waste>", "bound by"
    hidden = ["unit>"] * (width < _WIDE) + ["operator", "waste>"] * (width < _NARROW)
    rows = [row for layer in layers for row in _layer_rows(layer, total_ms)]
    # The names get the room that is left once a long remark has been wrapped.
    others = [column for column in zip(headers, *rows, strict=True) if column[0] not in hidden][1:]
    widths = (max(len(cell.rstrip(">")) for cell in column) for column in others)
    room = width - sum(2 + min(each, _WIDEST_CELL) for each in widths)
    for row, name in zip(rows, told_apart([row[0] for row in rows], max(10, room)), strict=True):
        row[0] = name
    return table_without(hidden, title, headers, rows)


def _layer_rows(layer: Layer, total_ms: float) -> Iterator[list[str]]:
    yield [
        layer.name,
        _operator_text(layer.operator),
        layer.unit,
        f"{'~' * layer.rough}{layer.cycles:,}",
        f"{100 * layer.time_ms / total_ms:.1f}%",
        percent(layer.mac_utilisation),
        percent(layer.padding_waste),
        _bound(layer),
    ]
    for each in layer.fused:
        yield [each["name"], _operator_text(each["operator"]), layer.unit, *[""] * 4, "(as above)"]


def _bound(layer: Layer) -> str:
    remarks = [*filter(None, [layer.note]), *["rough"] * layer.rough]
    return layer.bound + (f" ({'; '.join(remarks)})" if remarks else "")


def _operator_text(operator: str) -> str:
    """ExecuTorch's names differ after their library, and at the start of what is left."""
    _, _, name = operator.partition("::")
    name = name.removesuffix("_per_tensor").removeprefix("quantized_")
    return name[:_WIDEST_CELL] or shortened(operator, _WIDEST_CELL)
