"""Read the C++ source that Edge Impulse's EON compiler makes of a `.tflite`.

It keeps the whole graph as tables, and calls TFLite Micro's kernels without an interpreter.
"""

import re
from dataclasses import replace

import numpy as np

from firmware_model.runtime.model import ETHOS_U, FIRST_INPUT, SCRATCH, Model, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.runtime.validation import check_model
from firmware_model.tflm.kernels.detection import POST_PROCESS, with_static_outputs
from npusim.errors import BadInput, Unsupported
from npusim.formats.c_array import CArray
from npusim.models.containers.bare.eon_options import options_of
from npusim.models.containers.bare.sources import Sources
from npusim.models.containers.records import Bare

_CUSTOM = {"ETHOSU": ETHOS_U, "ETHOS_U": ETHOS_U, POST_PROCESS.upper(): POST_PROCESS}
_TYPE = re.compile(r"\bkTfLite(U?Int(?:8|16|32|64)|Float32|Bool)\b")
_PLACE = re.compile(r"\btensor_arena\s*\+\s*(\d{1,10})\b|\b(tensor_data\d+)\b")
_SHAPE = re.compile(r"\b(tensor_dimension\d+)\s*,\s*(\d+)")
_QUANTIZATION = re.compile(
    r"TfLiteAffineQuantization\s+(quant\d+)\s*=[^;]{0,99}?(quant\d+_scale)[^;]{0,99}?"
    r"(quant\d+_zero)\s*,\s*(\d+)"
)
_STRUCT = re.compile(r"Params\s+(opdata\d+)\s*=\s*\{([^;=]*)\}\s*;")
_BUILD = re.compile(r"#\s*(?:el)?if(?:def)?\s+(?:defined\s*\(?\s*)?(EI_CONFIG_\w{1,80}+)")
_TABLE = re.compile(r"\bTensorInfo_t\s+tensorData\b")
_MOST_TENSORS = 5000


def read(sources: Sources) -> Bare:
    sources = _one_build(sources)
    tables = _Tables(sources)
    if re.search(r"\bnamespace\s+g1\b", tables.code):
        raise Unsupported("an EON model with several subgraphs is not modelled; give the .tflite")
    rows = re.split(r"(?<=[},])\s*\}\s*,\s*\{", tables.body("tensorData") or "")
    if len(rows) > _MOST_TENSORS:
        raise BadInput(f"it has more than {_MOST_TENSORS:,} tensors")
    tensors = tuple(tables.tensor(number, row) for number, row in enumerate(rows))
    # Older releases list each operator's type with its node.
    names = re.findall(r"\bOP_(\w+)", tables.body("used_ops") or tables.body("nodeData") or "")
    if not names or f"outputs{len(names)}" in tables.arrays:
        raise ValueError
    operators = tuple(tables.operator(number, name, tensors) for number, name in enumerate(names))
    graph = Subgraph(tensors, operators, *_ends(tables, tensors, operators))
    check_model(model := Model((graph,)))
    for call in (call for _, call in model.npu_operators):
        for index in call.inputs[:SCRATCH]:
            sources.reads(tables.constants[index])
    # A Himax build has a larger arena than the others.
    sizes = re.findall(r"\bkTensorArenaSize\s*=\s*(\d+)", tables.code)
    arena_bytes = max(map(int, sizes), default=None)
    return replace(sources.result(Model((with_static_outputs(graph),))), arena_bytes=arena_bytes)


def _one_build(sources: Sources) -> Sources:
    """A file for a chip with two NPUs holds a build for each, and a macro chooses one."""
    _, *parts = _BUILD.split(sources.code(sources.main))
    builds = dict(zip(parts[::2], parts[1::2], strict=True))
    builds = {name: code for name, code in builds.items() if _TABLE.search(code)}
    if sources.method in builds:
        sources = Sources(((sources.main, builds[sources.method].encode()),), sources.limits, None)
    elif len(builds) > 1:
        names = ", ".join(list(builds)[:8])
        raise BadInput(f"it holds a build for each of {names}; name one with --method")
    elif sources.method:
        raise Unsupported("it has no methods, so leave --method out")
    if len(_TABLE.findall(sources.code(sources.main))) > 1:
        raise BadInput("holds several models; keep one in the file")
    return sources


def _ends(
    tables: "_Tables", tensors: tuple[Tensor, ...], operators: tuple[Operator, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The inputs and the outputs: as they are listed, or else the graph's loose ends."""
    read = [i for op in operators for i in op.inputs[FIRST_INPUT * (op.name == ETHOS_U) :]]
    written = {index: None for operator in operators for index in operator.outputs}
    unwritten = [i for i in read if i >= 0 and i not in written and tensors[i].data is None]
    inputs = tables.listed("in_tensor_indices", "inTensorIndices") or dict.fromkeys(unwritten)
    outputs = tables.listed("out_tensor_indices", "outTensorIndices")
    if state := set(unwritten) - set(inputs):
        raise Unsupported(
            f"tensor{min(state)} keeps state between inferences, which is not modelled for EON; "
            "give the .tflite"
        )
    return tuple(inputs), outputs or tuple(sorted(written.keys() - set(read)))


class _Tables:
    def __init__(self, sources: Sources) -> None:
        self._limits = sources.limits
        self.code, self.arrays = sources.code(sources.main), sources.arrays(sources.main)
        self.constants: dict[int, CArray] = {}  # the array of each constant tensor
        self._structs = dict(_STRUCT.findall(self.code))
        self._quantizations = {name: rest for name, *rest in _QUANTIZATION.findall(self.code)}

    def body(self, name: str) -> str | None:
        found = re.search(rf"\b{name}\s*\[\d*\][^;=]{{0,300}}+=\s*\{{([^;=]*)\}}\s*;", self.code)
        return found[1] if found else None

    def listed(self, *names: str) -> tuple[int, ...]:
        arrays = (self.arrays[name] for name in names if name in self.arrays)
        return tuple(int(index) for array in arrays for index in array.values(self._limits))

    def tensor(self, number: int, row: str) -> Tensor:
        [kind], [(offset, array)] = _TYPE.findall(row), _PLACE.findall(row)
        [(dimensions, size_bytes)] = _SHAPE.findall(row)
        quantizations = [self._quantization(name) for name in re.findall(r"\bquant\d+\b", row)]
        tensor = Tensor(
            f"tensor{number}",
            self._integers(dimensions),
            np.dtype(kind.lower()),
            next(iter(quantizations), None),
            arena_offset=None if array else int(offset),
        )
        if tensor.size_bytes != int(size_bytes) or min(tensor.shape, default=0) < 0:
            raise ValueError
        if not array:
            return tensor
        self.constants[number] = self.arrays[array]
        return replace(tensor, data=self.arrays[array].values(self._limits).tobytes())

    def operator(self, number: int, name: str, tensors: tuple[Tensor, ...]) -> Operator:
        inputs, outputs = self._integers(f"inputs{number}"), self._integers(f"outputs{number}")
        array = self.arrays.get(key := f"opdata{number}")
        stored = array.values(self._limits).tobytes() if array else None
        if custom := _CUSTOM.get(name.upper()):
            return Operator(custom, inputs, outputs, custom_options=stored or b"")
        options = options_of(name, self._structs.get(key, stored), tensors[outputs[0]].shape)
        return Operator(name, inputs, outputs, options)

    def _quantization(self, name: str) -> Quantization:
        scales, zero_points, axis = self._quantizations[name]
        found = Quantization(self._counted(scales), self._integers(zero_points), int(axis))
        if not 0 < len(found.scales) == len(found.zero_points):
            raise ValueError
        return found

    def _integers(self, name: str) -> tuple[int, ...]:
        """An empty list is written as a plain 0."""
        if name not in self.arrays and re.search(rf"\bint\s+{name}\s*=\s*0\s*;", self.code):
            return ()
        return tuple(map(int, self._counted(name)))

    def _counted(self, name: str) -> tuple[float, ...]:
        count, *values = self.arrays[name].values(self._limits).tolist()
        if count != len(values):
            raise ValueError
        return tuple(values)
