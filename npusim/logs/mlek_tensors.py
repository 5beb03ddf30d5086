"""The ML embedded evaluation kit's description of its model, and its dumps of tensors."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod

from npusim.logs.records import Runtime
from npusim.logs.rows import Margin, Rows
from npusim.logs.rules import ANYTHING, COUNT, END, NUMBER, RESULTS, Match, count, integers, rule
from npusim.logs.state import Draft, Log, Model
from npusim.logs.tensor_records import LoggedTensor

RAN = f"final scores {RESULTS}"  # the marks of an inference that has run

_ROW_BYTES = 16
_MOST_TENSORS = 1000
_MOST_MODELS = 8
_MOST_AXES = 16
_TYPE = re.compile(rf"tensor type is (\w{{1,16}}+){END}", re.ASCII)
_SIZE = re.compile(rf"tensor occupies ({NUMBER}) bytes", re.ASCII)
_AXIS = re.compile(r"(?<![\w:.])(\d\d?): {1,3}(\d{1,10}+)\s*+$", re.ASCII)
# The kit describes a tensor of ExecuTorch's in three other lines.
_TENSOR = re.compile(rf"Tensor: ({NUMBER}) bytes; {NUMBER} elements", re.ASCII)
_SHAPE = re.compile(r"Shape:\s{1,8}\[((?>(?:\d{1,10}+(?:, )?){0,16}))\]", re.ASCII)
_LATE_TYPE = re.compile(rf"Type:\s{{1,8}}(\w{{1,16}}+){END}", re.ASCII)


def _dtype(name: str) -> str | None:
    return None if name == "unknown" else name.lower().replace("fp", "float")


class _Descriptions:
    """The list under `Model INPUT tensors` or `Model OUTPUT tensors`."""

    def __init__(self, tensors: list[LoggedTensor]) -> None:
        self._tensors = tensors
        self._dtype: str | None = None

    def read(self, line: str) -> bool:
        tensors = self._tensors
        if match := _TYPE.search(line):
            self._dtype = _dtype(match[1])
        elif (match := _SIZE.search(line)) and len(tensors) < _MOST_TENSORS:
            tensors.append(LoggedTensor((), self._dtype, size_bytes=int(match[1])))
        elif (match := _TENSOR.search(line)) and len(tensors) < _MOST_TENSORS:
            tensors.append(LoggedTensor(size_bytes=int(match[1])))
        elif tensors and (match := _SHAPE.search(line)):
            tensors[-1] = replace(tensors[-1], shape=integers(match[1].replace(",", "").split()))
        elif tensors and (match := _LATE_TYPE.search(line)):
            tensors[-1] = replace(tensors[-1], dtype=_dtype(match[1]))
        elif tensors and (match := _AXIS.search(line)):
            shape = tensors[-1].shape or ()
            if int(match[1]) == len(shape) < _MOST_AXES:
                tensors[-1] = replace(tensors[-1], shape=(*shape, int(match[2])))
        return bool(match)

    def close(self, draft: Draft, ended: bool) -> None:
        for index, tensor in enumerate(self._tensors):
            bits = re.sub(r"\D", "", tensor.dtype or "") or "8"
            if prod(tensor.shape or ()) * int(bits) != 8 * (tensor.size_bytes or 0):
                self._tensors[index] = replace(tensor, shape=None)  # a line of it was lost


class _Dump:
    """Whole tensors in rows of 16 bytes, each after an empty line."""

    def __init__(self, role: str, described: Sequence[LoggedTensor], margin: Margin) -> None:
        self._role, self._described, self._rows = role, described, Rows(margin)
        self._sizes = [tensor.size_bytes for tensor in described if tensor.size_bytes]
        self._tensors: list[bytearray] = []
        self._gap = self._first_gap = 0  # empty lines; a capture may have doubled or dropped them
        self._row_ended = False
        self._garbled: set[int] = set()

    def read(self, line: str) -> bool:
        if not (row := self._rows.find(line)):
            self._gap += self._rows.margin.fits(line)
            return False
        if not self._tensors:
            self._first_gap = self._gap
        if not self._tensors or (self._starts_tensor() and len(self._tensors) < _MOST_TENSORS):
            self._tensors.append(bytearray())
        data = self._tensors[-1]
        if row.is_garbled or len(data) % _ROW_BYTES + len(row.data) > _ROW_BYTES:
            self._garbled.add(len(self._tensors) - 1)
        data += row.data
        self._row_ended = not row.rest.strip()
        self._gap = 0 if self._row_ended else -1  # an interrupted row's own line end is to come
        return True

    def _starts_tensor(self) -> bool:
        index, length = len(self._tensors) - 1, len(self._tensors[-1])
        if index < len(self._sizes):
            return length >= self._sizes[index]
        if self._first_gap:
            return self._gap >= self._first_gap
        return self._row_ended and length % _ROW_BYTES > 0

    def close(self, draft: Draft, ended: bool) -> None:
        dumped = [bytes(data) for data in self._tensors]
        if self._sizes:
            ended = ended or list(map(len, dumped)) == self._sizes
            if ended and list(map(len, dumped)) != self._sizes:
                draft.flaws.append(f"the dump of the {self._role}s does not have the model's sizes")
        elif dumped and self._row_ended and len(dumped[-1]) % _ROW_BYTES:
            ended = True  # a short row is a tensor's last
        tensors = draft.inputs if self._role == "input" else draft.outputs
        described = iter(self._described)
        for index, data in enumerate(dumped):
            while (tensor := next(described, LoggedTensor())).size_bytes == 0:
                tensors.append(tensor)  # of which the kit dumps nothing
            if index in self._garbled:
                draft.flaws.append(f"{self._role} {len(tensors)}: its data is garbled")
                data = b""
            elif tensor.size_bytes is None and (ended or index < len(dumped) - 1):
                tensor = replace(tensor, size_bytes=len(data))
            tensors.append(replace(tensor, data=data))
        if ended:
            draft.marks.add(f"{self._role}_dump_end")


def _describe(log: Log, match: Match) -> None:
    log.close_section(ended=False)
    if "model" not in log.draft.marks:
        log.models.clear()
    is_input = match[1].lower() == "input"
    if not log.models or log.models[-1].outputs or is_input:
        log.models[_MOST_MODELS:] = []
        log.models.append(Model())
    model = log.models[-1]
    log.open(_Descriptions(model.inputs if is_input else model.outputs))


def _executorch(log: Log, _: Match) -> None:
    log.runtime = Runtime.KIT_EXECUTORCH


def _arena(log: Log, match: Match) -> None:
    log.close_section(ended=False)
    if not log.models:
        log.models.append(Model())
    log.models[-1].arena_bytes = count(match)


def _dump(log: Log, match: Match) -> None:
    log.close_section(ended=True)
    described = log.model.inputs if match[1] == "input" else log.model.outputs
    log.open(_Dump(match[1], described, Margin(match.string[: match.start()])))


def end_tensors(log: Log, _: Match) -> None:
    """For a line that the kit prints only after a list or a dump of tensors."""
    if isinstance(log.section, _Dump | _Descriptions):
        log.close_section(ended=True)


RULES = (
    rule(
        "mlek",
        "tensor",
        "(?:Model|Number of) (INPUT|OUTPUT|input|output) tensors:",
        _describe,
        marks="model",
        after=f"final {ANYTHING}",
    ),
    rule(None, "ExecuTorch", "Initialising ExecuTorch runtime", _executorch),
    rule(None, "allocator pool", "Setting up method allocator pool", _executorch),
    rule("mlek", "tensor", rf"tensor arena\) size used: {COUNT}{END}", _arena, marks="model"),
    rule(
        "mlek",
        "tensor",
        "Initial input tensors values",
        end_tensors,
        marks="initial",
        after=f"initial inputs {RAN}",
    ),
    rule(
        "mlek",
        "tensor",
        "(input) tensors populated",
        _dump,
        marks="inputs",
        after=f"inputs {RAN}",
        awaits="output_dump_end",
    ),
    rule(
        "mlek",
        "tensor",
        "(output) tensors post inference",
        _dump,
        marks="values",
        after="values",
        awaits="output_dump_end",
        is_result=True,
    ),
)
