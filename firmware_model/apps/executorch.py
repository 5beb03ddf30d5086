"""The log of ExecuTorch's Arm executor runner, with the line numbers of August 2026."""

from collections.abc import Iterator

from firmware_model.apps.job import Dialect, InferenceJob, Invocation
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.log import location_first
from firmware_model.runtime.model import ETHOS_U
from npusim.arch.spec import U55, U65, U85
from npusim.arrays import Array

_READ, _WRITE = "RD_DATA_BEAT_RECEIVED", "WR_DATA_BEAT_WRITTEN"
U55_U65_EVENTS = (f"AXI0_{_READ}", f"AXI1_{_READ}", f"AXI0_{_WRITE}", "NPU_IDLE")
U85_EVENTS = (
    *(f"SRAM_{_READ}", f"SRAM_{_WRITE}", f"EXT_{_READ}", f"EXT_{_WRITE}"),
    *("NPU_IDLE", "MAC_ACTIVE", "WD_ACTIVE"),
)
_RUNNER = "arm_executor_runner.cpp"


def _log(level: str, file: str, line: int, function: str, text: str) -> str:
    return f"{level} [executorch:{file}:{line} {function}()] {text}\n"


def _allocation_failed(_: InferenceJob) -> str:
    text = "Loading of method forward failed with status 0x21"  # Error::MemoryAllocationFailed
    return _log("I", _RUNNER, 869, "runner_init", text)


def _invoke_failed(_: InferenceJob) -> str:
    backend = "Ethos-U invocation failed error (-1)"
    runner = (
        "In function run_model(), assert failed (status == Error::Ok): "
        "Execution of method forward failed with status 0x23"  # Error::InvalidProgram
    )
    return _log("E", "EthosUBackend_Cortex_M.cpp", 116, "platform_execute", backend) + _log(
        "F", _RUNNER, 1346, "run_model", runner
    )


def _report(invocation: Invocation) -> str:
    lines = [_log("I", _RUNNER, 1328, "run_model", "Starting running 1 inferences...")]
    if invocation.monitor:
        lines += (
            _log("I", "arm_perf_monitor.cpp", line, "StopMeasurements", text)
            for line, text in _measurements(invocation, invocation.monitor)
        )
    lines.append(_log("I", _RUNNER, 1352, "run_model", "1 inferences finished"))
    lines.append(_log("I", _RUNNER, 1059, "print_outputs", f"{len(invocation.outputs)} outputs: "))
    for output, slot in enumerate(invocation.outputs):
        lines += (f"Output[{output}][{n}]: {text}\n" for n, text in enumerate(_values(slot.array)))
    lines.append(_log("I", _RUNNER, 1355, "run_model", "Model run: 1"))
    return "".join(lines)


def _measurements(invocation: Invocation, monitor: PmuMonitor) -> Iterator[tuple[int, str]]:
    """Yield the lines of the profile, each with the number of the source line that prints it.

    The runner's ratios of CPU to NPU time are left out, because they need the CPU's clock at the
    driver's hooks.
    """
    delegated = sum(event.cpu_cycles for event in invocation.events if event.operator == ETHOS_U)
    yield 150, "NPU Inferences : 1"
    yield 151, f"NPU delegations: {_count(monitor.invocations)}"
    yield 156, "Profiler report, CPU cycles per operator:"
    yield 160, f"ethos-u : cycle_cnt : {_count(delegated, ' cycles')}"
    yield 168, f"Operator(s) total: {_count(delegated, ' CPU cycles')}"
    yield 175, f"Inference runtime: {_count(invocation.cpu_cycles, ' CPU cycles total')}"
    yield 209, "Ethos-U PMU report:"
    # The runner starts the cycle counter at NPU_ACTIVE and stops it at NPU_IDLE.
    yield 210, f"ethosu_pmu_cycle_cntr : {_count(monitor.cycles - monitor.counts['NPU_IDLE'])}"
    for counter, event in enumerate(monitor.events):
        yield 217, f"ethosu_pmu_cntr{counter} : {_count(monitor.counts[event])}"
    names = ", ".join(f"ETHOSU_PMU_{event}" for event in monitor.events)
    yield 229 if monitor.generation == U85 else 225, f"Ethos-U PMU Events:[{names}]"


def _count(value: int, unit: str = "") -> str:
    return f"{value}{unit} ({value}.00 per inference)"


def _values(array: Array) -> Iterator[str]:
    """Format each element. The runner skips integers other than int8 and int32; we print them."""
    values = array.ravel().tolist()
    if array.dtype.kind == "b":
        return ("(bool) true  (0x1)" if value else "(bool) false (0x0)" for value in values)
    if array.dtype.kind == "f":
        return (f"(float) {value:f}" for value in values)
    label = "char" if array.dtype.name == "int8" else "int"
    return (f"({label}) {value}" for value in values)


EXECUTORCH = Dialect(
    location_first,
    {U55: U55_U65_EVENTS, U65: U55_U65_EVENTS, U85: U85_EVENTS},
    _allocation_failed,
    _invoke_failed,
    _report,
)
