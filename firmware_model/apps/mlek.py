"""The log of the inference runner in Arm's ML embedded evaluation kit 26.03, after its banner.

It is the build that finds its model and its input in memory, as the runners of Arm's MLIA do.
"""

import base64
import json
from collections.abc import Iterable, Iterator

from firmware_model.apps import mlek_executorch
from firmware_model.apps.job import Dialect, InferenceJob, Invocation, Startup
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.log import kit_info, location_first
from firmware_model.runtime.model import ETHOS_U, FAST_SCRATCH, SCRATCH, Subgraph
from firmware_model.runtime.tensor import Tensor
from npusim.arch.spec import U55, U65, U85
from npusim.arrays import Array

_READ, _WRITE = "RD_DATA_BEAT_RECEIVED", "WR_DATA_BEAT_WRITTEN"
_U55_U65_EVENTS = ("NPU_ACTIVE", f"AXI0_{_READ}", f"AXI0_{_WRITE}", f"AXI1_{_READ}")
_U85_EVENTS = ("NPU_ACTIVE", f"SRAM_{_READ}", f"SRAM_{_WRITE}", f"EXT_{_READ}", f"EXT_{_WRITE}")
_MODEL_AT, _INPUTS_AT, _OUTPUTS_AT = "0x90000000", "0x92000000", "0x93000000"
_TYPES = {name: name for name in ("int8", "uint8", "int16", "int32")}
_TYPES |= {"float16": "fp16", "float32": "fp32"}
_ROW_BYTES = 16
_LAST_LINE = "INFO - program terminating...\n"


def _opening(job: InferenceJob, startup: Startup) -> str:
    if job.program:
        text = mlek_executorch.setting_up(job.program, startup.arena_address)
    else:
        # The kit writes 0x before a pointer, and so does its C library.
        arena = f"Creating allocator using tensor arena at 0x{startup.arena_address:#x}"
        text = kit_info(f"Model pointer: {_MODEL_AT}", arena, "Allocating tensors")
    if startup.arena_used_bytes is None:
        return text
    graph = startup.model.subgraphs[0]
    if job.program:
        text += mlek_executorch.loaded(job.program)
    else:
        text += kit_info(*_model(graph, startup.arena_used_bytes))
    size_bytes = sum(graph.tensors[index].size_bytes for index in graph.inputs)
    populated = f"{len(graph.inputs)} input tensor/s populated with {size_bytes} bytes"
    text += kit_info(f"{populated} with data read from {_INPUTS_AT}")
    if job.print_bytes and job.inputs:
        text += _dump("input tensors populated", job.inputs)
    return text


def _allocation_failed(job: InferenceJob) -> str:
    if job.program:
        return mlek_executorch.allocation_failed(job.program) + _LAST_LINE
    return "ERROR - tensor allocation failed!\nERROR - Failed to initialise model\n" + _LAST_LINE


def _invoke_failed(job: InferenceJob) -> str:
    if job.program:
        return mlek_executorch.invoke_failed(job.program) + _LAST_LINE
    return "ERROR - Invoke failed.\nERROR - Inference failed.\n" + _LAST_LINE


def _runtime_error(text: str) -> str:
    """TFLite Micro logs the end of a line by itself, so that too gets the kit's prefix."""
    return f"TFLM - {text}\nTFLM - \r\n"


def _report(invocation: Invocation) -> str:
    outputs = [slot.array for slot in invocation.outputs]
    text = kit_info("Final results:", "Total number of inferences: 1")
    if invocation.monitor:
        text += kit_info(*_profile(invocation.monitor))
    if invocation.job.print_bytes:
        text += _dump("output tensors post inference", outputs)
    size_bytes = sum(array.nbytes for array in outputs)
    copied = f"{len(outputs)} output tensor/s worth {size_bytes} bytes copied to {_OUTPUTS_AT}"
    text += kit_info(copied, "Inference completed.")
    if program := invocation.job.program:
        text += mlek_executorch.memory_after_running(program)
    return text + _LAST_LINE


def _model(graph: Subgraph, arena_used_bytes: int) -> Iterator[str]:
    for role, indices in ("INPUT", graph.inputs), ("OUTPUT", graph.outputs):
        yield f"Model {role} tensors: "
        for index in indices:
            yield from _description(graph.tensors[index])
    yield f"Activation buffer (a.k.a tensor arena) size used: {arena_used_bytes}"
    yield f"Number of operators: {len(graph.operators)}"
    for number, operator in enumerate(graph.operators):
        yield f"\tOperator {number}: {operator.name}"
    if mode := _likely_memory_mode(graph):
        yield f"NPU memory mode likely to be: {mode}"


def _description(tensor: Tensor) -> Iterator[str]:
    yield f"\ttensor type is {_TYPES.get(tensor.stored_as or tensor.dtype.name, 'unknown')}"
    yield f"\ttensor occupies {tensor.size_bytes} bytes with dimensions"
    for axis, length in enumerate(tensor.shape):
        yield f"\t\t{axis}: {length:3d}"
    scale, zero_point = 0.0, 0
    if (quantization := tensor.quantization) and quantization.stores_zero_points:
        scale, zero_point = quantization.scale, quantization.zero_point
    yield f"Scale = {scale:f}"
    yield f"ZeroPoint = {zero_point}"


def _likely_memory_mode(graph: Subgraph) -> str | None:
    """Guess the mode as the kit does, from the first NPU operator whose scratch has a size."""
    for inputs in (operator.inputs for operator in graph.operators if operator.name == ETHOS_U):
        scratch, fast = (graph.tensors[inputs[each]] for each in (SCRATCH, FAST_SCRATCH))
        if scratch.size_bytes:
            return "Sram_Only/Shared_Sram" if scratch.shape == fast.shape else "Dedicated_Sram"
    return None


def _profile(monitor: PmuMonitor) -> Iterator[str]:
    active = monitor.counts["NPU_ACTIVE"]
    prefix = "ETHOSU_PMU_" if monitor.generation == U85 else ""
    counters = [
        ("NPU ACTIVE", active, "cycles"),
        *((f"NPU {prefix}{event}", monitor.counts[event], "beats") for event in monitor.events[1:]),
        ("NPU IDLE", monitor.cycles - active, "cycles"),
        ("NPU TOTAL", monitor.cycles, "cycles"),
    ]
    yield "Profile for Inference:"
    yield from (f"{name}: {count} {unit}" for name, count, unit in counters)
    samples = [{"name": name, "value": [count]} for name, count, _ in counters]
    metrics = json.dumps([{"profiling_group": "Inference", "count": 1, "samples": samples}])
    yield f"<metrics>{base64.b64encode(metrics.encode()).decode()}</metrics>"


def _dump(heading: str, arrays: Iterable[Array]) -> str:
    """Print whole tensors, as the kit does. A shorter dump would read as a smaller tensor."""
    return kit_info(heading) + "".join(_rows(array.tobytes()) for array in arrays if array.size)


def _rows(data: bytes) -> str:
    rows = (data[start : start + _ROW_BYTES] for start in range(0, len(data), _ROW_BYTES))
    return "".join(f"\n\t0x{row.hex(' ').replace(' ', ', 0x')}, " for row in rows) + "\n"


MLEK = Dialect(
    location_first,
    {U55: _U55_U65_EVENTS, U65: _U55_U65_EVENTS, U85: _U85_EVENTS},
    _allocation_failed,
    _invoke_failed,
    _report,
    _opening,
    _runtime_error,
)
