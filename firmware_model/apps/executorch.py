"""The log of ExecuTorch's Arm executor runner, with the line numbers of August 2026."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from firmware_model.apps.job import Dialect, InferenceJob, Invocation, Startup
from firmware_model.apps.program import Program
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.executorch.method import TRANSPOSE
from firmware_model.log import location_first
from firmware_model.runtime.model import COPY, ETHOS_U, BundledCase
from npusim.arch.spec import U55, U65, U85
from npusim.arrays import Array

_READ, _WRITE = "RD_DATA_BEAT_RECEIVED", "WR_DATA_BEAT_WRITTEN"
U55_U65_EVENTS = (f"AXI0_{_READ}", f"AXI1_{_READ}", f"AXI0_{_WRITE}", "NPU_IDLE")
U85_EVENTS = (
    *(f"SRAM_{_READ}", f"SRAM_{_WRITE}", f"EXT_{_READ}", f"EXT_{_WRITE}"),
    *("NPU_IDLE", "MAC_ACTIVE", "WD_ACTIVE"),
)
_RUNNER = "arm_executor_runner.cpp"
# These are the build's defaults. A pool that is too small for a program is enlarged.
_METHOD_POOL_BYTES, _TEMP_POOL_BYTES, _DEDICATED_TEMP_POOL_BYTES = 60 << 20, 2 << 20, 64 << 20
_BUNDLE_TOLERANCE = 0.01  # both absolute and relative
_VALUE_BYTES = 16  # an EValue
_FREQUENCIES = (
    "CPU cycle values and ratio calculations require FPGA and identical CPU/NPU frequency"
)

_Line = tuple[int, str]  # the number of the source line that prints it, and its text


def _log(level: str, file: str, line: int, function: str, text: str) -> str:
    return f"{level} [executorch:{file}:{line} {function}()] {text}\n"


def _info(function: str, lines: Iterable[_Line], file: str = _RUNNER) -> str:
    return "".join(_log("I", file, line, function, text) for line, text in lines)


def _abort(line: int, function: str, condition: str, text: str) -> str:
    failed = f"In function {function}(), assert failed ({condition}): {text}"
    return _log("F", _RUNNER, line, function, failed)


def _method_name(job: InferenceJob) -> str:
    return job.program.method.method if job.program else "forward"


def _opening(job: InferenceJob, startup: Startup) -> str:
    if not (program := job.program):
        return ""
    method = program.method
    lines = [
        (677, f"PTE Model data loaded. Size: {len(program.data)} bytes."),
        (693, f"Model buffer loaded, has {program.method_count} methods"),
        (703, f"Running method {method.method}"),
        (714, f"Setup Method allocator pool. Size: {_method_pool_bytes(job, program)} bytes."),
    ]
    lines += (
        (740, f"Setting up planned buffer with mem_id={number}, size {size}.")
        for number, size in enumerate(method.planned_bytes, 1)
    )
    if startup.arena_used_bytes is not None:
        lines += [(877, f"Method '{method.method}' loaded."), (879, "Preparing inputs...")]
        if _bundled(job):
            lines.append((886, "Input testset[0] from bundled bpte"))
        lines.append((950, "Input prepared."))
    return _info("runner_init", lines)


def _allocation_failed(job: InferenceJob) -> str:
    status = "0x21"  # Error::MemoryAllocationFailed
    text = f"Loading of method {_method_name(job)} failed with status {status}"
    return _info("runner_init", [(869, text)])


def _invoke_failed(job: InferenceJob) -> str:
    status = "0x23"  # Error::InvalidProgram
    backend = "Ethos-U invocation failed error (-1)"
    runner = f"Execution of method {_method_name(job)} failed with status {status}"
    text = _log("E", "EthosUBackend_Cortex_M.cpp", 116, "platform_execute", backend)
    return text + _abort(1346, "run_model", "status == Error::Ok", runner)


def _report(invocation: Invocation) -> str:
    job, outputs = invocation.job, [slot.array for slot in invocation.outputs]
    text = _info("run_model", [(1328, "Starting running 1 inferences...")])
    if invocation.monitor:
        lines = _measurements(invocation, invocation.monitor)
        text += _info("StopMeasurements", lines, "arm_perf_monitor.cpp")
    text += _info("run_model", [(1352, "1 inferences finished")])
    text += _info("print_outputs", [(1059, f"{len(outputs)} outputs: ")])
    for output, array in enumerate(outputs):
        text += "".join(f"Output[{output}][{n}]: {each}\n" for n, each in enumerate(_values(array)))
    is_right = True
    if case := _bundled(job):
        pairs = [
            (array.ravel(), np.frombuffer(data, array.dtype))
            for array, data in zip(outputs, case.expected, strict=True)
        ]
        is_right = all(_is_close(*pair) for pair in pairs)
        text += _info("verify_result", _error_statistics(pairs)) + _bundle_verdict(is_right)
    text += _info("run_model", [(1355, f"Model run: {is_right:d}")])
    if not job.program:
        return text
    text += _info("main", [(1543, f"Model run: {is_right:d}")])
    text += _info("log_mem_status", _memory(job, job.program))
    if not is_right:
        return text + _abort(1548, "main", "model_ok == true", "Problem running model")
    return text + _info("main", [(1550, "Program complete, exiting.")])


def _measurements(invocation: Invocation, monitor: PmuMonitor) -> Iterator[_Line]:
    # The backend's time includes its copies into the scratch and out of it.
    steps = (ETHOS_U, COPY, TRANSPOSE) if invocation.job.program else (ETHOS_U,)
    delegated = sum(event.cpu_cycles for event in invocation.events if event.operator in steps)
    npu_percent = 100 * monitor.cpu_cycles / max(invocation.cpu_cycles, 1)
    yield 150, "NPU Inferences : 1"
    yield 151, f"NPU delegations: {_count(monitor.invocations)}"
    yield 156, "Profiler report, CPU cycles per operator:"
    yield 160, f"ethos-u : cycle_cnt : {_count(delegated, ' cycles')}"
    yield 168, f"Operator(s) total: {_count(delegated, ' CPU cycles')}"
    yield 175, f"Inference runtime: {_count(invocation.cpu_cycles, ' CPU cycles total')}"
    yield 181, f"NOTE: {_FREQUENCIES}"
    yield 190, f"Inference CPU ratio: {100 - npu_percent:.2f} %"
    yield 194, f"Inference NPU ratio: {npu_percent:.2f} %"
    yield 203, f"cpu_wait_for_npu_cntr : {_count(monitor.cpu_cycles, ' CPU cycles')}"
    yield 209, "Ethos-U PMU report:"
    # The runner starts the cycle counter at NPU_ACTIVE and stops it at NPU_IDLE.
    yield 210, f"ethosu_pmu_cycle_cntr : {_count(monitor.cycles - monitor.counts['NPU_IDLE'])}"
    for counter, event in enumerate(monitor.events):
        yield 217, f"ethosu_pmu_cntr{counter} : {_count(monitor.counts[event])}"
    names = ", ".join(f"ETHOSU_PMU_{event}" for event in monitor.events)
    yield 229 if monitor.generation == U85 else 225, f"Ethos-U PMU Events:[{names}]"


def _count(value: int, unit: str = "") -> str:
    return f"{value}{unit} ({value}.00 per inference)"


def _values(array: Array) -> Iterable[str]:
    """The runner prints nothing for an element of any other type."""
    values = array.ravel().tolist()
    match array.dtype.name:
        case "bool":
            return ("(bool) true  (0x1)" if value else "(bool) false (0x0)" for value in values)
        case "float32":
            return (f"(float) {value:f}" for value in values)
        case "int8":
            return (f"(char) {value}" for value in values)
        case "int32":
            return (f"(int) {value}" for value in values)
    return ()


def _bundled(job: InferenceJob) -> BundledCase | None:
    """The runner judges a bundle's case only by running it, so no other input gets a verdict."""
    case = job.program.method.bundled if job.program else None
    is_run = case and case.expected and case.inputs == tuple(each.tobytes() for each in job.inputs)
    return case if is_run else None


def _is_close(output: Array, expected: Array) -> bool:
    tolerance = _BUNDLE_TOLERANCE if output.dtype.kind == "f" else 0
    return np.allclose(output, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def _error_statistics(pairs: Sequence[tuple[Array, Array]]) -> Iterator[_Line]:
    """The runner takes every output for float32, so other types have no figures to imitate."""
    outputs, expected = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    if not outputs.size or any(output.dtype != np.float32 for output, _ in pairs):
        return
    with np.errstate(all="ignore"):
        absolute = abs(outputs - expected).astype(float)
        relative = absolute / np.maximum(abs(outputs), abs(expected)).clip(1e-8)
    yield 1282, "=== Error stats for testset 0 ==="
    yield 1283, f" mean_absolute_error: {absolute.mean():f}"
    yield 1284, f" max_absolute_error:  {absolute.max():f}"
    yield 1285, f" mean_relative_error: {relative.mean():f}"
    yield 1286, f" max_relative_error:  {relative.max():f}"


def _bundle_verdict(is_right: bool) -> str:
    data, result = "expected BundleIO bpte ref data.", "TEST: BundleIO index[0] Test_result:"
    if is_right:
        return _info(
            "verify_result", [(1299, f"Model output match {data}"), (1300, f"{result} PASS")]
        )
    limits = f"rtol={_BUNDLE_TOLERANCE:f} atol={_BUNDLE_TOLERANCE:f}"
    lines = (
        (1303, f"Model output don't match {data} {limits}"),
        (1308, f"{result} FAIL"),
        (1309, "Bundle verification failed with status 0x20"),  # Error::NotFound
    )
    return "".join(_log("E", _RUNNER, line, "verify_result", text) for line, text in lines)


def _memory(job: InferenceJob, program: Program) -> Iterator[_Line]:
    used, size = _used_bytes(job, program), _method_pool_bytes(job, program)
    share = f"{used} / {size}  free: {size - used} ( used: {100 * used // size} % ) "
    is_dedicated = (program.method.memory_mode or "").startswith("Dedicated_Sram")
    temp_bytes = _DEDICATED_TEMP_POOL_BYTES if is_dedicated else _TEMP_POOL_BYTES
    yield 967, f"model_pte_program_size:     {len(program.data)} bytes."
    yield 971, f"model_pte_loaded_size:      {len(program.file)} bytes."
    yield 992, f"method_allocator_used:     {share}"
    yield 1000, f"method_allocator_planned:  {program.planned_bytes} bytes"
    yield 1021, f"method_allocator_loaded:   {program.method.table_bytes} bytes"
    yield 1025, f"method_allocator_input:    {_input_bytes(job, program)} bytes"
    yield 1029, "method_allocator_executor: 0 bytes"
    yield 1035, f"temp_allocator:            {max(temp_bytes, program.method.scratch_bytes)}"


def _input_bytes(job: InferenceJob, program: Program) -> int:
    return 0 if _bundled(job) else _VALUE_BYTES * len(program.method.inputs)


def _used_bytes(job: InferenceJob, program: Program) -> int:
    return program.planned_bytes + program.method.table_bytes + _input_bytes(job, program)


def _method_pool_bytes(job: InferenceJob, program: Program) -> int:
    return max(_METHOD_POOL_BYTES, _used_bytes(job, program))


EXECUTORCH = Dialect(
    location_first,
    {U55: U55_U65_EVENTS, U65: U55_U65_EVENTS, U85: U85_EVENTS},
    _allocation_failed,
    _invoke_failed,
    _report,
    _opening,
)
