"""What a C file says about the model in it, beyond the graph."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from firmware_model.runtime.model import Model
from npusim.findings import Finding

Files: TypeAlias = tuple[tuple[str, bytes], ...]  # each name and text, with the main file first


class Declaration(NamedTuple):
    name: str
    alignment_bytes: int | None  # None if the file does not show it


@dataclass(frozen=True)
class Bare:
    model: Model
    array: Declaration | None  # the least aligned of the arrays that the NPU reads
    findings: tuple[Finding, ...] = ()  # on what the files leave out
    lacks_weights: str = ""  # If so, this says why, and zeros stand in for them.
    cannot_run: str = ""  # If it cannot even be timed, this says why.
    arena_bytes: int | None = None  # if the files declare an arena with more than the tensors
