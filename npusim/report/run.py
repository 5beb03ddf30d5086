"""The tables of `npusim run`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from npusim.config.platform import TFLM_CMSIS_NN, Platform
from npusim.findings import Kind
from npusim.models.needs import MemoryUse
from npusim.report.cells import plain
from npusim.report.console import (
    checks_table,
    milliseconds,
    percent,
    print_fixes,
    shape_text,
    shortened,
    show,
    table,
    table_without,
)
from npusim.report.memory import memory_table
from npusim.result.records import Inference, Layer, Result, dequantise, top_classes
from npusim.studies.advice import WORTHWHILE_PERCENT, Advice, Suggestion

if TYPE_CHECKING:
    from npusim.studies.baseline import BaselineChanges

_UART_LINES = 80
_MOST_LAYERS, _SLOWEST_LAYERS = 120, 40
_MOST_OUTPUTS = 24
_WIDE, _NARROW = 90, 70  # below these widths, the layers' table gives up columns
_VALUES_SHOWN = 4
_WIDE_RANGE = 1.14


def print_result(
    console: Console,
    result: Result,
    *,
    with_uart: bool,
    advice: Advice | None = None,
    comparison: "BaselineChanges | None" = None,
) -> None:
    """The details come first, so that the summary is what stays on the screen."""
    inferences = result.inferences
    if with_uart and result.uart:
        _print_uart(console, result.uart)
    for inference in inferences:
        whose = f" of {inference.name}" if len(inferences) > 1 else ""
        show(console, layers_table(inference.layers, inference.latency_ms, whose, console.width))
        show(console, _outputs(inference, whose, console.width // 4))
    show(console, memory_table(result.cores))
    if result.jobs:
        from npusim.report.schedule import schedule_tables

        show(console, *schedule_tables(result.jobs, console.width))
    if advice and advice.is_thorough:
        show(console, _changes(advice))
    if comparison:
        from npusim.report.baseline import change_tables

        show(console, *change_tables(comparison, console.width // 4))
    show(console, table("Summary", (), summary(result, advice)))
    checks = (c for c in result.checks if not c.passed or c.kind is not Kind.FIRMWARE)
    show(console, checks_table(checks))
    print_fixes(console, (check for check in result.checks if not check.passed))


def summary(result: Result, advice: Advice | None) -> Iterator[tuple[str, str]]:
    yield from _facts(result, result.inferences)
    if advice:
        yield from (("advice", line) for line in _advice_lines(advice))


def _print_uart(console: Console, uart: str) -> None:
    lines = uart.replace("\r", "").expandtabs().splitlines()
    if len(lines) > _UART_LINES:
        cut = f"... {len(lines) - _UART_LINES:,} more lines; --uart FILE saves them all ..."
        lines[_UART_LINES // 2 : -_UART_LINES // 2] = [cut]
    console.print("UART", style="bold")
    console.out(plain("\n".join(lines)) + "\n")


def layers_table(
    layers: Sequence[Layer], latency_ms: float | None, whose: str, width: int
) -> Table:
    title = f"Layers{whose}"
    total_ms = latency_ms or sum(layer.time_ms for layer in layers) or 1
    if len(layers) > _MOST_LAYERS:
        slowest = set(map(id, sorted(layers, key=lambda layer: -layer.time_ms)[:_SLOWEST_LAYERS]))
        title += f": the slowest {_SLOWEST_LAYERS} of {len(layers):,}; --json has all"
        layers = [layer for layer in layers if id(layer) in slowest]
    headers = "layer", "operator", "unit>", "cycles>", "time>", "MAC use>", "waste>", "bound by"
    hidden = ["unit>"] * (width < _WIDE) + ["operator", "waste>"] * (width < _NARROW)
    rows = [row for layer in layers for row in _layer_rows(layer, total_ms)]
    # The names get the room that is left once a long remark has been wrapped.
    others = [column for column in zip(headers, *rows, strict=True) if column[0] not in hidden][1:]
    room = width - sum(2 + min(17, max(len(cell.rstrip(">")) for cell in each)) for each in others)
    for row in rows:
        row[0] = shortened(row[0], max(10, room))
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


def _outputs(inference: Inference, whose: str, name_width: int) -> Table:
    rows, tensors, crcs = [], inference.output_tensors, inference.crc32
    if len(tensors) > _MOST_OUTPUTS:
        whose += f": the first {_MOST_OUTPUTS} of {len(tensors):,}; --json has all"
    for index, tensor in enumerate(tensors[:_MOST_OUTPUTS]):
        described = shortened(tensor.name, name_width), shape_text(tensor.shape), tensor.dtype
        if inference.outputs:
            rows.append((*described, crcs[index], _values(inference, index)))
        else:
            rows.append((*described, "", "not computed"))
    return table(f"Outputs{whose}", ("output", "shape>", "type>", "crc32>", "values"), rows)


def _values(inference: Inference, number: int) -> str:
    output, tensor = inference.outputs[number], inference.output_tensors[number]
    if top := top_classes(inference, number, 3):
        return "top: " + ", ".join(f"#{index} {score:.3g}" for index, score in top)
    first = dequantise(output, tensor).ravel()[:_VALUES_SHOWN].tolist()
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in first]
    return ", ".join(texts) + (", ..." if output.size > _VALUES_SHOWN else "")


def _changes(advice: Advice) -> Table:
    rows = (
        (
            "\n  ".join([each.change, *([each.note] if each.note else _options(each))]),
            "" if each.time_ms is None else milliseconds(each.time_ms),
            "" if each.gain_percent is None else f"{each.gain_percent:.1f}%",
        )
        for each in advice.changes
    )
    return table(f"Changes, and the {advice.measure}", ("change", "ms>", "gain>"), rows)


def _options(change: Suggestion) -> list[str]:
    return [
        f"--set {key}={value:.10g}" if isinstance(value, float) else f"--set {key}={value}"
        for key, value in change.settings.items()
    ]


def _advice_lines(advice: Advice) -> Iterator[str]:
    worthwhile = [each for each in advice.changes if each.is_worthwhile]
    for of in dict.fromkeys(each.of for each in worthwhile):
        best = next(each for each in worthwhile if each.of == of)
        gain = f"by {best.gain_percent:.0f}%, to {milliseconds(best.time_ms or 0)} ms"
        how = _options(best) or ["the model must be trained again"] * best.needs_training
        yield "\n".join([f"with {best.change}, the {advice.measure} falls {gain}", *how])
    if advice.is_thorough and not worthwhile:
        yield f"no change that was simulated gains {WORTHWHILE_PERCENT}%"
    left = (each for each in advice.changes if each.of == "model" and each.gain_percent is None)
    yield from (f"{each.change} ({each.note})" for each in left)
    untried = [each for each in advice.changes if each.gain_percent is None and not each.note]
    if untried:
        more = "more " * any(each.gain_percent is not None for each in advice.changes)
        count = f"{len(untried)} {more}change{'s' * (len(untried) > 1)}"
        yield f"--advise simulates {count}, first {untried[0].change}"


def _facts(result: Result, inferences: Sequence[Inference]) -> Iterator[tuple[str, str]]:
    confidence = result.confidence
    for core in result.cores:
        yield f"core {core.name}" if core.name else "platform", _platform_text(core.platform)
    for inference in inferences:
        yield "model", inference.name + f", on {inference.core}" * (len(result.cores) > 1)
        notes = list(dict.fromkeys(inference.input_notes))
        yield from (("input", note) for note in notes)
        yield from _times(inference)
    yield from (("arena", _arena(use)) for use in result.memory if len(use.parts) > 1)
    if result.load:
        yield "load", ", ".join(f"{part} {100 * share:.1f}%" for part, share in result.load.items())
    if result.mean_power_mw is not None:
        yield "mean power", f"{milliseconds(result.mean_power_mw)} mW, from your powers"
    if confidence.typical_error_percent is not None:
        typical, worst = confidence.typical_error_percent, confidence.worst_error_percent
        yield "error", f"{typical:g}% typically, {worst:g}% at worst, against {confidence.against}"
    yield from (("note", note) for note in (*confidence.caveats, *result.notes))


def _platform_text(platform: Platform) -> str:
    host = f"{platform.cpu} at {platform.host_mhz:g} MHz"
    host += f", {platform.runtime}" * (platform.runtime != TFLM_CMSIS_NN)
    npu = f"{platform.npu} at {platform.npu_mhz:g} MHz, {platform.memory_mode}"
    return f"{platform.name}: {npu if platform.spec else 'no NPU'}; {host}"


def _operator_text(operator: str) -> str:
    """ExecuTorch's names differ after their library, and at the start of what is left."""
    _, _, name = operator.partition("::")
    return name.removesuffix("_per_tensor").removeprefix("quantized_")[:17] or shortened(
        operator, 17
    )


def _arena(use: MemoryUse) -> str:
    parts = ", ".join(f"{name} {size:,}" for name, size in use.parts.items() if size)
    whose = f"{', '.join(use.jobs)}: " * bool(use.jobs)
    return (
        f"{whose}give the firmware {use.needed_bytes:,} bytes; it uses {use.used_bytes:,}: {parts}"
    )


def latency_text(inference: Inference) -> str:
    """The range is shown where it is wide enough to matter."""
    latency_ms = inference.latency_ms or 0
    low, high = inference.latency_range_ms or (latency_ms, latency_ms)
    text = f"{milliseconds(latency_ms)} ms"
    return text + f" (on a board, {milliseconds(low)} to {milliseconds(high)} ms)" * (
        high > _WIDE_RANGE * latency_ms
    )


def _times(inference: Inference) -> Iterator[tuple[str, str]]:
    if inference.latency_ms is None:
        yield "latency", "none, as the firmware failed"
        return
    platform, npu, host = inference.platform, inference.npu, inference.host
    yield "latency", latency_text(inference)
    if inference.energy_uj is not None:
        yield (
            "energy",
            f"{milliseconds(inference.energy_uj)} uJ for each inference, from your powers",
        )
    if platform.spec:
        npu_ms = milliseconds(npu.active_cycles / platform.npu_mhz / 1e3)
        yield "NPU", f"{npu_ms} ms: {npu.active_cycles:,} active cycles of {npu.total_cycles:,}"
    driver = f", {host.driver_cycles:,} of them in the driver" if host.driver_cycles else ""
    yield (
        "host",
        f"{milliseconds(host.cycles / platform.host_mhz / 1e3)} ms: {host.cycles:,} cycles{driver}",
    )
    bound_ns = Counter(driver=round(1e3 * host.driver_cycles / platform.host_mhz))
    for layer in inference.layers:
        bound_ns[layer.bound] += round(1e6 * layer.time_ms)
    if platform.spec and bound_ns.total():
        shares = ((cause, ns / 1e6 / inference.latency_ms) for cause, ns in bound_ns.most_common())
        yield "bound by", ", ".join(f"{cause} {percent(s)}" for cause, s in shares if s >= 0.005)
