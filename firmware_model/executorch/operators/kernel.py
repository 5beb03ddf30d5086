"""What the executor needs to know of one CPU operator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Effort(NamedTuple):
    """The amounts from which the host's cost model works out a kernel's time."""

    elements: int  # how many are written, or for a reduction how many are read
    macs: int = 0
    window: int = 1  # the height times the width of a convolution's or a pool's kernel
    weight_bytes: int = 0


@dataclass(frozen=True)
class Kernel:
    """`compute` takes every argument of the operator's `out` form, in the schema's order.

    A tensor is an array with its axes in PyTorch's order, whatever its dim order in memory. Other
    arguments are None, numbers, strings and lists. `compute` fills the outputs in place, and
    raises ValueError for arguments that ExecuTorch's kernel refuses.
    """

    compute: Callable[..., None]
    like: str  # the TFLite operator whose cost it is given, such as ADD
    # `effort` takes the arguments of `compute`. Without it, the outputs' elements are counted.
    effort: Callable[..., Effort] | None = None
    # These are positions among the arguments, and a negative one counts from the end.
    writes: tuple[int, ...] = (-1,)
    same_order: tuple[int, ...] = ()  # ExecuTorch refuses these unless their dim orders agree
    plain_order: tuple[int, ...] = ()  # ExecuTorch refuses these if they are channels-last
    # ExecuTorch accepts these as channels-last, but walks through them as if they were not.
    misread_order: tuple[int, ...] = ()
    axis: int | None = None  # the argument `dim`, since work along the batch escapes that fault
    # Given arguments that `compute` has accepted, it returns a quicker way to compute them again.
    repeater: Callable[..., Callable[[], None]] | None = None
