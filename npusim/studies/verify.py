"""Hold a compiled model against its source, layer by layer."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.scenario import Scenario
from npusim.errors import BadInput
from npusim.findings import Finding, Judged, Kind, note, unchecked, verdict
from npusim.inputs import Source, load_inputs, sets_of
from npusim.inputs.fit import long_axes, parameters, usable_quantization
from npusim.models.vela_faults import UNLISTED, suspects
from npusim.models.workload import Workload
from npusim.program.stream import Programs
from npusim.simulator.cache import Cache
from npusim.simulator.findings.known import compiler_faults
from npusim.simulator.findings.streams import check_regions, check_weights
from npusim.simulator.findings.wording import layer_place
from npusim.simulator.loader import build, read_model, settle
from npusim.simulator.target import Target
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.comparison import compare
from npusim.simulator.verification.differences import Comparison, Difference
from npusim.simulator.verification.inputs import seeded_inputs
from npusim.simulator.verification.tosa import (
    as_source,
    compare_with_tosa,
    delegates,
    seeded_tosa_inputs,
)
from npusim.simulator.verification.tosa_reference import require_reference
from npusim.simulator.verification.trial import source_of, trial
from npusim.studies.document import document_of

_MOST_NUMBERS = 12
_OF_A_PROGRAM = {"method", "tensors"}  # these keys of the job are meant for the compiled file


@dataclass(frozen=True)
class Verified(Judged):
    name: str
    npu: str
    inputs: list[str]  # for each run
    comparison: Comparison
    findings: list[Finding]

    @property
    def first_difference(self) -> Difference | None:
        """Rounding in an earlier layer does not stand in front of a fault."""
        return next(iter(self.comparison.miscompiles or self.comparison.differences), None)

    def to_json(self) -> dict[str, Any]:
        first, comparison = self.first_difference, self.comparison
        facts = {
            "name": self.name,
            "npu": self.npu,
            "inputs": self.inputs,
            "first_difference": asdict(first) if first else None,
            "differences": [asdict(difference) for difference in comparison.differences],
            "layers_compared": comparison.compared,
            "layers_not_seen": comparison.not_seen,
        }
        return document_of(facts, self.findings)


def verify_target(
    target: Target, compiled_path: Path | None, seeded_runs: int, inputs: Sequence[Source] = ()
) -> Verified:
    """Without `compiled_path`, the source is compiled as `run` would compile it.

    `inputs` take the place of the job's own.
    """
    scenario, cache = target.scenario(), Cache()
    target.check_paths(scenario, compiled_path)
    source, limits = _source(target, scenario, cache), scenario.limits
    if compiled_path:
        job = {"model": str(compiled_path.absolute() if target.base_dir.parts else compiled_path)}
        job |= scenario.jobs[0].model_dump(include=_OF_A_PROGRAM, exclude_none=True)
        built = Target({**target.table, "jobs": [job]}, target.name, target.base_dir)
        file = read_model(built.scenario().jobs[0], built, limits, cache)
        if not file.programs:
            raise BadInput(f"{file.source}: it has no NPU operator; give Vela's output as COMPILED")
    else:
        built = target
    design = build(settle(built, cache), cache)
    platform, [compiled] = design.setup.platform, design.workloads
    if platform.spec is None:
        raise BadInput("there is nothing to verify without an NPU; choose one with --npu")
    builds = _fitting(source, compiled)
    notes, runs = _runs(target, scenario, source, seeded_runs, inputs)
    bench = Bench(platform.npu, cache.prepared.programs, limits)
    if source.file.kind == "tosa":
        compiled, comparison = compare_with_tosa(source, builds, runs, bench)
    else:
        comparison = compare(source, compiled, runs, bench)
    faults = [
        each for each in (check_regions(compiled), check_weights(compiled)) if not each.passed
    ]
    if comparison.failure:
        findings = [verdict(Kind.FIRMWARE, False, comparison.failure)]
    else:
        findings = [_layers_check(comparison, source, compiled), _outputs_check(comparison)]
    if source.file.kind == "tosa" or all(finding.passed for finding in findings):
        faults += compiler_faults(compiled)
    return Verified(
        source.name, platform.npu, notes, comparison, [*findings, *faults, *_not_seen(comparison)]
    )


def hold_against_source(
    workload: Workload, platform: Platform, programs: Programs, limits: Limits
) -> list[Finding]:
    """What `verify` finds on seeded inputs, for a workload that was compiled here."""
    if workload.came_compiled:
        detail = "the file came compiled, so its layers were not held against their source"
        return [unchecked(Kind.LAYERS, detail, "give the source and this file to `npusim verify`")]
    if not workload.went_through_vela:
        return []
    comparison = trial(workload, Bench(platform.npu, programs, limits))
    if comparison.obstacle:
        detail = f"the stream was not held against the source: {comparison.obstacle}"
        return [unchecked(Kind.LAYERS, detail)]
    return [_layers_check(comparison, source_of(workload), workload)]


def _source(target: Target, scenario: Scenario, cache: Cache) -> Workload:
    if len(scenario.jobs) > 1:
        raise BadInput(f"{target.name}: it has several jobs; verify one model at a time")
    job = scenario.jobs[0].model_copy(update=dict.fromkeys(_OF_A_PROGRAM))
    source = read_model(job, target, scenario.limits, cache)
    if source.file.kind == "tosa":
        require_reference()
        return as_source(source)
    if source.programs or source.file.kind != "tflite":
        raise BadInput(
            f"{source.source}: it is compiled; give the uncompiled .tflite or .tosa first"
        )
    return source


def _fitting(source: Workload, compiled: Workload) -> list[Workload]:
    """What may have been compiled from the source: the whole model, or some of its delegates."""
    is_delegate = source.file.kind == "tosa" and compiled.file.kind == "pte"
    builds = list(delegates(compiled)) if is_delegate else [compiled]
    misfits = [_misfit(source, each) for each in builds]
    if all(misfits):
        which = f"none of its {len(builds)} delegates fits; of the first, " * (len(builds) > 1)
        raise BadInput(
            f"{compiled.source}: {which}{misfits[0]}; give the model that it was compiled from"
        )
    return [each for each, misfit in zip(builds, misfits, strict=True) if not misfit]


def _misfit(source: Workload, compiled: Workload) -> str:
    def are_alike(one: Tensor, other: Tensor) -> bool:
        if (one.size_bytes, one.dtype.itemsize) != (other.size_bytes, other.dtype.itemsize):
            return False
        # Vela's raw output keeps no more than that, and TOSA has neither scales nor uint8.
        if compiled.file.kind != "tflite" or source.file.kind != "tflite":
            return True
        scaled = [parameters(each) for each in map(usable_quantization, (one, other)) if each]
        forms = {(tensor.dtype, *long_axes(tensor.shape)) for tensor in (one, other)}
        return len(forms) == 1 and len(set(scaled)) <= 1

    for role in ("inputs", "outputs"):
        ours, its = getattr(source.model, role), getattr(compiled.model, role)
        if len(ours) != len(its) or not all(map(are_alike, ours, its)):
            has, needs = (", ".join(map(_form, each)) for each in (its, ours))
            return f"its {role} are {has}, and the source's are {needs}"
    return ""


def _form(tensor: Tensor) -> str:
    scaled = usable_quantization(tensor)
    return f"{tensor.dtype}{list(tensor.shape)}" + (f" ({parameters(scaled)})" if scaled else "")


def _runs(
    target: Target,
    scenario: Scenario,
    source: Workload,
    seeded: int,
    own: Sequence[Source],
) -> tuple[list[str], list[list[Array]]]:
    """The seeded runs, and then the user's: one for each set of inputs."""
    tensors, loading = source.model.inputs, (target.base_dir, scenario.limits)
    given = sets_of(own or scenario.jobs[0].input, tensors, "input", *loading)
    loaded = [load_inputs(sources, tensors, *loading) for sources in given]
    if not seeded and not loaded:
        raise BadInput("with --runs 0, give at least one --input")
    if seeded * sum(tensor.size_bytes for tensor in tensors) > scenario.limits.memory_bytes:
        raise scenario.limits.exceeded("memory_mib", "the inputs of all the runs")
    notes = [f"seeded {seed}" for seed in range(seeded)]
    notes += ["; ".join(each.note for each in inputs) for inputs in loaded]
    draw = seeded_tosa_inputs if source.file.kind == "tosa" else seeded_inputs
    runs = [draw(tensors, seed) for seed in range(seeded)]
    return notes, runs + [[each.array for each in inputs] for inputs in loaded]


def _layers_check(comparison: Comparison, given: Workload, compiled: Workload) -> Finding:
    source, is_tosa = given.model, given.file.kind == "tosa"
    if comparison.miscompiles:
        # The patterns of the known faults are those of TFLite's operators.
        first, suspected = comparison.miscompiles[0], {} if is_tosa else suspects(source, compiled)
        detail = f"{layer_place(source.subgraphs[0], first.index)}: {first.detail}"
        number = next((n for n in first.candidates if n in suspected), None)
        if number is None:
            return verdict(Kind.LAYERS, False, detail, UNLISTED.way_round)
        detail += f". A known fault fits layer {number}: {suspected[number].cause}"
        return verdict(Kind.LAYERS, False, detail, suspected[number].way_round)
    if comparison.failure:
        return verdict(Kind.LAYERS, False, f"the firmware stops: {comparison.failure}")
    if comparison.differences:
        return verdict(
            Kind.LAYERS, True, f"no miscompile; rounding differs in {len(comparison.differences)}"
        )
    return verdict(Kind.LAYERS, True, "all that were compared equal the reference")


def _outputs_check(comparison: Comparison) -> Finding:
    if not comparison.output_gap:
        return verdict(Kind.OUTPUTS, True, "equal to the reference's in every run")
    is_explained = bool(comparison.differences) and not comparison.miscompiles
    detail = f"up to {comparison.output_gap:g} from the reference's"
    return verdict(Kind.OUTPUTS, is_explained, detail + ", from rounding alone" * is_explained)


def _not_seen(comparison: Comparison) -> list[Finding]:
    if not (layers := comparison.not_seen):
        return []
    numbers = ", ".join(map(str, layers[:_MOST_NUMBERS])) + ", ..." * (len(layers) > _MOST_NUMBERS)
    detail = "not recovered from the stream, and checked only through later tensors"
    return [note(Kind.LAYERS, f"{detail}: layer{'s' * (len(layers) > 1)} {numbers}")]
