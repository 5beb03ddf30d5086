"""From a scenario's jobs to a settled platform and models that the firmware can run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.model import ETHOS_U, FAST_SCRATCH, PAYLOAD, SCRATCH, Model, Subgraph
from firmware_model.tflm.validation import check_model
from npusim.config.limits import Limits
from npusim.config.platform import SRAM_ONLY, Platform
from npusim.config.platform_files import resolve_platform, with_changes
from npusim.config.scenario import Job, Scenario
from npusim.config.tables import Table
from npusim.errors import BadInput, Unsupported, blaming
from npusim.models.containers import Container, Declaration, read_container
from npusim.models.containers.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from npusim.models.fitting import Build, compile_to_fit
from npusim.models.vela import Compiled, Origins
from npusim.models.vela_config import vela_options
from npusim.models.workload import SourceLayer, Workload
from npusim.program.operations import Kernel
from npusim.program.stream import Program, Programs, read_payload
from npusim.simulator.target import Target

_BYTE = np.dtype("uint8")


class ModelFile(NamedTuple):
    name: str
    source: str
    data: bytes
    build: Build | None  # None if it runs as it is
    array: Declaration | None


@dataclass(frozen=True)
class Setup:
    """A scenario with its platform and models read, so that it can be sent to another computer."""

    scenario: Scenario
    platform: Platform
    designed: Platform  # the preset or file, without the scenario's changes
    board: Platform  # in the firmware's own memory mode, where `platform` has followed the model's
    files: tuple[ModelFile, ...]  # for each job

    @property
    def names_platform(self) -> bool:
        return "preset" in self.scenario.platform


class Loader:
    """Remembers what it has read and compiled, so that a sweep does each only once."""

    def __init__(self) -> None:
        self.programs = Programs()
        self._files: dict[tuple[str, Path, Limits], Workload] = {}
        self._parsed: dict[tuple[bytes, Limits], Workload] = {}
        self._compiled: dict[Build, Workload] = {}
        self._presets: dict[str, tuple[Platform, Table]] = {}

    def load(self, target: Target, scenario: Scenario) -> tuple[Platform, list[Workload]]:
        setup = self.settle(target, scenario)
        return setup.platform, self.workloads(setup)

    def settle(self, target: Target, scenario: Scenario) -> Setup:
        """Read every file, and compile nothing."""
        files = [self.read(job, target, scenario.limits) for job in scenario.jobs]
        platform = self.platform(target, scenario, files)
        designed, _ = self._preset({**scenario.platform, "npu": platform.npu})
        models = tuple(_model_file(file, platform, designed, scenario.limits) for file in files)
        board = platform
        if any(file.compiled_for for file in files):
            board = self._resolve({**scenario.platform, "npu": platform.npu}, "platform")
        return Setup(scenario, platform, designed, board, models)

    def workloads(self, setup: Setup, built: Mapping[Build, Compiled] = {}) -> list[Workload]:
        """What is not `built` already is compiled here."""
        workloads: list[Workload] = []
        for job, file in zip(setup.scenario.jobs, setup.files, strict=True):
            runnable = self._parse(file.name, file.source, file.data, setup.scenario.limits)
            if file.build:
                with blaming(file.source):
                    runnable = self._runnable(runnable, file.build, built.get(file.build))
            name = job.name or file.name
            if any(name == other.name for other in workloads):
                name = f"{name} {len(workloads)}"
            workloads.append(replace(runnable, name=name, source=file.source, array=file.array))
        return workloads

    def platform(self, target: Target, scenario: Scenario, files: list[Workload]) -> Platform:
        compiled = [file for file in files if file.compiled_for]
        source = f"{target.name}: platform" if target.name.lower().endswith(".toml") else "platform"
        if not compiled:
            return self._resolve(scenario.platform, source)
        settings = dict(scenario.platform)
        if compiled[0].file.memory_mode == SRAM_ONLY:  # the other two show in the stream
            settings.setdefault("memory_mode", SRAM_ONLY)
        fast = any(file.uses_fast_scratch for file in compiled)
        return self._resolve(settings, source, compiled[0].compiled_for, fast)

    def _resolve(self, settings: Mapping[str, Any], source: str, *model: Any) -> Platform:
        designed, table = self._preset(settings, source, *model)
        changes = {key: value for key, value in settings.items() if key != "preset"}
        return with_changes(designed, table, changes, source)

    def _preset(
        self, settings: Mapping[str, Any], source: str = "platform", *model: Any
    ) -> tuple[Platform, Table]:
        """The platform that `settings` start from. Reading it costs more than some estimates."""
        start = {key: settings[key] for key in ("preset", "npu") if key in settings}
        if (key := repr((start, model))) not in self._presets:
            platform = resolve_platform(start, source, *model)
            self._presets[key] = platform, platform.model_dump(exclude_unset=True)
        return self._presets[key]

    def read(self, job: Job, target: Target, limits: Limits) -> Workload:
        """A job's model as it is, compiled or not."""
        key = job.model or repr(job.network), target.base_dir, limits
        is_known = key in self._files and (job.model or isinstance(job.network, Mapping))
        if not is_known:
            if job.model:
                path = target.base_dir / job.model
                name, source, data = path.stem, str(path), limits.read(path)
            else:
                name, source, data = "network", target.name, _build(job, target, limits)
            self._files[key] = self._parse(name, source, data, limits)
        return self._files[key]

    def _parse(self, name: str, source: str, data: bytes, limits: Limits) -> Workload:
        if (data, limits) not in self._parsed:
            container = read_container(data, source, limits)
            with blaming(source):
                file = Workload(name, source, container, Model(()), data, ())
                file = self._workload(file, container, limits)
            self._parsed[container.data, limits] = file
            self._parsed[data, limits] = replace(file, array=container.array)
        return replace(self._parsed[data, limits], name=name, source=source)

    def _runnable(self, file: Workload, build: Build, compiled: Compiled | None) -> Workload:
        if build not in self._compiled:
            compiled = compiled or compile_to_fit(build)
            output = read_container(compiled.tflite, "Vela's output", build.limits)
            workload = self._workload(file, output, build.limits)
            layers = dict(_source_layers(workload.programs, compiled.origins, file.file.model))
            self._compiled[build] = replace(workload, layers=layers, note=compiled.note)
        return self._compiled[build]

    def _workload(self, file: Workload, runs: Container, limits: Limits) -> Workload:
        if runs.model is None:
            return file
        check_model(runs.model)
        programs = []
        for subgraph, operator in runs.model.npu_operators:
            spec, stream = read_payload(subgraph.tensors[operator.inputs[PAYLOAD]].data or b"")
            programs.append(self.programs.of(stream, spec, limits) if spec else None)
        model = _with_scratch_sizes(runs.model, programs)
        return replace(file, model=model, binary=runs.data, programs=tuple(programs))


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
    return ModelFile(file.name, file.source, container.data, build, file.array)


def _check_tensor_sizes(file: Workload, limits: Limits) -> None:
    """Before Vela sees them: it takes minutes over a huge tensor, or fails obscurely."""
    for subgraph in file.model.subgraphs:
        for tensor in subgraph.tensors:
            if tensor.data is None and tensor.size_bytes > limits.memory_bytes:
                size = f"{list(tensor.shape)} is {tensor.size_bytes >> 20:,} MiB"
                what = f"{file.source}: tensor {tensor.name[:60]!r} of {size}"
                raise limits.exceeded("memory_mib", what)


def _build(job: Job, target: Target, limits: Limits) -> bytes:
    from npusim.config.layers import Network
    from npusim.network import build_tflite

    with blaming(target.name):
        network = Network(**job.network) if isinstance(job.network, Mapping) else job.network
        if not isinstance(network, Network):
            raise BadInput("network must be a table with an input and layers")
        return build_tflite(network, target.base_dir, limits)


def _with_scratch_sizes(model: Model, programs: list[Program | None]) -> Model:
    """Where the file gives a scratch no size, as a .pte and Vela 1 do, the streams decide."""

    def reach(region: int) -> int:
        return max((each.region_sizes.get(region, 0) for each in programs if each), default=0)

    def resized(graph: Subgraph) -> Subgraph:
        tensors, scratch = list(graph.tensors), set()
        for call in (operator for operator in graph.operators if operator.name == ETHOS_U):
            for position, region in (SCRATCH, SCRATCH_REGION), (FAST_SCRATCH, FAST_SCRATCH_REGION):
                tensor = tensors[index := call.inputs[position]]
                if not graph.tensors[index].size_bytes and (size_bytes := reach(region)):
                    offset = tensor.arena_offset or 0
                    tensors[index] = Tensor(tensor.name, (size_bytes,), _BYTE, arena_offset=offset)
                    scratch.add(index)
        inputs = tuple(index for index in graph.inputs if index not in scratch)
        return replace(graph, tensors=tuple(tensors), inputs=inputs)

    return replace(model, subgraphs=tuple(map(resized, model.subgraphs)))


def _source_layers(
    programs: tuple[Program | None, ...], origins: Origins, source: Model | None
) -> Iterator[tuple[tuple[bytes, int], SourceLayer]]:
    unclaimed = list(origins)
    for program in filter(None, programs):
        offsets = {each.offset for each in program.operations() if isinstance(each, Kernel)}
        own = next((each for each in unclaimed if each.keys() == offsets), None)
        if own is None:
            continue
        unclaimed.remove(own)
        for offset, (number, vela_name) in own.items():
            name = f"{vela_name.lower()} {number}" if number >= 0 else "added by Vela"
            layer = SourceLayer(number, name, vela_name)
            # The database does not say which subgraph a number counts in.
            graphs = (
                [g for g in source.subgraphs if 0 <= number < len(g.operators)] if source else []
            )
            if graphs and graphs[0].operators[number].outputs:
                operator = graphs[0].operators[number]
                name = graphs[0].tensors[operator.outputs[0]].name
                layer = SourceLayer(number, name or layer.name, operator.name)
            yield (program.stream, offset), layer
