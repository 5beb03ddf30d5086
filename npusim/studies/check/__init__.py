"""Will a model run on a board, and if not, what fixes it. Nothing is executed."""

from collections.abc import Iterator
from dataclasses import dataclass

from firmware_model.errors import blaming
from firmware_model.findings import Finding, Kind, of_job, verdict
from firmware_model.tflm.arena import misplaced_state, plan_arena
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.platform_files import resolve_platform
from npusim.studies.check.finding import quoted
from npusim.studies.check.hazards import check_hazards
from npusim.studies.check.memory import check_memory_mode, check_sizes
from npusim.studies.check.npu import check_alignment, check_npu
from npusim.studies.check.operators import check_operators
from npusim.studies.check.streams import check_commands, check_regions, check_weights
from npusim.workload.loader import Loader, Workload
from npusim.workload.target import Target

__all__ = ["Checked", "Finding", "check"]


@dataclass(frozen=True)
class Checked:
    name: str
    platform: Platform
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    @property
    def notes(self) -> Iterator[str]:
        """Where the platform may not be the board, so that a pass proves less."""
        name, npu, npus = self.platform.name, self.platform.npu, self.platform.npus
        if self.platform.spec and npus and npu not in npus:
            yield f"hypothetical hardware: {name} comes with {', '.join(npus)}, and not {npu}"
        if not self.platform.enforce_sizes:
            yield f"{name} has no fixed sizes; set your board's in platform.memories.NAME.size_kib"


def check(target: Target) -> Checked:
    scenario = target.scenario()
    target.check_paths(scenario)
    platform, workloads = Loader().load(target, scenario)
    # The platform has taken on the model's memory mode, where it could. This one has not.
    board = resolve_platform({**scenario.platform, "npu": platform.npu}, compiled_for=platform.npu)
    findings: list[Finding] = []
    for workload in workloads:
        with blaming(workload.source):
            own = list(_check_model(workload, platform, board, scenario.limits))
        findings += of_job(workload.name * (len(workloads) > 1), own)
    findings += check_sizes(workloads, platform, board, shared_arena=scenario.arenas == "shared")
    return Checked(", ".join(workload.name for workload in workloads), platform, findings)


def _check_model(
    workload: Workload, platform: Platform, board: Platform, limits: Limits
) -> Iterator[Finding]:
    yield check_npu(workload, board, limits)
    yield check_memory_mode(workload, platform, board)
    yield check_operators(workload, platform, limits)
    if workload.programs and all(program and program.stream for program in workload.programs):
        checks = check_alignment, check_commands, check_regions, check_weights, check_hazards
        yield from (each(workload) for each in checks)
    if plan_arena(workload.model).repaired:
        detail = "Vela planned a subgraph over tensors that its caller still needs"
        yield verdict(Kind.PLAN, False, detail, "convert the model without IF, WHILE and CALL_ONCE")
    if names := misplaced_state(workload.model):
        detail = f"Vela initialises {quoted(names[0])} in one place, and reads it from another"
        yield verdict(Kind.STATE, False, detail, "compile it in another memory mode")
