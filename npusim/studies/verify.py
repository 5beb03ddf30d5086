"""Hold a compiled model against its source, layer by layer."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from firmware_model.errors import BadInput, Unsupported, blaming
from firmware_model.findings import Finding, Kind, verdict
from firmware_model.hal import Array
from firmware_model.tflm.model import Subgraph, Tensor
from npusim.config.scenario import Scenario
from npusim.simulator.verification.differences import Difference, Verdict, max_abs
from npusim.simulator.verification.follow import Follower
from npusim.simulator.verification.inputs import seeded_inputs
from npusim.simulator.verification.reference import Reference
from npusim.simulator.verification.watch import Watched, watch
from npusim.studies.check.streams import check_regions, check_weights
from npusim.workload.inputs import load_inputs, sets_of
from npusim.workload.inputs.fit import long_axes, parameters, usable_quantization
from npusim.workload.loader import Loader, Workload
from npusim.workload.target import Target

__all__ = ["Difference", "Verdict", "Verified", "verify"]


@dataclass(frozen=True)
class Verified:
    name: str
    npu: str
    inputs: list[str]  # for each run
    checks: list[Finding]
    differences: list[Difference] = field(default_factory=list)
    compared: int = 0  # layers that compute, whose own result was seen
    not_seen: list[int] = field(default_factory=list)  # the others

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def first_difference(self) -> Difference | None:
        """Rounding in an earlier layer does not stand in front of a fault."""
        faults = (each for each in self.differences if each.kind is Verdict.MISCOMPILE)
        return next(faults, self.differences[0] if self.differences else None)


def verify(target: Target, compiled_path: Path | None, seeded_runs: int) -> Verified:
    """Without `compiled_path`, the source is compiled as `run` would compile it."""
    scenario, loader = target.scenario(), Loader()
    target.check_paths(scenario, compiled_path)
    source, limits = _source(target, scenario, loader), scenario.limits
    if compiled_path:
        job = {"model": str(compiled_path.absolute() if target.base_dir.parts else compiled_path)}
        built = Target({**target.table, "jobs": [job]}, target.name, target.base_dir)
        file = loader.read(built.scenario().jobs[0], built, limits)
        if not file.programs:
            raise BadInput(f"{file.source}: it has no NPU operator; give Vela's output as COMPILED")
    else:
        built = target
    platform, [compiled] = loader.load(built, built.scenario())
    if platform.spec is None:
        raise BadInput("there is nothing to verify without an NPU; choose one with --npu")
    _check_ends(source, compiled)
    # Whether it fits the board is for `check` to say.
    platform = platform.model_copy(update={"enforce_sizes": False})
    notes, runs = _runs(target, scenario, source.model.inputs, seeded_runs)
    graph = source.model.subgraphs[0]
    watched = watch(graph, compiled, runs, platform, loader.programs, limits)
    faults = [
        finding
        for finding in (check_regions(compiled), check_weights(compiled))
        if not finding.passed
    ]
    if watched.failure:
        checks = [verdict(Kind.FIRMWARE, False, watched.failure), *faults]
        return Verified(source.name, platform.npu, notes, checks, _stopped(graph, watched))
    with (
        blaming(source.source),
        closing(Reference(source.model, runs, platform, limits)) as reference,
    ):
        follower = Follower(reference, watched)
        differences = follower.differences()
    layers = follower.computing_layers
    checks = [_layers_check(differences), _outputs_check(reference, watched, differences), *faults]
    seen = len(layers & follower.compared), sorted(layers - follower.compared)
    return Verified(source.name, platform.npu, notes, checks, differences, *seen)


def _source(target: Target, scenario: Scenario, loader: Loader) -> Workload:
    if len(scenario.jobs) > 1:
        raise BadInput(f"{target.name}: it has several jobs; verify one model at a time")
    source = loader.read(scenario.jobs[0], target, scenario.limits)
    if source.file.kind == "tosa":
        raise Unsupported(f"{source.source}: there is no reference for TOSA; give a .tflite")
    if source.programs or source.file.kind != "tflite":
        raise BadInput(f"{source.source}: it is compiled; give the uncompiled .tflite first")
    return source


def _check_ends(source: Workload, compiled: Workload) -> None:
    def are_alike(one: Tensor, other: Tensor) -> bool:
        if (one.size_bytes, one.dtype.itemsize) != (other.size_bytes, other.dtype.itemsize):
            return False
        if compiled.file.kind != "tflite":  # Vela's raw output keeps no more than that
            return True
        scaled = [parameters(each) for each in map(usable_quantization, (one, other)) if each]
        forms = {(tensor.dtype, *long_axes(tensor.shape)) for tensor in (one, other)}
        return len(forms) == 1 and len(set(scaled)) <= 1

    for role in ("inputs", "outputs"):
        ours, its = getattr(source.model, role), getattr(compiled.model, role)
        if len(ours) != len(its) or not all(map(are_alike, ours, its)):
            has, needs = (", ".join(map(_form, each)) for each in (its, ours))
            raise BadInput(
                f"{compiled.source}: its {role} are {has}, and the source's are {needs}; "
                "give the model that it was compiled from"
            )


def _form(tensor: Tensor) -> str:
    scaled = usable_quantization(tensor)
    return f"{tensor.dtype}{list(tensor.shape)}" + (f" ({parameters(scaled)})" if scaled else "")


def _runs(
    target: Target, scenario: Scenario, tensors: Sequence[Tensor], seeded: int
) -> tuple[list[str], list[list[Array]]]:
    """The seeded runs, and then the user's: one for each set of inputs."""
    loading = target.base_dir, scenario.limits
    given = sets_of(scenario.jobs[0].input, tensors, "input", *loading)
    loaded = [load_inputs(sources, tensors, *loading) for sources in given]
    if not seeded and not loaded:
        raise BadInput("with --runs 0, give at least one --input")
    if seeded * sum(tensor.size_bytes for tensor in tensors) > scenario.limits.memory_bytes:
        raise scenario.limits.exceeded("memory_mib", "the inputs of all the runs")
    notes = [f"seeded {seed}" for seed in range(seeded)]
    notes += ["; ".join(each.note for each in inputs) for inputs in loaded]
    runs = [seeded_inputs(tensors, seed) for seed in range(seeded)]
    return notes, runs + [[each.array for each in inputs] for inputs in loaded]


def _stopped(graph: Subgraph, watched: Watched) -> list[Difference]:
    if watched.failed_layer is None or not 0 <= watched.failed_layer < len(graph.operators):
        return []
    return [
        Difference.at(graph, watched.failed_layer, Verdict.MISCOMPILE, None, watched.failure or "")
    ]


def _layers_check(differences: Sequence[Difference]) -> Finding:
    if fault := next((each for each in differences if each.kind is Verdict.MISCOMPILE), None):
        return verdict(
            Kind.LAYERS, False, f"layer {fault.index} ({fault.operator}): {fault.detail}"
        )
    if differences:
        return verdict(Kind.LAYERS, True, f"no miscompile; rounding differs in {len(differences)}")
    return verdict(Kind.LAYERS, True, "all that were compared equal the reference")


def _outputs_check(
    reference: Reference, watched: Watched, differences: Sequence[Difference]
) -> Finding:
    outputs = [index for index in reference.graph.outputs if index in reference.alone]
    gap = max((max_abs(watched.shared[i], reference.alone[i]) for i in outputs), default=0)
    if not gap:
        return verdict(Kind.OUTPUTS, True, "equal to the reference's in every run")
    is_explained = bool(differences) and all(d.kind is not Verdict.MISCOMPILE for d in differences)
    detail = f"up to {gap:g} from the reference's"
    return verdict(Kind.OUTPUTS, is_explained, detail + ", from rounding alone" * is_explained)
