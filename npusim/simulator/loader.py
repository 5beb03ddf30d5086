"""From a target to a design: `settle` reads the user's files, and `build` compiles the models."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.scenario import Job, Scenario
from npusim.errors import BadInput, Unsupported, blaming
from npusim.formats.c_files import exported_tensors, read_as_named, read_binary
from npusim.formats.kinds import kind_of
from npusim.models.containers import Selection
from npusim.models.containers.records import Declaration, Files
from npusim.models.fitting import Build, compile_to_fit
from npusim.models.loading import as_compiled, as_given
from npusim.models.vela import Compiled
from npusim.models.vela_config import vela_options
from npusim.models.workload import SourceLayer, Workload, tflite_runtime
from npusim.simulator.cache import Cache
from npusim.simulator.seats import Seat, seats_of
from npusim.simulator.target import Target


class ModelFile(NamedTuple):
    name: str
    source: str
    data: bytes
    build: Build | None  # None if it runs as it is
    array: Declaration | None
    selection: Selection
    layers: tuple[tuple[tuple[bytes, int], SourceLayer], ...]  # from debug files beside it


@dataclass(frozen=True)
class Setup:
    """A scenario with its platform and models read, so that it can be sent to another computer."""

    target: Target
    scenario: Scenario
    cores: Mapping[str, Platform]  # a scenario without cores has one, whose name is empty
    seats: tuple[Seat, ...]  # for each job
    files: tuple[ModelFile, ...]  # for each job

    @property
    def platform(self) -> Platform:
        """The first job's, like `designed` and `board`."""
        return self.seats[0].platform

    @property
    def designed(self) -> Platform:
        return self.seats[0].designed

    @property
    def board(self) -> Platform:
        return self.seats[0].board

    @property
    def platforms(self) -> list[Platform]:
        return [seat.platform for seat in self.seats]

    @property
    def stated(self) -> Mapping[str, Any]:
        """What the scenario says of the first job's platform."""
        return self.scenario.core_tables[self.seats[0].core]

    @property
    def names_platform(self) -> bool:
        return "preset" in self.stated

    @property
    def alike(self) -> list[list[int]]:
        """The numbers of the jobs, in groups that have one core and one placement."""
        groups = defaultdict(list)
        for number, (job, seat) in enumerate(zip(self.scenario.jobs, self.seats, strict=True)):
            groups[seat.core, *job.placement.items()].append(number)
        return list(groups.values())

    def seen_by(self, job: int) -> "Setup":
        """The same, with that job's seat as the only one."""
        return replace(self, seats=(self.seats[job],))

    def chip_memory_name(self, memory: str) -> str:
        """What the whole chip calls a memory that is shared, or that only one core has."""
        owner = next(core for core, platform in self.cores.items() if memory in platform.memories)
        return self.memory_name(owner, memory)

    def memory_name(self, core: str, memory: str) -> str:
        """What the whole chip calls a core's memory."""
        return memory if memory in self.scenario.shared_memories else self.part_name(core, memory)

    def part_name(self, core: str, part: str) -> str:
        return f"{core}.{part}" if len(self.cores) > 1 else part


@dataclass(frozen=True)
class Design:
    """A setup with its models ready to run."""

    setup: Setup
    workloads: list[Workload]  # for each job
    cache: Cache


def settle(target: Target, cache: Cache) -> Setup:
    """Read every file and fix the platform. Nothing is compiled."""
    scenario = target.scenario()
    target.check_paths(scenario)
    files = [read_model(job, target, scenario.limits, cache) for job in scenario.jobs]
    source = f"{target.name}: " * target.name.lower().endswith(".toml")
    cores, seats = seats_of(scenario, files, source, cache)
    models = tuple(
        _model_file(file, seat.platform, seat.designed, scenario.limits)
        for file, seat in zip(files, seats, strict=True)
    )
    return Setup(target, scenario, cores, seats, models)


def build(setup: Setup, cache: Cache, built: Mapping[Build, Compiled] = {}) -> Design:
    """Compile what is not `built` already, and decode it. No file of the user's is opened."""
    workloads: list[Workload] = []
    for job, file, seat in zip(setup.scenario.jobs, setup.files, setup.seats, strict=True):
        workload = _parsed(file.data, file.source, file.selection, setup.scenario.limits, cache)
        if file.build:
            with blaming(file.source):
                compile_it = partial(_compiled, workload, file.build, built, cache)
                workload = cache.once(file.build, compile_it)
        else:
            workload = replace(workload, layers=dict(file.layers))
        name = job.name or file.name
        if any(name == other.name for other in workloads):
            name = f"{name} {len(workloads)}"
        workload = replace(workload, tflite_runtime=tflite_runtime(seat.platform))
        workloads.append(replace(workload, name=name, source=file.source, array=file.array))
    return Design(setup, workloads, cache)


def read_model(job: Job, target: Target, limits: Limits, cache: Cache) -> Workload:
    """A job's model as it is, compiled or not."""

    def read() -> Workload:
        if job.model:
            path = target.base_dir / job.model
            name, source, data = path.stem, str(path), read_as_named(path, limits)
        else:
            name, source, data = "network", target.name, _described(job, target, limits)
        files = _bare_files(Path(source), data, limits)
        selection = Selection(job.method, _tensor_file(job, target, data, limits), files)
        workload = _parsed(data, source, selection, limits, cache)
        if workload.file.kind == "pte":
            from npusim.models.module_names import layers_beside

            workload = replace(workload, layers=layers_beside(Path(source), workload, limits))
        return replace(workload, name=name, source=source)

    if not job.model and not isinstance(job.network, Mapping):  # its arrays may have changed
        return read()
    files = job.model or repr(job.network), job.tensors, target.base_dir
    return cache.once((*files, job.method, limits), read)


def _bare_files(path: Path, data: bytes, limits: Limits) -> Files:
    if kind_of(data):
        return ()
    from npusim.models.containers.bare import gather

    return gather(path, data, limits)


def _tensor_file(job: Job, target: Target, model: bytes, limits: Limits) -> bytes | None:
    """Read the `.ptd` that the job names, or else the one that comes with its program."""
    if job.tensors:
        return read_binary(target.base_dir / job.tensors, limits)
    if job.model and kind_of(model) == "pte":
        beside = (target.base_dir / job.model).with_suffix(".ptd")
        return limits.read(beside) if beside.is_file() else None
    with blaming(job.model):
        return None if kind_of(model) else exported_tensors(model, limits)


def _parsed(
    data: bytes, source: str, selection: Selection, limits: Limits, cache: Cache
) -> Workload:
    parse = partial(as_given, data, source, cache.prepared.programs, limits, selection)
    workload = cache.once((data, selection, limits), parse)
    # A C array comes back later as the binary that it holds.
    cache.once((workload.binary, selection, limits), lambda: replace(workload, array=None))
    return workload


def _compiled(
    given: Workload, build: Build, built: Mapping[Build, Compiled], cache: Cache
) -> Workload:
    compiled = built.get(build) or compile_to_fit(build)
    return as_compiled(given, compiled, cache.prepared.programs, build.limits)


def _model_file(
    file: Workload, platform: Platform, designed: Platform, limits: Limits
) -> ModelFile:
    spec, container, build = platform.spec, file.file, None
    if spec is None and container.model is None:
        raise Unsupported(f"{file.source}: a TOSA graph runs only on an NPU; choose one with --npu")
    _check_tensor_sizes(file, limits)
    if spec and not file.programs and container.kind in ("tflite", "tosa"):
        options = vela_options(platform, spec, designed)
        build = Build(container.data, container.kind, options, limits)
    return ModelFile(
        file.name,
        file.source,
        container.data,
        build,
        file.array,
        container.selection,
        tuple(file.layers.items()),
    )


def _check_tensor_sizes(file: Workload, limits: Limits) -> None:
    """Before Vela sees them: it takes minutes over a huge tensor, or fails obscurely."""
    for subgraph in file.model.subgraphs:
        for tensor in subgraph.tensors:
            if tensor.data is None and tensor.size_bytes > limits.memory_bytes:
                size = f"{list(tensor.shape)} is {tensor.size_bytes >> 20:,} MiB"
                what = f"{file.source}: tensor {tensor.name[:60]!r} of {size}"
                raise limits.exceeded("memory_mib", what)


def _described(job: Job, target: Target, limits: Limits) -> bytes:
    from npusim.config.layers import Network
    from npusim.network import build_tflite

    with blaming(target.name):
        network = Network(**job.network) if isinstance(job.network, Mapping) else job.network
        if not isinstance(network, Network):
            raise BadInput("network must be a table with an input and layers")
        return build_tflite(network, target.base_dir, limits)
