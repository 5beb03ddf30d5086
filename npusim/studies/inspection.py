"""What a model file holds and needs, read without running it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firmware_model.runtime.model import ETHOS_U, PAYLOAD
from firmware_model.runtime.tensor import Tensor
from npusim.arch.areas import Area
from npusim.arch.payload import OptimizerConfig, PayloadError, actions
from npusim.arch.registers import architecture_version
from npusim.findings import Finding, Judged
from npusim.models.needs import needs_of
from npusim.models.workload import Workload
from npusim.program.disassembly import disassemble
from npusim.program.operations import Dma, Fault, Kernel
from npusim.program.stream import Program
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build, read_model, settle
from npusim.simulator.target import Target
from npusim.studies.document import document_of

_REGIONS = {0: "constants", 1: "scratch", 2: "fast scratch", 3: "inputs", 4: "outputs"}


@dataclass(frozen=True)
class Inspection(Judged):
    models: list[dict[str, Any]]  # for each job, with the JSON's keys
    binary: bytes = field(repr=False)  # the first job's model, as it is shown, if it is one file
    remarks: list[str]  # on options that did less than the user may expect
    findings: Sequence[Finding]  # on what Vela is known to have got wrong, if it ran

    def to_json(self) -> dict[str, Any]:
        jobs = {"jobs": self.models} if len(self.models) > 1 else {}
        return document_of(self.models[0] | jobs, self.findings)


def inspect_target(target: Target, settings: Mapping[str, Any], *, disassemble: bool) -> Inspection:
    """Compile the models only to disassemble them, or if `settings` name a platform."""
    target = target.with_settings(settings)
    scenario, cache = target.scenario(), Cache()
    target.check_paths(scenario)
    names_platform = any(key.partition(".")[0] == "platform" for key in settings)
    if disassemble or names_platform:
        workloads = build(settle(target, cache), cache).workloads
    else:
        files = [(job, read_model(job, target, scenario.limits, cache)) for job in scenario.jobs]
        workloads = [replace(file, name=job.name or file.name) for job, file in files]
    remarks = [
        f"{each.source} is already compiled for {each.compiled_for}; shown as it is"
        for each in workloads
        if names_platform and each.came_compiled
    ]
    models = [_model(workload, with_commands=disassemble) for workload in workloads]
    faults = [fault for each in workloads if each.went_through_vela for fault in _faults(each)]
    for bare in filter(None, (each.file.bare for each in workloads)):
        remarks += [each.text for each in bare.findings]
        remarks += [f"the weights are missing. {bare.lacks_weights}"] * bool(bare.lacks_weights)
    return Inspection(
        models, b"" if workloads[0].file.bare else workloads[0].binary, remarks, faults
    )


def _faults(workload: Workload) -> list[Finding]:
    # The import is late, since only a model that is compiled here needs it.
    from npusim.simulator.findings.known import compiler_faults

    return compiler_faults(workload)


def _model(workload: Workload, *, with_commands: bool) -> dict[str, Any]:
    file, model = workload.file, workload.model
    found: dict[str, Any] = {
        "name": workload.name,
        "kind": file.kind,
        "from_c_array": workload.array is not None,
        "size_bytes": len(workload.binary),
        "compiled_for": workload.compiled_for,
    }
    if not model.subgraphs:
        return found
    needs = needs_of(workload, has_helium=True)
    payloads = [graph.tensors[op.inputs[PAYLOAD]].data or b"" for graph, op in model.npu_operators]
    return found | {
        "inputs": [_tensor(tensor) for tensor in model.inputs],
        "outputs": [_tensor(tensor) for tensor in model.outputs],
        "arena_bytes": needs[Area.ARENA].used_bytes,
        "fast_scratch_bytes": needs[Area.FAST_SCRATCH].used_bytes,
        "operators": [
            {
                "operator": operator.name,
                "name": graph.tensors[operator.outputs[0]].name if operator.outputs else "",
                "shapes": [list(graph.tensors[index].shape) for index in operator.outputs],
                "subgraph": number,
                "unit": "npu" if operator.name == ETHOS_U else "cpu" if workload.programs else None,
            }
            for number, graph in enumerate(model.subgraphs)
            for operator in graph.operators
        ],
        "streams": [
            _stream(program, payload, with_commands) if program else {"fault": "unreadable payload"}
            for program, payload in zip(workload.programs, payloads, strict=True)
        ],
    }


def _tensor(tensor: Tensor) -> dict[str, Any]:
    quantization = tensor.quantization
    is_usable = quantization is not None and 0 < quantization.scale < float("inf")
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype.name,
        "scale": quantization.scale if quantization and is_usable else None,
        "zero_point": quantization.zero_point if quantization and is_usable else None,
    }


def _stream(program: Program, payload: bytes, with_commands: bool) -> dict[str, Any]:
    operations = program.operations()
    work = [each for each in operations if isinstance(each, Kernel | Dma)]
    faults = (f"offset {f.offset}: {f.reason}" for f in operations if isinstance(f, Fault))
    found = {
        "npu": program.spec.name,
        "architecture": _architecture(payload),
        "size_bytes": len(program.stream),
        "operations": Counter(each.name if isinstance(each, Kernel) else "DMA" for each in work),
        "macs": sum(each.macs for each in work if isinstance(each, Kernel)),
        "regions": [
            {"region": region, "holds": _REGIONS.get(region, "other"), "size_bytes": size_bytes}
            for region, size_bytes in sorted(program.region_sizes.items())
        ],
        "fault": next(faults, None),
    }
    if with_commands:
        found["commands"] = [line._asdict() for line in disassemble(program)]
    return found


def _architecture(payload: bytes) -> str | None:
    try:
        config = next(each for each in actions(payload) if isinstance(each, OptimizerConfig))
    except (PayloadError, StopIteration):
        return None
    return "{}.{}.{}".format(*architecture_version(config.id))
