"""Turn an operation into a call of the kernels, or leave it to numpy."""

import ctypes
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from npusim.arrays import Array
from npusim.functional.fast import layout
from npusim.functional.fast.layout import LARGEST, NO_INPUT, NOTHING, Declined, bricks, require
from npusim.functional.fast.machine_code import Runner
from npusim.functional.fast.plan import BAND, LANES, Input, Output, Plan, Work
from npusim.functional.output_stage import output_factors
from npusim.functional.pooling import padding_of, real_taps
from npusim.functional.recipe import Parameters, Workspace
from npusim.functional.scaling import Factors, factors_of
from npusim.program.operands import Operand
from npusim.program.operations import (
    Accumulators,
    Convolution,
    Elementwise,
    Kernel,
    Pooling,
    PoolingMode,
    Rounding,
    Scale,
    Traversal,
)
from npusim.program.registers import value_range

_POOLS = {
    PoolingMode.SUM: Work.POOL_SUM,
    PoolingMode.REDUCE_SUM: Work.POOL_SUM,
    PoolingMode.AVERAGE: Work.POOL_AVERAGE,
    PoolingMode.MAX: Work.POOL_MAX,
    PoolingMode.MIN: Work.POOL_MIN,
}
_MOST_IDLE_LANES = 1 << 13


class _Filters(NamedTuple):
    packed: Array
    sums: Array  # of each output channel's weights
    largest_sum: int  # of their sizes


class KernelCall(partial[None]):
    """It holds the arrays whose addresses the kernels are given, so that none is freed."""

    arrays: tuple[Array, Plan[Array]]


class Planner:
    def __init__(self, workspace: Workspace, runner: Runner) -> None:
        self._workspace, self._runner = workspace, runner
        self._filters: dict[tuple[str, bool], _Filters] = {}
        self._tables: dict[bytes, Array] = {}

    def call_for(self, kernel: Kernel, given: Parameters) -> Callable[[], None] | None:
        if not kernel.ifm or kernel.accumulators is not Accumulators.ZERO or kernel.output.reorders:
            return None
        try:
            match compute := kernel.compute:
                case Convolution():
                    plan = self._convolution(kernel, kernel.ifm, compute, given)
                case Pooling():
                    plan = self._pooling(kernel, kernel.ifm, compute, given)
                case Elementwise():
                    plan = self._elementwise(kernel, kernel.ifm, compute, given)
                case _:
                    return None
        except Declined:
            return None
        words = np.array([*_words(plan)], np.int64)
        call = KernelCall(self._runner, ctypes.c_void_p(words.ctypes.data))
        call.arrays = words, plan
        return call

    def _convolution(
        self, kernel: Kernel, ifm: Operand, convolution: Convolution, given: Parameters
    ) -> Plan[Array]:
        """Those that need more than 32 bits, and matrix multiplies, are left to BLAS."""
        if not given.weights:
            raise Declined
        is_depthwise = convolution.traversal is Traversal.DEPTHWISE
        filters = self._filters_of(*given.weights, is_depthwise)
        lowest, highest = value_range(ifm.dtype)
        require(ifm.dtype.itemsize <= 2 and lowest <= ifm.zero_point <= highest)
        require(not is_depthwise or ifm.shape[2] == kernel.shape[2])
        # The input keeps its zero point, as in `convolution.py`.
        factors = output_factors(kernel, given.channels)
        factors = factors._replace(bias=factors.bias - ifm.zero_point * filters.sums)
        require(_fits_32_bits(filters.largest_sum * max(-lowest, highest), factors))
        channels = np.arange(0, 1 if is_depthwise else ifm.shape[2], 2)
        padded, taps = layout.windows(
            self._workspace, ifm, convolution.window, kernel.shape, channels, np.int16
        )
        require(filters.packed.shape[:2] == (bricks(kernel.shape[2]), len(taps)))
        work = Work.DEPTHWISE if is_depthwise else Work.CONVOLVE
        plan = self._plan(work, kernel, padded._replace(padding=ifm.zero_point), factors, given)
        return plan._replace(taps=taps, tap_count=len(taps), weights=filters.packed)

    def _pooling(
        self, kernel: Kernel, ifm: Operand, pooling: Pooling, given: Parameters
    ) -> Plan[Array]:
        (height, width, depth), window, mode = kernel.shape, pooling.window, pooling.mode
        reduces = mode is PoolingMode.REDUCE_SUM
        require(mode in _POOLS and (reduces or (ifm.shape[2] == depth and not _is_thin(kernel))))
        channels = np.arange(ifm.shape[2] if reduces else 1)
        padded, taps = layout.windows(
            self._workspace, ifm, window, kernel.shape, channels, np.int32
        )
        padded = padded._replace(padding=padding_of(ifm, mode), is_shared=reduces)
        plan = self._plan(
            _POOLS[mode], kernel, padded, output_factors(kernel, given.channels), given
        )
        if mode is PoolingMode.AVERAGE:
            counts = np.outer(real_taps(window.y, height), real_taps(window.x, width))
            plan = plan._replace(counts=counts.clip(1).astype(np.int32))
        return plan._replace(taps=taps, tap_count=len(taps))

    def _elementwise(
        self, kernel: Kernel, ifm: Operand, elementwise: Elementwise, given: Parameters
    ) -> Plan[Array]:
        if (work := Work.__members__.get(elementwise.mode.name)) is None:
            raise Declined
        require(work is not Work.SHR or kernel.output.scale.rounding is Rounding.NATURAL)
        require(elementwise.mode.is_unary == (kernel.ifm2 is None) and not _is_thin(kernel))
        a = layout.broadcast(self._workspace, ifm, kernel.shape, "ifm")
        if kernel.ifm2:
            b = layout.broadcast(self._workspace, kernel.ifm2, kernel.shape, "ifm2")
        else:
            b = a._replace(stored=NO_INPUT.stored)
        a, b = map(_with_scale, (a, b), elementwise.scales)
        plan = self._plan(work, kernel, a, output_factors(kernel, given.channels), given)
        return plan._replace(ifm2=b)

    def _plan(
        self, work: Work, kernel: Kernel, ifm: Input[Array], factors: Factors, given: Parameters
    ) -> Plan[Array]:
        band = self._workspace.scratch("sums", (BAND, LANES), np.int32)
        spare = self._workspace.scratch("spare", (LANES,), np.int32)
        output = self._output(kernel, factors, given)
        return Plan(work, ifm, NO_INPUT, NOTHING, 0, NOTHING, NOTHING, band, spare, output)

    def _output(self, kernel: Kernel, factors: Factors, given: Parameters) -> Output[Array]:
        stored = layout.destination(self._workspace, kernel)
        zero_point, clamp, table = kernel.output.zero_point, kernel.output.clamp, NOTHING
        ends = [end - zero_point for end in clamp] if clamp else [-1 << 63, (1 << 63) - 1]
        if lookup := given.lookup:
            results = lookup.results.astype(np.int32)
            table = self._tables.setdefault(results.tobytes(), results)
            zero_point -= lookup.first_input
            # The clamp also keeps each index inside the table.
            ends = [min(max(end + zero_point, 0), len(table) - 1) - zero_point for end in ends]
        low, high = ends
        require(low <= LARGEST and high >= -LARGEST)
        terms, by_sign = _factor_table(factors, stored.depth), bool(factors.negative_change.any())
        return Output(stored, terms, by_sign, low, high, zero_point, table, len(table) > 0)

    def _filters_of(self, key: str, weights: Array, is_depthwise: bool) -> _Filters:
        if (key, is_depthwise) not in self._filters:
            self._filters[key, is_depthwise] = _packed(weights, 1 if is_depthwise else 2)
        return self._filters[key, is_depthwise]


def _words(record: tuple[Any, ...]) -> Iterator[int]:
    for field in record:
        if isinstance(field, tuple):
            yield from _words(field)
        else:
            yield field.ctypes.data if isinstance(field, np.ndarray) else field


def _is_thin(kernel: Kernel) -> bool:
    """Return whether so many lanes would be idle that numpy is quicker."""
    height, width, depth = kernel.shape
    return 2 * depth < LANES and height * width * (LANES - depth) > _MOST_IDLE_LANES


def _fits_32_bits(largest_sum: int, factors: Factors) -> bool:
    """Return whether the accumulators, the multipliers and the scaled values all do."""
    products = (largest_sum + np.abs(factors.bias, dtype=float)) * factors.multiplier
    is_small = (products < np.ldexp(1.0, factors.shift + 30)).all()
    return bool(is_small and max(largest_sum, factors.multiplier.max()) <= LARGEST)


def _packed(weights: Array, pair: int) -> _Filters:
    """Weights that only fill a brick or a pair are zero, so what they meet does not count."""
    outputs, height, width, depth = weights.shape
    rows = weights.reshape(outputs, -1)
    whole = np.zeros((bricks(outputs) * LANES, height, width, depth + -depth % pair), np.int16)
    whole[:outputs, :, :, :depth] = weights
    packed = whole.reshape(bricks(outputs), LANES, -1, pair).transpose(0, 2, 1, 3).copy()
    largest_sum = int(np.abs(rows).sum(axis=1, dtype=np.int64).max())
    return _Filters(packed, rows.sum(axis=1, dtype=np.int64), largest_sum)


def _factor_table(factors: Factors, depth: int) -> Array:
    table = np.zeros((len(factors), bricks(depth) * LANES), np.int64)
    for row, term in zip(table, factors, strict=True):
        row[:depth] = term
    return table.reshape(len(factors), -1, LANES).transpose(1, 0, 2).copy()


def _with_scale(operand: Input[Array], scale: Scale) -> Input[Array]:
    return operand._replace(factors=_scale_table(scale))


@lru_cache(maxsize=64)
def _scale_table(scale: Scale) -> Array:
    return _factor_table(factors_of(scale), LANES)
