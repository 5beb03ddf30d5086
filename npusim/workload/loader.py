"""From a scenario's jobs to a settled platform and models that the firmware can run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from firmware_model.errors import BadInput, NpusimError, Unsupported
from firmware_model.tflm.model import FAST_SCRATCH, PAYLOAD, Model
from firmware_model.tflm.validation import check_model
from npusim.config.base import validate
from npusim.config.limits import Limits
from npusim.config.platform import SRAM_ONLY, Platform
from npusim.config.platform_files import as_designed, resolve_platform
from npusim.config.scenario import Job, Scenario
from npusim.files import read_bytes
from npusim.program.operations import Kernel
from npusim.program.stream import Program, Programs, read_payload
from npusim.workload.containers import Container, read_container
from npusim.workload.target import Target
from npusim.workload.vela import Origins, compile_model
from npusim.workload.vela_config import VelaOptions, vela_options

_FAST_REGION = 2


class SourceLayer(NamedTuple):
    number: int  # of the operator in the uncompiled model
    name: str
    operator: str


@dataclass(frozen=True)
class Workload:
    name: str
    source: str  # the file to blame for an error
    file: Container  # as the user gave it
    model: Model  # as the firmware runs it
    binary: bytes  # the file that holds `model`
    programs: tuple[Program | None, ...]  # for each NPU operator; None if its NPU is unknown
    # For a model that was compiled here: by stream and offset, each kernel's layer.
    layers: Mapping[tuple[bytes, int], SourceLayer] = field(default_factory=dict)

    @property
    def compiled_for(self) -> str | None:
        return next((program.spec.name for program in self.programs if program), None)

    @property
    def uses_fast_scratch(self) -> bool:
        return any(_FAST_REGION in program.region_sizes for program in self.programs if program)


class Loader:
    """Remembers what it has read and compiled, so that a sweep does each only once."""

    def __init__(self) -> None:
        self.programs = Programs()
        self._files: dict[tuple[str, Path, Limits], Workload] = {}
        self._compiled: dict[tuple[bytes, VelaOptions, Limits], Workload] = {}

    def load(self, target: Target, scenario: Scenario) -> tuple[Platform, list[Workload]]:
        files = [self.read(job, target, scenario.limits) for job in scenario.jobs]
        platform = self.platform(target, scenario, files)
        workloads: list[Workload] = []
        for job, file in zip(scenario.jobs, files, strict=True):
            with blaming(file.source):
                runnable = self._runnable(file, platform, scenario)
            name = job.name or file.name
            if any(name == other.name for other in workloads):
                name = f"{name} {len(workloads)}"
            workloads.append(replace(runnable, name=name, source=file.source))
        return platform, workloads

    def platform(self, target: Target, scenario: Scenario, files: list[Workload]) -> Platform:
        compiled = [file for file in files if file.compiled_for]
        source = f"{target.name}: platform" if target.name.lower().endswith(".toml") else "platform"
        if not compiled:
            return resolve_platform(scenario.platform, source)
        settings = dict(scenario.platform)
        if compiled[0].file.memory_mode == SRAM_ONLY:  # the other two show in the stream
            settings.setdefault("memory_mode", SRAM_ONLY)
        fast = any(file.uses_fast_scratch for file in compiled)
        return resolve_platform(settings, source, compiled[0].compiled_for, fast)

    def read(self, job: Job, target: Target, limits: Limits) -> Workload:
        """A job's model as it is, compiled or not."""
        key = job.model or repr(job.network), target.base_dir, limits
        is_known = key in self._files and (job.model or isinstance(job.network, Mapping))
        if not is_known:
            if job.model:
                path = target.base_dir / job.model
                name, source, data = path.stem, str(path), read_bytes(path, limits.file_bytes)
            else:
                name, source, data = "network", target.name, _build(job, target, limits)
            container = read_container(data, source, limits)
            with blaming(source):
                self._files[key] = self._workload(
                    Workload(name, source, container, Model(()), data, ()), container, limits
                )
        return self._files[key]

    def _runnable(self, file: Workload, platform: Platform, scenario: Scenario) -> Workload:
        spec, limits, container = platform.spec, scenario.limits, file.file
        if spec is None and container.model is None:
            raise Unsupported("a TOSA graph runs only on an NPU; choose one with --npu")
        if spec is None or file.programs or container.kind not in ("tflite", "tosa"):
            return file
        options = vela_options(platform, spec, as_designed(scenario.platform, platform.npu))
        if (container.data, options, limits) not in self._compiled:
            compiled = compile_model(container.data, container.kind, options, limits)
            output = read_container(compiled.tflite, "Vela's output", limits)
            workload = self._workload(file, output, limits)
            layers = dict(_source_layers(workload.programs, compiled.origins, container.model))
            self._compiled[container.data, options, limits] = replace(workload, layers=layers)
        return self._compiled[container.data, options, limits]

    def _workload(self, file: Workload, runs: Container, limits: Limits) -> Workload:
        if runs.model is None:
            return file
        check_model(runs.model)
        programs = []
        for subgraph, operator in runs.model.npu_operators:
            spec, stream = read_payload(subgraph.tensors[operator.inputs[PAYLOAD]].data or b"")
            programs.append(self.programs.of(stream, spec, limits) if spec else None)
        model = _with_fast_scratch(runs.model, programs)
        return replace(file, model=model, binary=runs.data, programs=tuple(programs))


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put a file's name in front of the errors that it causes."""
    try:
        yield
    except NpusimError as error:
        raise type(error)(f"{source}: {error}") from None


def _build(job: Job, target: Target, limits: Limits) -> bytes:
    from npusim.config.layers import Network
    from npusim.workload.network import build_tflite

    network = job.network
    if isinstance(network, Mapping):
        network = validate(Network, network, f"{target.name}: network")
    if not isinstance(network, Network):
        raise BadInput(f"{target.name}: network must be a table with an input and layers")
    with blaming(target.name):
        return build_tflite(network, target.base_dir, limits)


def _with_fast_scratch(model: Model, programs: list[Program | None]) -> Model:
    """A .pte does not store the size of its fast scratch, so that comes from the stream."""
    tensors = {id(subgraph): list(subgraph.tensors) for subgraph in model.subgraphs}
    for (subgraph, operator), program in zip(model.npu_operators, programs, strict=True):
        index = operator.inputs[FAST_SCRATCH]
        if program and not subgraph.tensors[index].size_bytes:
            sized = tensors[id(subgraph)][index]
            size_bytes = max(sized.size_bytes, program.region_sizes.get(_FAST_REGION, 0))
            tensors[id(subgraph)][index] = replace(sized, shape=(size_bytes,))
    return Model(tuple(replace(each, tensors=tuple(tensors[id(each)])) for each in model.subgraphs))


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
            layer = SourceLayer(number, f"{vela_name.lower()} {number}", vela_name)
            # The database does not say which subgraph a number counts in.
            graphs = (
                [g for g in source.subgraphs if 0 <= number < len(g.operators)] if source else []
            )
            if graphs and graphs[0].operators[number].outputs:
                operator = graphs[0].operators[number]
                name = graphs[0].tensors[operator.outputs[0]].name
                layer = SourceLayer(number, name or layer.name, operator.name)
            yield (program.stream, offset), layer
