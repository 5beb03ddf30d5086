"""How far to trust an estimate. docs/accuracy.md has the measurements behind the figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npusim.arch.areas import Area
from npusim.arch.spec import U55
from npusim.arch.timing import timing_rules
from npusim.config.platform import DEDICATED_SRAM, Platform
from npusim.program.operations import Convolution, Dma, Kernel, Pooling, Resize, Upscale
from npusim.result.records import Confidence, Evidence, Inference, Layer

_NOTICEABLE_SHARE = 0.02  # of the NPU's time
_NOTICEABLE_HOST_SHARE = 0.1  # of all the layers' time
_NOT_TIMING = {"size_kib", "base_address", "vela", "measured"}
_OF_THE_BOARD = Evidence.MEASURED, Evidence.FITTED
# These three are judgements, which docs/boards.md explains.
_UNMEASURED_FACTORS = {Evidence.FITTED: 1.2, Evidence.OTHER_SETTINGS: 1.5, Evidence.NONE: 1.5}
_ROUGH_FACTOR = 2
_LATE_ROUND_TRIPS = 2  # by which Linux can delay a call
_HOST_ERROR_PERCENT = 11, 26  # mean and worst on a network left out of the fit; see docs/host.md


def confidence_in(
    inferences: Sequence[Inference], platform: Platform, preset: Platform
) -> Confidence:
    """`preset` is the platform without the user's changes."""
    layers = [layer for inference in inferences for layer in inference.layers]
    on_host = [layer for layer in layers if layer.unit == "cpu"]
    rough = [layer for layer in on_host if layer.rough]
    operators = ", ".join(dict.fromkeys(layer.operator for layer in rough))
    caveats = [f"the host's time is rough for {operators}"] if rough else []
    least_ms = _NOTICEABLE_HOST_SHARE * _time_ms(layers)
    evidence = _evidence(platform, preset)
    if platform.spec is None or 0 < len(on_host) == len(layers):
        if _time_ms(rough) >= least_ms:
            return Confidence(None, None, "", caveats, evidence)
        return Confidence(*_HOST_ERROR_PERCENT, "measured Cortex-M boards", caveats, evidence)
    measured = platform.measured_error_percent if evidence in _OF_THE_BOARD else None
    if _time_ms(on_host) > least_ms and not measured:
        caveats.append(
            "the error given is the NPU's: host operators are off by {}% typically and {}% at "
            "worst, and by more where they are rough".format(*_HOST_ERROR_PERCENT)
        )
    caveats += _platform_caveats(platform, preset, evidence)
    if features := _unmeasured_features(inferences):
        caveats.append(f"no measurement covers the timing of {', '.join(features)}")
    if measured:
        return Confidence(*measured, "this board", caveats, evidence)
    rules = timing_rules(platform.spec)
    errors = rules.typical_error_percent, rules.worst_error_percent
    return Confidence(*errors, "Arm's model of this NPU", caveats, evidence)


def least_sure(confidences: Sequence[Confidence]) -> Confidence:
    """Speak for a whole chip, with the caveats of all its parts."""
    weakest = max(confidences, key=lambda each: list(Evidence).index(each.evidence))
    caveats = dict.fromkeys(caveat for each in confidences for caveat in each.caveats)
    return replace(weakest, caveats=list(caveats))


def latency_range_ms(
    inference: Inference, platform: Platform, confidence: Confidence
) -> tuple[float, float] | None:
    """Where a board's latency should lie. Each part of the time is as sure as its evidence."""
    if inference.latency_ms is None:
        return None
    on_host = [layer for layer in inference.layers if layer.unit == "cpu"]
    host_ms, rough_ms = _time_ms(on_host), _time_ms([each for each in on_host if each.rough])
    factor = 1 + (confidence.worst_error_percent or 0) / 100
    if confidence.evidence in _UNMEASURED_FACTORS:
        factor = max(factor, _UNMEASURED_FACTORS[confidence.evidence])
    parts = [
        (inference.latency_ms - host_ms, factor),
        (host_ms - rough_ms, max(factor, 1 + _HOST_ERROR_PERCENT[1] / 100)),
        (rough_ms, max(factor, _ROUGH_FACTOR)),
    ]
    late_ms = _LATE_ROUND_TRIPS * len(inference.timeline.npu) * platform.driver.round_trip_us / 1e3
    return sum(ms / by for ms, by in parts), sum(ms * by for ms, by in parts) + late_ms


def _evidence(platform: Platform, preset: Platform) -> Evidence:
    if not platform.measured_error_percent:
        is_reference = platform.reference_system and not platform.fitted_only
        return Evidence.REFERENCE if is_reference else Evidence.NONE
    if _unmeasured_changes(platform, preset):
        return Evidence.OTHER_SETTINGS
    return Evidence.FITTED if platform.fitted_only else Evidence.MEASURED


def _time_ms(layers: Sequence[Layer]) -> float:
    return sum(layer.time_ms for layer in layers)


def _platform_caveats(platform: Platform, preset: Platform, evidence: Evidence) -> Iterator[str]:
    if platform.npu_timing.model_dump(exclude_none=True):
        yield "hypothetical hardware: npu_timing changes the NPU itself"
    is_usual = not platform.spec or platform.spec.generation == U55 or evidence in _OF_THE_BOARD
    if platform.spec and not is_usual and platform.memory_mode != DEDICATED_SRAM:
        yield f"no measurement covers {platform.spec.generation.name} in {platform.memory_mode}"
    if platform.npus and platform.npu not in platform.npus:
        yield f"hypothetical hardware: {platform.name} does not come with {platform.npu}"
    if evidence is Evidence.NONE:
        yield (
            f"the error on {platform.name} itself is unmeasured, and may be far larger; "
            "see npusim calibrate"
        )
    elif evidence is Evidence.FITTED:
        yield (
            f"{platform.name} was measured only on the networks that it was fitted to, so the "
            "error on others is a judgement"
        )
    elif evidence is Evidence.OTHER_SETTINGS:
        changes = _unmeasured_changes(platform, preset)
        yield (
            f"{platform.name} was measured with other settings ({', '.join(changes)}), so the "
            "error with these is unmeasured, and may be far larger"
        )


def _unmeasured_changes(platform: Platform, preset: Platform) -> list[str]:
    """How a platform differs from the one that was measured, in anything that moves its time."""
    if platform.measured_error_percent != preset.measured_error_percent:
        return []  # the user gives the error of these very settings

    used = sorted({platform.memory_of(area) for area in Area})

    def timing(each: Platform) -> dict[str, object]:
        memories = (each.memories[name] for name in used if name in preset.memories)
        return {
            "the NPU": (each.npu_timing, each.npu in (each.npus or [each.npu])),
            "the clocks": each.npu_mhz,  # the host's cycles hold at any clock
            "the host": (each.cpu, each.runtime, each.host_operator_scale, each.driver),
            "the memories": [memory.model_dump(exclude=_NOT_TIMING) for memory in memories],
        }

    def is_covered(area: Area) -> bool:
        name, usual = platform.memory_of(area), preset.memory_of(area)
        is_same = (name, platform.port_of(area)) == (usual, preset.port_of(area))
        return is_same or platform.memories[name].measured

    measured = timing(preset) | {"the NPU": (preset.npu_timing, True)}
    changes = [name for name, value in timing(platform).items() if value != measured[name]]
    return changes + ["the placement"] * (not all(map(is_covered, Area)))


def _unmeasured_features(inferences: Sequence[Inference]) -> list[str]:
    cycles: dict[str, int] = {}
    timings = [span.timing for inference in inferences for span in inference.timeline.npu]
    known: dict[object, set[str]] = {}  # like steps share their busy cycles, and their features
    for step in (step for timing in timings for step in timing.steps):
        if (key := id(step.busy_cycles)) not in known:
            known[key] = {each for operation in step.operations for each in _features(operation)}
        for feature in known[key]:
            cycles[feature] = cycles.get(feature, 0) + step.end - step.start
    least = _NOTICEABLE_SHARE * sum(timing.active_cycles for timing in timings)
    return sorted(feature for feature, spent in cycles.items() if spent > least)


def _features(operation: Kernel | Dma) -> Iterator[str]:
    if isinstance(operation, Dma):
        if operation.index or operation.source.shape[:2] != (1, 1):
            yield "strided DMA"
        return
    compute = operation.compute
    if isinstance(compute, Convolution | Pooling):
        window = compute.window
        if operation.ifm and operation.ifm.dtype.itemsize == 2:
            yield "16-bit data"
        if max(window.y.dilation, window.x.dilation) > 1:
            yield "dilation"
        if isinstance(compute, Convolution) and len(window.x.subkernels()) > 1:
            yield "kernels wider than 8"
        if isinstance(compute, Convolution) and window.upscale is Upscale.ZEROS:
            yield "transposed convolution"
    if isinstance(compute, Convolution) and compute.weights is None:
        yield "matmul"
    if isinstance(compute, Resize) and compute.bilinear:
        yield "bilinear resize"
    if operation.output.reorders:
        yield "transposes"
