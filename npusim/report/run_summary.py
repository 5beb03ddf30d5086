"""The summary of a run, which the terminal and the page both show."""

from collections import Counter
from collections.abc import Iterator

from npusim.config.platform import TFLM_CMSIS_NN, Platform
from npusim.models.needs import MemoryUse
from npusim.report.advice import advice_lines
from npusim.report.wording import milliseconds, percent, shortened
from npusim.result.records import Inference, Result
from npusim.studies.advice.records import Advice

_SLOWEST_NAME_WIDTH = 50
_WIDE_RANGE = 1.14


def summary(result: Result, advice: Advice | None) -> Iterator[tuple[str, str]]:
    yield from _figures(result)
    yield from _setting(result)
    if advice:
        yield from (("advice", line) for line in advice_lines(advice))


def _figures(result: Result) -> Iterator[tuple[str, str]]:
    """Of several jobs, each gets only its latency and what bounds that most."""
    confidence, has_several = result.confidence, len(result.inferences) > 1
    for each in result.inferences:
        whose = f"{each.name}{f' on {each.core}' * bool(each.core)}, alone: " * has_several
        if each.latency_ms is None:
            yield "latency", f"{whose}none, as the firmware failed"
            continue
        bound = "".join(f"; bound by {share}" for share in _bounds(each)[:1]) * has_several
        yield "latency", whose + _latency_text(each) + bound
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


def _arena(use: MemoryUse) -> str:
    parts = ", ".join(f"{name} {size:,}" for name, size in use.parts.items() if size)
    whose = f"{', '.join(use.jobs)}: " * bool(use.jobs)
    sizes = f"{use.needed_bytes:,} bytes; it uses {use.used_bytes:,}"
    return f"{whose}give the firmware {sizes}:\n{parts}"


def _latency_text(inference: Inference) -> str:
    """The range is shown where it is wide enough to matter."""
    latency_ms = inference.latency_ms or 0
    low, high = inference.latency_range_ms or (latency_ms, latency_ms)
    text = f"{milliseconds(latency_ms)} ms"
    if high > _WIDE_RANGE * latency_ms:
        text += f" (on a board, {milliseconds(low)} to {milliseconds(high)} ms)"
    return text


def _times(inference: Inference) -> Iterator[tuple[str, str]]:
    platform, npu, host = inference.platform, inference.npu, inference.host
    if platform.spec:
        npu_ms = milliseconds(npu.active_cycles / platform.npu_mhz / 1e3)
        yield "NPU", f"{npu_ms} ms: {npu.active_cycles:,} active cycles of {npu.total_cycles:,}"
    share = "all" if host.driver_cycles == host.cycles else f"{host.driver_cycles:,}"
    driver = f", {share} of them in the driver" if host.driver_cycles else ""
    host_ms = milliseconds(host.cycles / platform.host_mhz / 1e3)
    yield "host", f"{host_ms} ms: {host.cycles:,} cycles{driver}"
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
