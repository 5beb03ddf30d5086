"""The tables of `npusim run`."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table

from firmware_model.hal import Array
from firmware_model.tflm.model import Tensor
from npusim.report.console import (
    checks_table,
    milliseconds,
    percent,
    plain,
    shape_text,
    shortened,
    show,
    size_text,
    table,
)
from npusim.result.records import Inference, Layer, Result, dequantise, top_classes

_UART_LINES = 80
_VALUES_SHOWN = 4


def print_result(console: Console, result: Result, *, with_uart: bool, advice: str = "") -> None:
    """The details come first, so that the summary is what stays on the screen."""
    inferences = [job.alone for job in result.jobs] or [result]
    if with_uart and result.uart:
        _print_uart(console, result.uart)
    for inference in inferences:
        whose = f" of {inference.name}" if len(inferences) > 1 else ""
        show(console, _layers(inference, whose), _outputs(inference, whose))
    show(console, _memory(result), _jobs(result))
    show(console, table("Summary", (), _summary(result, inferences, advice)))
    show(
        console, checks_table(c for c in result.checks if not c.passed or "firmware" not in c.name)
    )


def _print_uart(console: Console, uart: str) -> None:
    lines = uart.replace("\r", "").expandtabs().splitlines()
    if len(lines) > _UART_LINES:
        cut = f"... {len(lines) - _UART_LINES:,} more lines; --uart FILE saves them all ..."
        lines[_UART_LINES // 2 : -_UART_LINES // 2] = [cut]
    console.print("UART", style="bold")
    console.out(plain("\n".join(lines)) + "\n")


def _layers(inference: Inference, whose: str) -> Table:
    total_ms = inference.latency_ms or sum(layer.time_ms for layer in inference.layers) or 1
    headers = "layer", "operator", "unit>", "cycles>", "time>", "MAC use>", "waste>", "bound by"
    rows = [
        (
            shortened(layer.name, 24),
            shortened(layer.operator, 20),
            layer.unit,
            f"{'~' * layer.rough}{layer.cycles:,}",
            f"{100 * layer.time_ms / total_ms:.1f}%",
            percent(layer.mac_utilisation),
            percent(layer.padding_waste),
            _bound(layer),
        )
        for layer in inference.layers
    ]
    return table(f"Layers{whose}", headers, rows)


def _bound(layer: Layer) -> str:
    remarks = [*filter(None, [layer.note]), *["rough"] * layer.rough]
    return layer.bound + (f" ({'; '.join(remarks)})" if remarks else "")


def _outputs(inference: Inference, whose: str) -> Table:
    rows = []
    for index, tensor in enumerate(inference.output_tensors):
        described = shortened(tensor.name, 24), shape_text(tensor.shape), tensor.dtype
        if inference.outputs:
            rows.append(
                (*described, inference.crc32[index], _values(inference.outputs[index], tensor))
            )
        else:
            rows.append((*described, "", "not computed"))
    return table(f"Outputs{whose}", ("output", "shape>", "type>", "crc32>", "values"), rows)


def _values(output: Array, tensor: Tensor) -> str:
    if top := top_classes(output, tensor, 3):
        return "top: " + ", ".join(f"#{index} {score:.3g}" for index, score in top)
    first = dequantise(output, tensor).ravel()[:_VALUES_SHOWN].tolist()
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in first]
    return ", ".join(texts) + (", ..." if output.size > _VALUES_SHOWN else "")


def _memory(result: Result) -> Table:
    rows = (
        (
            use.area,
            use.memory,
            size_text(use.used_bytes),
            size_text(use.size_bytes),
            "yes" if use.fits else "NO",
        )
        for use in result.memory
    )
    return table("Memory", ("area", "in", "needs>", "memory has>", "fits"), rows)


def _jobs(result: Result) -> Table:
    headers = (
        "job",
        "priority>",
        "period>",
        "deadline>",
        "released>",
        "missed>",
        "median>",
        "99%>",
        "worst>",
    )
    rows = (
        (
            job.name,
            job.priority,
            *(f"{limit:g}" if limit else "" for limit in (job.period_ms, job.deadline_ms)),
            f"{job.released:,}",
            f"{job.missed:,}",
            *map(
                milliseconds, (job.median_response_ms, job.p99_response_ms, job.worst_response_ms)
            ),
        )
        for job in result.jobs
    )
    return table("Response times (ms)", headers, rows)


def _summary(
    result: Result, inferences: Sequence[Inference], advice: str
) -> Iterator[tuple[str, str]]:
    platform, confidence = result.platform, result.confidence
    host = f"{platform.cpu} at {platform.host_mhz:g} MHz"
    npu = (
        f"{platform.npu} at {platform.npu_mhz:g} MHz, {platform.memory_mode}"
        if platform.spec
        else "no NPU"
    )
    yield "platform", f"{platform.name}: {npu}; {host}"
    for inference in inferences:
        yield "model", inference.name
        notes = list(dict.fromkeys(inference.input_notes))
        yield from (("input", note) for note in notes)
        yield from _times(inference, result)
    if result.load:
        yield "load", ", ".join(f"{part} {100 * share:.1f}%" for part, share in result.load.items())
    if confidence.typical_error_percent is not None:
        errors = f"{confidence.typical_error_percent:g}% typically, {confidence.worst_error_percent:g}% at worst"
        yield "error", f"{errors}, against {confidence.against}"
    yield from (("note", note) for note in (*confidence.caveats, *result.notes))
    if advice:
        yield "advice", advice


def _times(inference: Inference, result: Result) -> Iterator[tuple[str, str]]:
    if inference.latency_ms is None:
        yield "latency", "none, as the firmware failed"
        return
    platform, npu, host = result.platform, inference.npu, inference.host
    yield "latency", f"{milliseconds(inference.latency_ms)} ms"
    if platform.spec:
        npu_ms = milliseconds(npu.active_cycles / platform.npu_mhz / 1e3)
        yield "NPU", f"{npu_ms} ms: {npu.active_cycles:,} active cycles of {npu.total_cycles:,}"
    driver = f", {host.driver_cycles:,} of them in the driver" if host.driver_cycles else ""
    yield (
        "host",
        f"{milliseconds(host.cycles / platform.host_mhz / 1e3)} ms: {host.cycles:,} cycles{driver}",
    )
