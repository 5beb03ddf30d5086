"""Look up the arrays of a set of generated C files, and what its command streams show."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from firmware_model.runtime.graph import FAST_SCRATCH_REGION
from firmware_model.runtime.model import Model
from firmware_model.runtime.tensor import Tensor
from npusim.arch.areas import ALIGNMENT_BYTES
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.findings import Finding, Kind, note
from npusim.formats.c_array import CArray, code_of, find_c_arrays
from npusim.formats.kinds import failed_download_in
from npusim.models.containers.calls import NpuCall, Operand
from npusim.models.containers.records import Bare, Declaration, Files
from npusim.program.operands import FeatureMap
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program, read_payload

BYTE = np.dtype("int8")
_NO_SHAPES = note(
    Kind.INPUTS,
    "the files give no shapes or scales, so each tensor is a flat row, of the type that the "
    "stream uses or else int8, and inputs must be quantised already",
)


class Sources:
    def __init__(self, files: Files, limits: Limits, method: str | None) -> None:
        self.limits, self.method, self._texts = limits, method, dict(files)
        self.main, self.main_text = files[0]
        self._read: list[CArray] = []
        self._lacks: list[str] = []

    def only_stem(self, ending: bytes) -> str:
        """Return what comes before `ending`, in the name of the main file's one stream."""
        stem, *others = stems(self.main_text, ending)
        if others:
            raise BadInput(f"holds several models ({stem}, {others[0]}); keep one in the file")
        return stem

    def problem_with(self, file: str) -> str:
        """Say why a file is of no use, or return nothing if it is."""
        if file not in self._texts:
            return f"{file} is not beside it; copy it there"
        problem = failed_download_in(self._texts[file])
        return f"{file}: {problem}" if problem else ""

    def code(self, file: str) -> str:
        if problem := self.problem_with(file):
            raise BadInput(problem)
        return code_of(self._texts[file])

    def arrays(self, file: str) -> dict[str, CArray]:
        if file == self.main:
            return self._main_arrays
        with blaming(file):
            return {array.name: array for array in find_c_arrays(self._texts[file])}

    def constant(self, name: str, file: str, size_bytes: int | None = None) -> bytes:
        """The bytes of an array that the NPU reads, whose size another place may state."""
        if problem := self.problem_with(file):
            raise BadInput(problem)
        if not (array := self.arrays(file).get(name)):
            raise BadInput(f"{file} does not define the array '{name}'; generate it again")
        self.reads(array)
        data = array.values(self.limits).tobytes()
        if size_bytes not in (None, len(data)):
            raise BadInput(
                f"array '{name}' has {len(data):,} bytes, where {size_bytes:,} are stated; "
                "it is cut short or of another build, so generate the files again"
            )
        return data

    def reads(self, array: CArray) -> None:
        """Record that the NPU reads an array, which must therefore be aligned."""
        self._read.append(array)

    def weights(self, name: str, file: str, size_bytes: int | None, program: Program) -> bytes:
        """A stream can be timed without its weights, so zeros stand in for any that are absent."""
        if name in self._main_arrays or not (problem := self.problem_with(file)):
            return self.constant(name, self.main if name in self._main_arrays else file, size_bytes)
        if (size_bytes := size_bytes or program.region_sizes.get(0, 0)) > self.limits.file_bytes:
            raise self.limits.exceeded("file_mib", f"array '{name}'")
        self._lacks += [problem] * (0 in program.region_sizes)
        return bytes(size_bytes)

    def program(self, payload: bytes) -> Program:
        spec, stream = read_payload(payload)
        if spec is None or not stream:
            raise BadInput("its command stream is damaged, or is for an NPU that is not known")
        return Program(stream, spec, self.limits)

    def flat(self, model: Model, *findings: Finding) -> Bare:
        """The result, for a format that gives no shapes."""
        return self.result(model, _NO_SHAPES, *findings)

    def result(self, model: Model, *findings: Finding) -> Bare:
        def doubt(array: CArray) -> int:
            asked = array.alignment_bytes
            return 1 if asked is None else 2 * bool(asked % ALIGNMENT_BYTES)

        worst = max(self._read, key=doubt, default=None)
        array = Declaration(worst.name, worst.alignment_bytes) if worst else None
        return Bare(model, array, findings, next(iter(self._lacks), ""))

    @cached_property
    def _main_arrays(self) -> dict[str, CArray]:
        return {array.name: array for array in find_c_arrays(self.main_text)}


def stems(text: bytes, ending: bytes) -> list[str]:
    """Return what comes before `ending`, in each name that it ends."""
    found = (
        re.search(rb"\w{1,200}\Z", text[max(0, each.start() - 200) : each.start()])
        for each in re.finditer(ending, text)
    )
    return list(dict.fromkeys(each[0].decode() for each in found if each))


def operand(name: str, region: int, offset: int, size_bytes: int) -> Operand:
    return region, Tensor(name, (size_bytes,), BYTE, arena_offset=offset)


def as_used_by(program: Program, call: NpuCall) -> NpuCall:
    """Give each operand the type that the stream uses, and drop a fast scratch that it does not."""
    steps = [each for each in program.operations() if isinstance(each, Kernel | Dma)]
    reads = [(s.ifm, s.ifm2) if isinstance(s, Kernel) else (s.source,) for s in steps]
    writes = [(s.ofm,) if isinstance(s, Kernel) else (s.destination,) for s in steps]

    def typed(operand: Operand, turns: Sequence[tuple[Kernel | Dma, Sequence[object]]]) -> Operand:
        uses = ((step, each) for step, maps in turns for each in maps)
        for step, used in uses:
            if isinstance(used, FeatureMap) and _starts_in(used, operand):
                return operand[0], with_type(
                    operand[1], BYTE if isinstance(step, Dma) else used.dtype
                )
        return operand

    sizes = dict(call.sizes)
    stated_bytes = sizes.pop(FAST_SCRATCH_REGION, 0)
    if reach := program.region_sizes.get(FAST_SCRATCH_REGION):
        sizes[FAST_SCRATCH_REGION] = stated_bytes or reach
    # The arena is reused, so only the first read is of an input, and the last write of an output.
    first, last = list(zip(steps, reads, strict=True)), list(zip(steps, writes, strict=True))[::-1]
    return call._replace(
        sizes=sizes,
        inputs=[typed(each, first) for each in call.inputs],
        outputs=[typed(each, last) for each in call.outputs],
    )


def with_type(tensor: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    """The same bytes as a row of another type, if they make a whole number of them."""
    if tensor.size_bytes % dtype.itemsize or (tensor.arena_offset or 0) % dtype.itemsize:
        return tensor
    return replace(tensor, shape=(tensor.size_bytes // dtype.itemsize,), dtype=dtype)


def _starts_in(used: FeatureMap, operand: Operand) -> bool:
    region, tensor = operand
    offsets = (span.offset - (tensor.arena_offset or 0) for span in used.spans())
    return used.region == region and any(0 <= each < tensor.size_bytes for each in offsets)
