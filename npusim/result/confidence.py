"""How far to trust an estimate. docs/accuracy.md has the measurements behind the figures."""

from collections.abc import Iterator, Sequence

from npusim.arch.areas import Area
from npusim.arch.spec import U55
from npusim.arch.timing import timing_rules
from npusim.config.platform import DEDICATED_SRAM, Platform
from npusim.program.operations import (
    Convolution,
    Dma,
    Kernel,
    Pooling,
    Resize,
    Upscale,
)
from npusim.result.records import Confidence, Inference, Layer

_NOTICEABLE_SHARE = 0.02  # of the NPU's time
_NOTICEABLE_HOST_SHARE = 0.1  # of all the layers' time
_NOT_TIMING = {"size_kib", "base_address", "vela"}
_HOST_ERROR_PERCENT = 7, 20  # typical and worst; docs/host.md has the measurements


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
    if platform.spec is None or 0 < len(on_host) == len(layers):
        if _time_ms(rough) >= least_ms:
            return Confidence(None, None, "", caveats)
        return Confidence(*_HOST_ERROR_PERCENT, "measured Cortex-M boards", caveats)
    if _time_ms(on_host) > least_ms:
        caveats.append(
            "the error given is the NPU's: host operators are off by {}% typically and {}% at "
            "worst, and by more where they are rough".format(*_HOST_ERROR_PERCENT)
        )
    caveats += _platform_caveats(platform, preset)
    if features := _unmeasured_features(inferences):
        caveats.append(f"no measurement covers the timing of {', '.join(features)}")
    if (measured := platform.measured_error_percent) and not _unmeasured_changes(platform, preset):
        return Confidence(*measured, "this board", caveats)
    rules = timing_rules(platform.spec)
    errors = rules.typical_error_percent, rules.worst_error_percent
    return Confidence(*errors, "Arm's model of this NPU", caveats)


def _time_ms(layers: Sequence[Layer]) -> float:
    return sum(layer.time_ms for layer in layers)


def _platform_caveats(platform: Platform, preset: Platform) -> Iterator[str]:
    if platform.npu_timing.model_dump(exclude_none=True):
        yield "hypothetical hardware: npu_timing changes the NPU itself"
    if platform.spec and platform.spec.generation != U55 and platform.memory_mode != DEDICATED_SRAM:
        yield f"no measurement covers {platform.spec.generation.name} in {platform.memory_mode}"
    if platform.npus and platform.npu not in platform.npus:
        yield f"hypothetical hardware: {platform.name} does not come with {platform.npu}"
    if not (platform.reference_system or platform.measured_error_percent):
        yield (
            f"the error on {platform.name} itself is unmeasured, and may be far larger; "
            "see npusim calibrate"
        )
    elif platform.measured_error_percent and (changes := _unmeasured_changes(platform, preset)):
        yield (
            f"{platform.name} was measured with other settings ({', '.join(changes)}), so the "
            "error with these is unmeasured, and may be far larger"
        )


def _unmeasured_changes(platform: Platform, preset: Platform) -> list[str]:
    """How a platform differs from the one that was measured, in anything that moves its time."""
    if platform.measured_error_percent != preset.measured_error_percent:
        return []  # the user gives the error of these very settings

    def timing(each: Platform) -> dict[str, object]:
        used = {each.memory_of(area) for area in Area}
        return {
            "the NPU": (each.npu_timing, each.npu in (each.npus or [each.npu])),
            "the clocks": (each.npu_mhz, each.host_mhz),
            "the host": (each.cpu, each.driver),
            "the placement": [(each.memory_of(area), each.port_of(area)) for area in Area],
            "the memories": [
                each.memories[n].model_dump(exclude=_NOT_TIMING) for n in sorted(used)
            ],
        }

    measured = timing(preset) | {"the NPU": (preset.npu_timing, True)}
    return [name for name, value in timing(platform).items() if value != measured[name]]


def _unmeasured_features(inferences: Sequence[Inference]) -> list[str]:
    cycles: dict[str, int] = {}
    timings = [span.timing for inference in inferences for span in inference.timeline.npu]
    for step in (step for timing in timings for step in timing.steps):
        for feature in {each for operation in step.operations for each in _features(operation)}:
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
