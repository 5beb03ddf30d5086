"""Hold the board's NPU against the model's and the simulation's."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from npusim.arch.registers import config_field
from npusim.arch.spec import NPUS, U85, NpuSpec
from npusim.findings import Kind
from npusim.logs import Fault, FaultKind, LoggedInference, LoggedNpu, Runtime
from npusim.studies.crosscheck.counters import has_counts
from npusim.studies.crosscheck.records import Cause, Diagnosis, JudgedInference, quoting
from npusim.studies.crosscheck.twin import Twin

_MISMATCHES = (FaultKind.CONFIG_MISMATCH, FaultKind.ARCH_MISMATCH)


def judge_npu(found: JudgedInference, twin: Twin) -> bool:
    """Whether the simulation is of the board's NPU, as far as the log says."""
    logged, platform = found.logged, twin.simulator.platform
    npu, boards = logged.npu, possible_npus(logged)
    if platform.spec in boards or (platform.spec is None and not has_counts(logged)):
        return True
    unknown = f"an {npu.product}" if npu.product else "another NPU" if platform.spec else "an NPU"
    name = boards[0].name if len(boards) == 1 else unknown
    found.judge(Kind.NPU, f"the log is from {name}, and the simulation of {platform.npu}", "")
    detail = (
        f"The log is from {name}, and the simulation of {platform.npu}. Give the file that was "
        f"flashed, or its source with --npu {boards[0].name if len(boards) == 1 else 'NPU'}."
    )
    found.diagnoses.append(Diagnosis(Cause.WRONG_NPU, detail))
    return False


def possible_npus(logged: LoggedInference) -> list[NpuSpec]:
    """Return the NPUs that fit both the log's banner and the names of its counters."""
    names_axi = any(name.startswith(("AXI0", "AXI1")) for name in logged.pmu)
    if names_axi and not logged.pmu_events_assumed:
        return fitting(replace(logged.npu, ruled_out=(U85.name,)))
    return fitting(logged.npu)


def refusal(fault: Fault, logged: LoggedInference, twin: Twin | None) -> Diagnosis | None:
    """Diagnose a line with which the driver refuses a model that is for another NPU."""
    if fault.kind in _MISMATCHES:
        return _wrong_npu(
            logged, [each for each in logged.faults if each.kind in _MISMATCHES], twin
        )
    if fault.kind is not FaultKind.NO_DRIVER:
        return None
    wanted = "another NPU"
    if fields := fault.fields:
        product, macs = _spelled("product", fields["product"]), fields["log2_macs"]
        wanted = f"product {product} with macs_per_cc {_spelled('macs_per_cc', macs)}"
    advice = (
        f"The model was compiled for {wanted}, and no such NPU has a driver. Compile it for the "
        "board's NPU or, if the board has that one, call ethosu_init for it first."
    )
    return quoting(fault, Cause.WRONG_NPU, advice)


def unfit_model(fault: Fault, logged: LoggedInference, twin: Twin) -> Diagnosis | None:
    """Diagnose a failure whose driver is silent. The firmware's banner may show another NPU."""
    model = NPUS.get(twin.workload.compiled_for or "") if twin.workload.came_compiled else None
    boards = likely(logged.npu)
    if not model or not boards or model in boards:
        return None
    names = " or ".join(board.name for board in boards)
    advice = f"The model is compiled for {model.name}, and the log is from {names}."
    return quoting(fault, Cause.WRONG_NPU, f"{advice} {_recompile(boards, twin, logged.runtime)}")


def fitting(npu: LoggedNpu) -> list[NpuSpec]:
    """The NPUs that the log may mean."""
    return [
        spec
        for spec in NPUS.values()
        if npu.product in (None, spec.generation.name)
        and npu.macs in (None, spec.macs)
        and (not npu.architecture or npu.architecture[0] == spec.id >> 28)
        and spec.generation.name not in npu.ruled_out
    ]


def likely(npu: LoggedNpu) -> list[NpuSpec]:
    """Return the fitting NPUs that are known to come in so new an architecture, or else all."""
    boards, minor = fitting(npu), npu.architecture[1] if npu.architecture else 0
    return [each for each in boards if minor <= each.id >> 20 & 0xFF] or boards


def _wrong_npu(logged: LoggedInference, faults: Sequence[Fault], twin: Twin | None) -> Diagnosis:
    fields = {str(fault.fields.get("field", "arch")): fault.fields for fault in faults}
    differences = ", ".join(
        f"{name} is {_spelled(name, each['npu'])} on the board and "
        f"{_spelled(name, each['optimizer'])} in the model"
        for name, each in fields.items()
    )
    pairs = _boards_and_models(logged, set(fields))
    target = twin.workload.compiled_for if twin else None
    pairs = [pair for pair in pairs if pair[1].name == target] or pairs
    boards = list(dict.fromkeys(board for board, _ in pairs))
    if boards and fields.keys() & {"product", "macs_per_cc"}:
        fix = _recompile(boards, twin, logged.runtime)
    elif len(boards) == 1:
        fix = (
            f"Use a Vela release that suits the driver. {_recompile(boards, twin, logged.runtime)}"
        )
    else:
        fix = "Compile it for the board's NPU, with a Vela release that suits that and the driver."
    return Diagnosis(
        Cause.WRONG_NPU, f"The model was compiled for another NPU: {differences}. {fix}"
    )


def _recompile(boards: Sequence[NpuSpec], twin: Twin | None, runtime: Runtime | None) -> str:
    source = twin.workload.source if twin and twin.workload.is_compiled_here else ""
    if not source.lower().endswith((".tflite", ".tosa")):
        source = "model.tflite"
    advice = "Export it again with this NPU as the target or, for a .tflite, compile"
    advice = advice if runtime else "Compile"
    doubt = "  # if that is the board's" * (len(boards) > 1)
    words = twin.simulator.platform.vela_options if twin else ()
    commands = "".join(
        f"\n{shlex.join(['vela', source, '--accelerator-config', board.name, *words])}{doubt}"
        for board in boards
    )
    options = "--config, --system-config and --memory-mode"
    return f"{advice} the source model again, adding your board's {options}:{commands}"


def _boards_and_models(logged: LoggedInference, named: set[str]) -> list[tuple[NpuSpec, NpuSpec]]:
    """The driver names only the fields that differ, so the two agree in the others."""
    return [
        (board, model)
        for board in fitting(logged.npu)
        for model in fitting(logged.compiled_for)
        if all(
            name in named or config_field(board.config, name) == config_field(model.config, name)
            for name in ("product", "macs_per_cc")
        )
    ]


def _spelled(field: str, value: int | str) -> str:
    if field == "macs_per_cc" and int(value) < 16:
        return f"{value} ({1 << int(value)} MACs)"
    if field == "product" and int(value) < 3:
        return f"{value} ({('U55', 'U65', 'U85')[int(value)]})"
    return str(value)
