"""The log of the inference runner in Arm's ML embedded evaluation kit, from release 23.02."""

from collections.abc import Iterable, Iterator

from firmware_model.apps.job import Dialect, InferenceJob, Invocation
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.log import location_last
from firmware_model.runtime.tensor import Tensor
from npusim.arch.spec import U55, U65, U85
from npusim.arrays import Array

_READ, _WRITE = "RD_DATA_BEAT_RECEIVED", "WR_DATA_BEAT_WRITTEN"
_U55_U65_EVENTS = ("NPU_ACTIVE", f"AXI0_{_READ}", f"AXI0_{_WRITE}", f"AXI1_{_READ}")
_U85_EVENTS = ("NPU_ACTIVE", f"SRAM_{_READ}", f"SRAM_{_WRITE}", f"EXT_{_READ}", f"EXT_{_WRITE}")
_ROW_BYTES = 16


def _allocation_failed(_: InferenceJob) -> str:
    return "ERROR - tensor allocation failed!\nERROR - Failed to initialise model\n"


def _invoke_failed(_: InferenceJob) -> str:
    return "ERROR - Invoke failed.\nERROR - Inference failed.\n"


def _report(invocation: Invocation) -> str:
    job = invocation.job
    text = _info(_model(invocation))
    if job.print_bytes and job.inputs:
        text += _dump("input tensors populated", job.inputs)
    text += _info(["Final results:", "Total number of inferences: 1"])
    if invocation.monitor:
        text += _info(_profile(invocation.monitor))
    if job.print_bytes:
        text += _dump("output tensors post inference", (slot.array for slot in invocation.outputs))
    return text + _info(["Inference completed."])


def _info(lines: Iterable[str]) -> str:
    return "".join(f"INFO - {line}\n" for line in lines)


def _model(invocation: Invocation) -> Iterator[str]:
    yield "Model OUTPUT tensors: "
    for slot in invocation.outputs:
        yield from _description(slot.tensor)
    yield f"Activation buffer (a.k.a tensor arena) size used: {invocation.arena_used_bytes}"
    yield f"Number of operators: {len(invocation.events)}"
    for number, event in enumerate(invocation.events):
        yield f"\tOperator {number}: {event.operator}"


def _description(tensor: Tensor) -> Iterator[str]:
    yield f"\ttensor type is {tensor.dtype.name.upper()}"
    yield f"\ttensor occupies {tensor.size_bytes} bytes with dimensions"
    for axis, length in enumerate(tensor.shape):
        yield f"\t\t{axis}: {length:3d}"
    if quantization := tensor.quantization:
        yield f"Quant dimension: {quantization.axis}"
        yield from (f"Scale[{n}] = {scale:f}" for n, scale in enumerate(quantization.scales))
        yield from (f"ZeroPoint[{n}] = {zero}" for n, zero in enumerate(quantization.zero_points))


def _profile(monitor: PmuMonitor) -> Iterator[str]:
    active = monitor.counts["NPU_ACTIVE"]
    prefix = "ETHOSU_PMU_" if monitor.generation == U85 else ""
    yield "Profile for Inference:"
    yield f"NPU ACTIVE: {active} cycles"
    for event in monitor.events[1:]:
        yield f"NPU {prefix}{event}: {monitor.counts[event]} beats"
    yield f"NPU IDLE: {monitor.cycles - active} cycles"
    yield f"NPU TOTAL: {monitor.cycles} cycles"


def _dump(heading: str, arrays: Iterable[Array]) -> str:
    """Print whole tensors, as the kit does. A shorter dump would be read as a smaller tensor."""
    return _info([heading]) + "".join(_rows(array.tobytes()) for array in arrays if array.size)


def _rows(data: bytes) -> str:
    rows = (data[start : start + _ROW_BYTES] for start in range(0, len(data), _ROW_BYTES))
    return "".join(f"\n\t0x{row.hex(' ').replace(' ', ', 0x')}, " for row in rows) + "\n"


MLEK = Dialect(
    location_last,
    {U55: _U55_U65_EVENTS, U65: _U55_U65_EVENTS, U85: _U85_EVENTS},
    _allocation_failed,
    _invoke_failed,
    _report,
)
