"""Choose the cases to count, and the firmware that has each one's kernel."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_model.hal import Work
from firmware_model.runtime.model import Model, Subgraph
from firmware_model.runtime.node import Node
from firmware_model.tflm.kernels.work import work_of
from firmware_model.tflm.support import host_findings
from firmware_model.tflm.writer import write_tflite
from npusim.findings import Severity
from npusim.host.instructions import Kernels
from tests.firmware_model.tflm.graphs import side_by_side
from tools.host_costs.cases import MOST_ELEMENTS, Shapes
from tools.host_costs.counting import Runner

NEWEST, OLDER, PORTABLE_BUILD, DSP_BUILD = "26.03", "22.08", "portable build", "dsp build"
_TYPES = "int8", "int16", "float32", "int32", "bool", "uint8"
_CASES_PER_ROUTINE, _MOST_MACS, _CASES_PER_BOOT = 18, 300_000, 400
# CMSIS-NN has the first of these only for int8, and the 22.08 runner not at all.
_LATE_IN_LIBRARY = {"MAXIMUM", "MINIMUM", "PAD", "PADV2", "TRANSPOSE", "TRANSPOSE_CONV"}
_IN_LIBRARY = {
    "ADD", "AVERAGE_POOL_2D", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED",
    "MAX_POOL_2D", "MUL", "SOFTMAX", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM",
}  # fmt: skip
_NOT_IN_RUNNERS = {
    "DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP", "REDUCE_ALL", "REDUCE_MIN", "REVERSE_V2"
}  # fmt: skip
_NEED_SUBGRAPHS = {"CALL_ONCE", "IF", "WHILE"}


class Sample(NamedTuple):
    kernels: Kernels
    firmware: str
    work: Work
    instructions: int


@dataclass(frozen=True)
class Group:
    """Cases of one operator and type, which one firmware takes or refuses together."""

    kernels: Kernels
    firmware: str
    cases: Sequence[Model]

    @property
    def works(self) -> list[Work]:
        return [work for case in self.cases for work in works_of(case.subgraphs[0])]

    @property
    def key(self) -> str:
        model = write_tflite(side_by_side(Model(case.subgraphs[:1]) for case in self.cases))
        return f"{self.firmware} {hashlib.sha256(model).hexdigest()}"


def works_of(graph: Subgraph) -> Iterator[Work]:
    def arrays(indices: Sequence[int]) -> tuple[np.ndarray, ...]:
        tensors = (graph.tensors[index] if index >= 0 else None for index in indices)
        return tuple(np.empty(each.shape, each.dtype) if each else np.empty(0) for each in tensors)

    for operator in graph.operators:
        yield work_of(Node(operator, graph, arrays(operator.inputs), arrays(operator.outputs)))


def is_taken(case: Model) -> bool:
    return not any(each.severity is Severity.FAIL for each in host_findings(case))


def random_cases(name: str, dtype: str, seed: int = 0, most: int | None = None) -> list[Model]:
    """Return no case if TFLite Micro has no kernel for this type."""
    shapes = Shapes(dtype, [seed, zlib.crc32(f"{name} {dtype}".encode())])
    recipe, routines = shapes.recipes()[name]
    wanted = 3 if name in _NEED_SUBGRAPHS else routines * _CASES_PER_ROUTINE
    cases: list[Model] = []
    for tries in range(5 * wanted):
        if len(cases) in (wanted, most) or (tries > _CASES_PER_ROUTINE and not cases):
            break
        case = recipe()
        *_, work = works_of(case.subgraphs[0])
        if work.macs <= _MOST_MACS and work.elements <= 8 * MOST_ELEMENTS and is_taken(case):
            cases.append(shapes.with_values(case))
    return cases


def random_groups() -> Iterator[Group]:
    for name in Shapes("int8", 0).recipes():
        has_scales = name.endswith(("CONV", "CONV_2D", "CONNECTED", "SVDF", "LSTM"))
        types = _TYPES[: 3 if has_scales else None]
        for dtype in {"CALL_ONCE": ["int8"], "TFLite_Detection_PostProcess": ["float32"]}.get(
            name, types
        ):
            # Everywhere else, uint8 is refused or is moved as int8 is.
            if dtype != "uint8" or name in ("QUANTIZE", "DEQUANTIZE", "CAST"):
                yield from groups_of(random_cases(name, dtype))


def groups_of(cases: Sequence[Model]) -> Iterator[Group]:
    sorted_cases = defaultdict(list)
    for case in cases:
        *_, work = works_of(case.subgraphs[0])
        for source in _sources(work):
            sorted_cases[source].append(case)
    return (Group(*source, each) for source, each in sorted_cases.items())


def _sources(work: Work) -> list[tuple[Kernels, str]]:
    """Which firmware has each implementation of this kernel. Arm's comes first."""
    libraries = [(Kernels.HELIUM, NEWEST), (Kernels.DSP, DSP_BUILD)]
    if work.kind in _LATE_IN_LIBRARY and work.dtype == "int8":
        return [*libraries, (Kernels.PORTABLE, OLDER)]
    if work.kind in _IN_LIBRARY and work.dtype in ("int8", "int16") and work.variant != "broadcast":
        return [*libraries, (Kernels.PORTABLE, PORTABLE_BUILD)]
    return [(Kernels.PORTABLE, PORTABLE_BUILD if work.kind in _NOT_IN_RUNNERS else NEWEST)]


class Counter:
    """Counts groups, many in each boot. With a file, it keeps the counts for the next time."""

    def __init__(self, runners: Mapping[str, Runner], file: Path | None = None) -> None:
        self._runners, self._file = runners, file
        self._counts = json.loads(file.read_text()) if file and file.exists() else {}
        self.refused: list[Group] = []

    def samples(self, groups: Sequence[Group]) -> Iterator[Sample]:
        keyed = [(each.key, each) for each in groups if each.firmware in self._runners]
        boots = defaultdict(lambda: [[]])
        for key, group in (each for each in keyed if each[0] not in self._counts):
            kind = group.works[0].kind
            alike = boots[group.firmware, key if kind in _NEED_SUBGRAPHS else kind == "VAR_HANDLE"]
            if sum(len(each.cases) for _, each in alike[-1]) >= _CASES_PER_BOOT:
                alike.append([])
            alike[-1].append((key, group))
        for boot in chain.from_iterable(boots.values()):
            self._count(boot)
        for key, group in keyed:
            if not self._counts[key]:
                self.refused.append(group)
            for work, count in zip(group.works, self._counts[key], strict=False):
                yield Sample(group.kernels, group.firmware, replace(work, name=""), count)

    def _count(self, groups: list[tuple[str, Group]]) -> None:
        cases = [case for _, group in groups for case in group.cases]
        counts = self._runners[groups[0][1].firmware].count(cases)
        if not counts and len(groups) > 1:  # one that cannot be prepared stops them all
            self._count(groups[: len(groups) // 2])
            return self._count(groups[len(groups) // 2 :])
        left = iter(counts)
        while groups:
            (key, group), *groups = groups
            own = list(islice(left, wanted := len(group.works)))
            self._counts[key] = own if len(own) == wanted else []
            if len(own) < wanted:
                break
        if self._file:
            self._file.write_text(json.dumps(self._counts))
        return self._count(groups) if groups else None
