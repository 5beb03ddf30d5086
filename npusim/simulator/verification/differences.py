"""How two versions of a tensor differ, and what that says about a layer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum

import numpy as np

from firmware_model.runtime.model import Subgraph
from npusim.arrays import Array

_SLIGHT_SHARE = 0.05


class Verdict(StrEnum):
    ROUNDING = "rounding"
    REFERENCE = "reference"  # TFLite Micro and LiteRT disagree, and Vela follows LiteRT
    MISCOMPILE = "miscompile"


@dataclass(frozen=True)
class Difference:
    index: int  # of the operator in the source model
    layer: str
    operator: str
    kind: Verdict
    max_abs: float | None  # None if the stream stopped before it gave a result
    detail: str
    candidates: tuple[int, ...]  # the layers that may be to blame, as the stream does not part them

    @classmethod
    def at(
        cls,
        graph: Subgraph,
        index: int,
        kind: Verdict,
        max_abs: float | None,
        detail: str,
        others: Iterable[int] = (),
    ) -> "Difference":
        layer, operator = graph.layer_name(index), graph.operators[index].name
        return cls(index, layer, operator, kind, max_abs, detail, tuple(sorted({index, *others})))


@dataclass(frozen=True)
class Comparison:
    runs: int = 0
    differences: list[Difference] = field(default_factory=list)
    compared: int = 0  # layers that compute, whose own result was seen
    not_seen: list[int] = field(default_factory=list)  # the others
    output_gap: float = 0  # the largest difference in the model's outputs
    failure: str = ""  # why the firmware stopped
    obstacle: str = ""  # why nothing could be compared

    @classmethod
    def stopped(cls, graph: Subgraph, runs: int, failure: str, layer: int | None) -> "Comparison":
        """The firmware failed. `layer` takes the blame, if it is one of the source's."""
        if layer is None or not 0 <= layer < len(graph.operators):
            return cls(runs, failure=failure)
        stop = Difference.at(graph, layer, Verdict.MISCOMPILE, None, failure)
        return cls(runs, [stop], failure=failure)

    @property
    def miscompiles(self) -> list[Difference]:
        return [each for each in self.differences if each.kind is Verdict.MISCOMPILE]


class Agreement(IntEnum):
    NONE = 0
    NEAR = 1  # one step apart, too seldom for chance
    EXACT = 2


def agreement(actual: Array, expected: Array) -> Agreement:
    count = np.count_nonzero(unequal(actual, expected))
    if not count:
        return Agreement.EXACT
    if expected.dtype.kind == "f" or max_abs(actual, expected) > 1:
        return Agreement.NONE
    # Saturated values would agree with those of any other layer.
    usual = np.sort(expected, axis=None, kind="stable")[expected.size // 2]
    return Agreement.NEAR if 4 * count <= np.count_nonzero(expected != usual) else Agreement.NONE


def is_shifted(actual: Array, expected: Array) -> bool:
    """As by a wrong zero point. Any way of rounding moves at most about half of varied values."""
    if actual.itemsize > 1:
        return False
    unsaturated = (expected.min() < expected) & (expected < expected.max())
    gaps = actual[unsaturated].astype(int) - expected[unsaturated]
    is_varied = np.unique(expected[unsaturated]).size >= 16
    return is_varied and bool(abs(gaps.mean()) > 0.9)


def is_slight(actual: Array, expected: Array) -> bool:
    """As by rounding that later arithmetic has magnified: small beside the values' own spread."""
    error = np.sqrt(np.mean(np.square(actual.astype(float) - expected)))
    return bool(error < _SLIGHT_SHARE * expected.std())


def unequal(actual: Array, expected: Array) -> Array:
    bits = f"u{min(actual.itemsize, 8)}"  # so that NaN equals itself
    result: Array = actual.view(bits) != expected.view(bits)
    return result


def max_abs(actual: Array, expected: Array) -> float:
    where = unequal(actual, expected)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(actual[where].astype(float) - expected[where].astype(float))
    largest = float(np.nan_to_num(gaps).max(initial=0))
    return largest if actual.dtype.kind == "f" else int(largest)


def described(actual: Array, expected: Array) -> str:
    where = unequal(actual, expected)
    if not where.any():
        return "these inputs do not show it"
    first = np.unravel_index(where.argmax(), where.shape)
    run, *position = map(int, first)
    return (
        f"{np.count_nonzero(where):,} of {where.size:,} values differ, first in run {run} at "
        f"{position} (got {actual[first]}, expected {expected[first]})"
    )
