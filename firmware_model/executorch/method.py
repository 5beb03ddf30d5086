"""One method of an ExecuTorch program, as the executor runs it and as the checks read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from firmware_model.runtime.model import Model
from npusim.findings import Finding

# These steps are the runtime's own, and need no kernel.
JUMP, MOVE = "JUMP_IF_FALSE", "MOVE"
TRANSPOSE = "TRANSPOSE"  # an old runtime's change from NCHW to NHWC, around a delegate


class TensorValue(NamedTuple):
    """The subgraph's tensor has its axes in memory order, and `dim_order` says which they are."""

    number: int
    dim_order: tuple[int, ...]


class Items(NamedTuple):
    """A list of other values, in which -1 stands for None."""

    values: tuple[int, ...]


Value: TypeAlias = TensorValue | Items | list[float] | float | str | None


class Call(NamedTuple):
    """The options of every operator but a jump and an NPU call."""

    kernel: str  # with its overload, as in aten::add.out
    arguments: tuple[int, ...]  # value numbers


class Jump(NamedTuple):
    condition: int  # a value number
    destination: int  # an operator's number


@dataclass(frozen=True)
class Method(Model):
    values: Mapping[int, Value] = field(default_factory=dict)  # those that are used, by number
    first_values: Mapping[int, bytes] = field(default_factory=dict)  # of buffers, by tensor number
    scratch_bytes: int = 0  # of the delegate that needs most
    lookup_bytes: int = 0  # what loading takes from the temp pool, to look a kernel up
    unplanned_bytes: int = 0  # of tensors for which the program sets no memory aside
    table_bytes: int = 0  # an estimate of what loading the method allocates
    memory_mode: str | None = None  # that its delegates were compiled for
    findings: tuple[Finding, ...] = ()  # what reading the file has shown
