"""Read the C files that Renesas' RUHMI writes.

It cuts a model into numbered parts, which `model.c` calls in turn. A part for the NPU has a file
each for its commands, its weights and its table of tensors. A part for the CPU is plain C code.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.arena import align
from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION, Graph
from firmware_model.runtime.model import Model, Operator
from firmware_model.runtime.tensor import Tensor
from npusim.errors import BadInput
from npusim.findings import Kind, unchecked
from npusim.models.containers.bare.sources import Sources, as_used_by, operand, stems, with_type
from npusim.models.containers.calls import NpuCall, Operand, model_of, place_call
from npusim.models.containers.records import Bare

_WHOLE = "model.c"
_MOST_PARTS = 1000
_STREAM = rb"_command_stream\s*\["
_ROW = re.compile(r'\{\s*"([^"]*)"\s*,\s*\d+\s*,\s*(\d+)\s*,\s*"(\w+)"\s*,\s*(\w+)\s*,?\s*\}')
_ROLES = {"COMMAND_STREAM", "MODEL", "ARENA", "FAST_SCRATCH", "INPUT_TENSOR", "OUTPUT_TENSOR"}
_CALL = re.compile(r"\b(?:(sub_\d\w*?)_invoke|(compute_sub_\d\w*))\s*\(([^();]*)\)")
_END = re.compile(r"\b(\w++)\s*\*\s*GetModel(Input|Output)Ptr_(\w+)\s*\([\w ]*\)\s*\{")
_BUFFER = re.compile(r"\b(\w++)\s+buf_(\w+)\[(\d+)\]")


class _Plan(NamedTuple):
    """What `model.c` says."""

    calls: list[tuple[str, str, str]]  # an NPU part, or else a CPU part, and its arguments
    ends: dict[str, list[str]]  # the names of the inputs and of the outputs
    types: dict[str, np.dtype[np.generic]]
    lengths: dict[str, int]

    @classmethod
    def of(cls, code: str) -> "_Plan":
        ends, buffers = _END.findall(code), _BUFFER.findall(code)
        declared = [(name, kind) for kind, name, _ in buffers] + [(n, kind) for kind, _, n in ends]
        return cls(
            _CALL.findall(code.partition("RunModel")[2]),
            {role: [name for _, its, name in ends if its == role] for role in ("Input", "Output")},
            {name: _dtype(kind) for name, kind in declared},
            {name: int(length) for _, name, length in buffers},
        )


def beside_part(text: bytes) -> list[str]:
    return [*(name for stem in stems(text, _STREAM)[:1] for name in _files_of(stem)[1:]), _WHOLE]


def parts(text: bytes) -> list[str]:
    called = stems(text, rb"_invoke\s*\(")[:_MOST_PARTS]
    return [name for stem in called for name in _files_of(stem)]


def read_part(sources: Sources) -> Bare:
    """One part for the NPU. If `model.c` calls nothing else, it is the whole model."""
    stem = sources.only_stem(_STREAM)
    plan = _Plan.of("" if sources.problem_with(_WHOLE) else sources.code(_WHOLE))
    called = [npu or cpu for npu, cpu, _ in plan.calls]
    if called == [stem]:
        return _joined(sources, plan, {stem: sources.main})
    left_out = "so the time, memory and results of any other part are left out"
    detail = f"this is {stem} alone: no {_WHOLE} beside it calls it, {left_out}"
    if stem in called:
        detail = f"this is {stem} alone, of {len(called)} parts that {_WHOLE} calls, {left_out}"
    call = _call(sources, stem, sources.main, plan.types if stem in called else {})
    return sources.flat(model_of(call), unchecked(Kind.OPERATORS, detail))


def read_whole(sources: Sources) -> Bare:
    plan = _Plan.of(sources.code(sources.main))
    streams = {npu: _files_of(npu)[0] for npu, _, _ in plan.calls if npu}
    if not streams:
        raise BadInput("it calls no part for the NPU, and RUHMI's code for the CPU is not modelled")
    if len(plan.calls) > _MOST_PARTS:
        raise BadInput(f"it calls more than {_MOST_PARTS:,} parts")
    return _joined(sources, plan, streams)


def _joined(sources: Sources, plan: _Plan, streams: Mapping[str, str]) -> Bare:
    """Each part for the NPU has an arena of its own, into which its inputs are copied."""
    graph, end = Graph(), 0

    def buffer(name: str) -> int:
        nonlocal end
        tensor = Tensor(name, (plan.lengths[name],), plan.types[name], arena_offset=end)
        end += align(tensor.size_bytes)
        return graph.add(tensor)

    known = {name: buffer(name) for name in plan.ends["Input"] if len(plan.calls) > 1}
    for npu, cpu, arguments in plan.calls:
        if cpu:
            names = re.findall(r"\bbuf_(\w+)", arguments)
            inputs = tuple(known[name] for name in names if name in known)
            written = {name: buffer(name) for name in names if name not in known}
            graph.operators.append(Operator(cpu, inputs, tuple(written.values())))
            known |= written
            continue
        placed = place_call(graph, _call(sources, npu, streams[npu], plan.types), end)
        for index in placed.inputs:
            if (name := graph.tensors[index].name) in plan.ends["Input"] and name not in known:
                known[name] = index
            else:
                graph.copy(known[name], index)
        graph.call_npu(placed.operands, placed.outputs)
        known |= {graph.tensors[index].name: index for index in placed.outputs}
        end = placed.end
    model = Model((graph.finish(*([known[n] for n in names] for names in plan.ends.values())),))
    if on_cpu := [cpu for _, cpu, _ in plan.calls if cpu]:
        return _with_cpu_code(sources.flat(model), on_cpu, next(iter(streams.values())))
    return sources.flat(model)


def _with_cpu_code(bare: Bare, on_cpu: list[str], stream: str) -> Bare:
    which = on_cpu[0] + f" and {len(on_cpu) - 1:,} more" * (len(on_cpu) > 1)
    detail = f"RUHMI's C code for the CPU ({which}) is not modelled"
    fix = f"give the source model, or one part for the NPU, such as {stream}"
    left_out = unchecked(Kind.OPERATORS, f"{detail}, and its memory is not counted")
    return replace(bare, findings=(*bare.findings, left_out), cannot_run=f"{detail}; {fix}")


def _call(
    sources: Sources, stem: str, stream_file: str, types: Mapping[str, np.dtype[np.generic]]
) -> NpuCall:
    _, weights_file, table_file = _files_of(stem)
    table = re.split(r"\}\s*;", sources.code(table_file).partition("{")[2], maxsplit=1)
    rows = _ROW.findall(table[0])
    sizes = {role: int(size) for _, size, role, _ in rows}
    if len(table) < 2 or len(rows) != table[0].count("{") or not sizes.keys() <= _ROLES:
        raise BadInput(f"{table_file} has a table that is damaged or not known; generate it again")

    def operands(wanted: str) -> list[Operand]:
        return [
            operand(name, SCRATCH_REGION, int(offset, 0), int(size))
            for name, size, role, offset in rows
            if role == wanted
        ]

    def declared(found: Sequence[Operand]) -> list[Operand]:
        return [(region, with_type(t, types.get(t.name, t.dtype))) for region, t in found]

    payload = sources.constant(f"{stem}_command_stream", stream_file, sizes["COMMAND_STREAM"])
    program = sources.program(payload)
    call = NpuCall(
        payload,
        sources.weights(f"{stem}_model_data", weights_file, sizes.get("MODEL"), program),
        {SCRATCH_REGION: sizes["ARENA"], FAST_SCRATCH_REGION: sizes.get("FAST_SCRATCH", 0)},
        operands("INPUT_TENSOR"),
        operands("OUTPUT_TENSOR"),
    )
    call = as_used_by(program, call)
    return call._replace(inputs=declared(call.inputs), outputs=declared(call.outputs))


def _files_of(stem: str) -> list[str]:
    return [f"{stem}_{part}.c" for part in ("command_stream", "model_data", "tensors")]


def _dtype(c_type: str) -> np.dtype[np.generic]:
    if not re.fullmatch(r"u?int(8|16|32|64)_t|float|bool", c_type):
        raise BadInput(f"a tensor has the type {c_type[:40]}, which is not known")
    return np.dtype("float32" if c_type == "float" else c_type.removesuffix("_t"))
