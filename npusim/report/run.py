"""The tables of `npusim run`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from npusim.config.platform import TFLM_CMSIS_NN, Platform
from npusim.findings import Kind, Severity
from npusim.models.needs import MemoryUse
from npusim.report.cells import plain
from npusim.report.console import (
    answer_first,
    checks_table,
    milliseconds,
    names_of,
    percent,
    print_fixes,
    shape_text,
    shortened,
    show,
    table,
    table_without,
    told_apart,
)
from npusim.report.memory import memory_table
from npusim.result.records import Inference, Layer, Result, dequantise, top_classes
from npusim.studies.advice.records import WORTHWHILE_PERCENT, Advice, Suggestion

if TYPE_CHECKING:
    from npusim.studies.baseline import BaselineChanges

_UART_LINES = 80
_MOST_LAYERS, _SLOWEST_LAYERS = 120, 40
_LAYERS_OF_A_JOB = 5
_MOST_OUTPUTS = 24
_WIDE, _NARROW = 90, 70  # below these widths, the layers' table gives up columns
_VALUES_SHOWN = 4
_SLOWEST_NAME_WIDTH = 50
_WIDE_RANGE = 1.14


def print_result(
    console: Console,
    result: Result,
    *,
    with_uart: bool,
    advice: Advice | None = None,
    comparison: "BaselineChanges | None" = None,
) -> None:
    """Say whether it works and fits, then how fast it is, and then where the time goes."""
    with answer_first(console, _answer(result), result.passed):
        _print_verdicts(console, result)
        show(console, table("Summary", (), summary(result, advice)))
        if advice and advice.is_thorough:
            show(console, _changes(advice))
        if comparison:
            from npusim.report.baseline import change_tables

            show(console, *change_tables(comparison, console.width // 4))
        show(console, memory_table(result.cores))
        _print_inferences(console, result.inferences)
        if with_uart and result.uart:
            _print_uart(console, result.uart)


def summary(result: Result, advice: Advice | None) -> Iterator[tuple[str, str]]:
    yield from _figures(result)
    yield from _setting(result)
    if advice:
        yield from (("advice", line) for line in _advice_lines(advice))


def _answer(result: Result) -> str:
    count = len(result.inferences)
    who = result.name if count == 1 else f"The scenario of {count} jobs"
    board = " and ".join(dict.fromkeys(core.platform.name for core in result.cores))
    if failed := names_of(result.findings, Severity.FAIL):
        return f"{who} fails on {board}.\nFailed: {failed}."
    fits = all(c.platform.enforce_sizes and use.fits for c in result.cores for use in c.memory)
    lines = [f"{who} runs{' and fits' * fits} on {board}"]
    if any(job.deadline_ms for job in result.jobs):
        lines.append("Every deadline is met")
    if count == 1 and result.latency_ms is not None and result.latency_range_ms:
        latency, low, high = map(milliseconds, (result.latency_ms, *result.latency_range_ms))
        lines.append(f"An inference takes {latency} ms. On a board, expect {low} to {high} ms")
    if close := [each.name for each in result.findings if each.is_close]:
        lines.append(f"Too close to call: {', '.join(dict.fromkeys(close))}")
    if unchecked := names_of(result.findings, Severity.UNCHECKED):
        lines.append(f"Not checked: {unchecked}")
    return "\n".join(f"{line}." for line in lines)


def _print_verdicts(console: Console, result: Result) -> None:
    if result.jobs:
        from npusim.report.schedule import schedule_tables

        show(console, *schedule_tables(result.jobs, console.width))
    checks = [c for c in result.checks if not c.passed or c.kind is not Kind.FIRMWARE]
    show(console, checks_table(sorted(checks, key=lambda check: check.passed)))
    print_fixes(console, (check for check in checks if not check.passed))


def _print_inferences(console: Console, inferences: Sequence[Inference]) -> None:
    has_several = len(inferences) > 1
    for each in inferences:
        whose = f" of {each.name}" * has_several
        shown = _LAYERS_OF_A_JOB if has_several else None
        show(console, layers_table(each.layers, each.latency_ms, whose, console.width, shown))
        show(console, _outputs(each, whose, console.width // 4))


def _print_uart(console: Console, uart: str) -> None:
    lines = uart.replace("\r", "").expandtabs().splitlines()
    if len(lines) > _UART_LINES:
        cut = f"... {len(lines) - _UART_LINES:,} more lines; --uart FILE saves them all ..."
        lines[_UART_LINES // 2 : -_UART_LINES // 2] = [cut]
    console.print("UART", style="bold")
    console.out(plain("\n".join(lines)) + "\n")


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
    room = width - sum(2 + min(17, max(len(cell.rstrip(">")) for cell in each)) for each in others)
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


def _outputs(inference: Inference, whose: str, name_width: int) -> Table:
    rows, tensors, crcs = [], inference.output_tensors, inference.crc32
    if len(tensors) > _MOST_OUTPUTS:
        whose += f": the first {_MOST_OUTPUTS} of {len(tensors):,}; --json has all"
    for index, tensor in enumerate(tensors[:_MOST_OUTPUTS]):
        described = shortened(tensor.name, name_width), shape_text(tensor.shape), tensor.dtype
        if inference.outputs:
            rows.append((*described, crcs[index], values_text(inference, index)))
        else:
            rows.append((*described, "", "not computed"))
    return table(f"Outputs{whose}", ("output", "shape>", "type>", "crc32>", "values"), rows)


def values_text(inference: Inference, number: int) -> str:
    output, tensor = inference.outputs[number], inference.output_tensors[number]
    if top := top_classes(inference, number, 3):
        return "top: " + ", ".join(f"#{index} {score:.3g}" for index, score in top)
    first = dequantise(output, tensor).ravel()[:_VALUES_SHOWN].tolist()
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in first]
    return ", ".join(texts) + (", ..." if output.size > _VALUES_SHOWN else "")


def _changes(advice: Advice) -> Table:
    rows = (
        (
            "\n  ".join([each.change, *([each.note] if each.note else change_options(each))]),
            "" if each.time_ms is None else milliseconds(each.time_ms),
            "" if each.gain_percent is None else f"{each.gain_percent:.1f}%",
        )
        for each in advice.changes
    )
    return table(f"Changes, and the {advice.measure}", ("change", "ms>", "gain>"), rows)


def change_options(change: Suggestion) -> list[str]:
    return [
        f"--set {key}={value:.10g}" if isinstance(value, float) else f"--set {key}={value}"
        for key, value in change.settings.items()
    ]


def _advice_lines(advice: Advice) -> Iterator[str]:
    worthwhile = [each for each in advice.changes if each.is_worthwhile]
    for of in dict.fromkeys(each.of for each in worthwhile):
        best = next(each for each in worthwhile if each.of == of)
        gain = f"by {best.gain_percent:.0f}%, to {milliseconds(best.time_ms or 0)} ms"
        how = change_options(best) or ["the model must be trained again"] * best.needs_training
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


def _figures(result: Result) -> Iterator[tuple[str, str]]:
    """Of several jobs, each gets only its latency and what bounds that most."""
    confidence, has_several = result.confidence, len(result.inferences) > 1
    for each in result.inferences:
        whose = f"{each.name}{f' on {each.core}' * bool(each.core)}, alone: " * has_several
        if each.latency_ms is None:
            yield "latency", f"{whose}none, as the firmware failed"
            continue
        bound = "".join(f"; bound by {share}" for share in _bounds(each)[:1]) * has_several
        yield "latency", whose + latency_text(each) + bound
        if each.energy_uj is not None:
            energy = milliseconds(each.energy_uj)
            yield "energy", f"{whose}{energy} uJ for each inference, from your powers"
    is_timed = any(each.latency_ms is not None for each in result.inferences)
    if is_timed and confidence.typical_error_percent is not None:
        typical, worst = confidence.typical_error_percent, confidence.worst_error_percent
        yield "error", f"{typical:g}% typically, {worst:g}% at worst, against {confidence.against}"
    if not has_several and result.latency_ms is not None:
        yield from _times(result)
    if result.load:
        yield "load", ", ".join(f"{part} {100 * share:.1f}%" for part, share in result.load.items())
    if result.mean_power_mw is not None:
        yield "mean power", f"{milliseconds(result.mean_power_mw)} mW, from your powers"
    yield from (("arena", _arena(use)) for use in result.memory if len(use.parts) > 1)


def _setting(result: Result) -> Iterator[tuple[str, str]]:
    for core in result.cores:
        yield f"core {core.name}" if core.name else "platform", platform_text(core.platform)
    for inference in result.inferences:
        whose = f"{inference.name}: " * (len(result.inferences) > 1)
        yield from (("input", whose + note) for note in dict.fromkeys(inference.input_notes))
    yield from (("note", note) for note in (*result.confidence.caveats, *result.notes))


def platform_text(platform: Platform) -> str:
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
    sizes = f"{use.needed_bytes:,} bytes; it uses {use.used_bytes:,}"
    return f"{whose}give the firmware {sizes}:\n{parts}"


def latency_text(inference: Inference) -> str:
    """The range is shown where it is wide enough to matter."""
    latency_ms = inference.latency_ms or 0
    low, high = inference.latency_range_ms or (latency_ms, latency_ms)
    text = f"{milliseconds(latency_ms)} ms"
    return text + f" (on a board, {milliseconds(low)} to {milliseconds(high)} ms)" * (
        high > _WIDE_RANGE * latency_ms
    )


def _times(inference: Inference) -> Iterator[tuple[str, str]]:
    platform, npu, host = inference.platform, inference.npu, inference.host
    if platform.spec:
        npu_ms = milliseconds(npu.active_cycles / platform.npu_mhz / 1e3)
        yield "NPU", f"{npu_ms} ms: {npu.active_cycles:,} active cycles of {npu.total_cycles:,}"
    share = "all" if host.driver_cycles == host.cycles else f"{host.driver_cycles:,}"
    driver = f", {share} of them in the driver" if host.driver_cycles else ""
    yield (
        "host",
        f"{milliseconds(host.cycles / platform.host_mhz / 1e3)} ms: {host.cycles:,} cycles{driver}",
    )
    if len(inference.layers) > 1 and inference.latency_ms:
        slowest = max(inference.layers, key=lambda layer: layer.time_ms)
        part = f"{100 * slowest.time_ms / inference.latency_ms:.1f}% of the time"
        yield "slowest", f"{shortened(slowest.name, _SLOWEST_NAME_WIDTH)}: {part}"
    if bounds := _bounds(inference):
        yield "bound by", ", ".join(bounds)


def _bounds(inference: Inference) -> list[str]:
    """Each cause with its share of the latency, the largest first."""
    platform = inference.platform
    if not (platform.spec and inference.latency_ms):
        return []
    bound_ns = Counter(driver=round(1e3 * inference.host.driver_cycles / platform.host_mhz))
    for layer in inference.layers:
        bound_ns[layer.bound] += round(1e6 * layer.time_ms)
    shares = ((cause, ns / 1e6 / inference.latency_ms) for cause, ns in bound_ns.most_common())
    return [f"{cause} {percent(share)}" for cause, share in shares if share >= 0.005]
