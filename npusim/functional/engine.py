"""Execute operations on memory, each whole and in the stream's order."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from npusim.arch.registers import Status
from npusim.arrays import Array
from npusim.functional import convolution, dma, elementwise, pooling, resize
from npusim.functional.dma import Faulted
from npusim.functional.fast.payback import Payback
from npusim.functional.feature_maps import direct_view
from npusim.functional.output_stage import OutputWriter
from npusim.functional.recipe import Parameters, Recipe, Workspace
from npusim.functional.staging import StagedRecipe, is_small
from npusim.functional.tables import Lookup, expand
from npusim.program.accesses import parameters
from npusim.program.bitstream import CorruptWeights
from npusim.program.operands import Span
from npusim.program.operations import (
    Convolution,
    Dma,
    Elementwise,
    Fault,
    Kernel,
    Pooling,
    Resize,
    Table,
)
from npusim.program.stream import Segment
from npusim.program.weight_order import WeightLayout
from npusim.program.weights import WeightStore, read_records
from npusim.progress import tracked

if TYPE_CHECKING:
    from npusim.functional.fast.machine_code import Runner
    from npusim.functional.fast.planner import Planner

Observer = Callable[[Kernel | Dma, Workspace], None]
_Tests = Sequence[Callable[[], bool]]

_OWN_RECIPES = 16  # for each pattern; further kernels share one


class _Step:
    """An operation's recipe, and tests that its weights, scales and table are still in memory."""

    __slots__ = "calls", "is_compiled", "operation", "tests"

    def __init__(self, operation: Kernel | Dma) -> None:
        self.operation, self.is_compiled = operation, False
        self.tests: _Tests = (bool,)  # false, until there is a recipe
        self.calls: Sequence[Callable[[], object]] = ()


class Engine:
    """Runs segments on one set of regions. The caller has already checked their accesses."""

    def __init__(
        self,
        regions: Mapping[int, Array],
        weights: WeightStore,
        observer: Observer | None = None,
        payback: Payback | None = None,
    ) -> None:
        """`observer` sees each operation as soon as it has run. `payback` starts the kernels."""
        self._workspace, self._weights, self._observer = Workspace(regions), weights, observer
        self._payback = payback
        self._planner: Planner | None = None
        self._steps: dict[Segment, list[_Step]] = {}
        self._filters: dict[tuple[str, np.dtype[Any]], convolution.Filters] = {}
        self._lookups: dict[tuple[Table, bytes, np.dtype[Any]], Lookup] = {}
        self._recipes: Counter[object] = Counter()  # by pattern, as is the next
        self._shared: dict[object, tuple[StagedRecipe, _Tests]] = {}
        self._last_kernel: Kernel | None = None

    def run(self, segment: Segment) -> Fault | None:
        if self._payback and not self._planner and (runner := self._payback.runner_for(segment)):
            self._use_kernels(runner)
        steps: Iterable[_Step] | None = self._steps.get(segment)
        if steps is None:
            work = (each for each in segment.operations if isinstance(each, Kernel | Dma))
            self._steps[segment] = list(map(_Step, work))
            steps = tracked("computing", self._steps[segment])
        observer = self._observer
        try:
            for step in steps:
                for is_current in step.tests:
                    if not is_current():
                        self._prepare(step)
                        break
                for call in step.calls:
                    call()
                if type(step.operation) is Kernel:
                    self._last_kernel = step.operation
                if observer:
                    observer(step.operation, self._workspace)
        except CorruptWeights as error:
            return Fault(step.operation.offset, Status.WEIGHT_DECODER_FAULT, f"weights: {error}")
        except Faulted as error:
            return error.fault
        return None

    def condition(self) -> bool:
        """Return whether the last kernel's result was other than zero."""
        ofm = self._last_kernel.ofm if self._last_kernel else None
        result = direct_view(self._workspace, ofm) if ofm else None
        return result is not None and bool(result.any())

    @property
    def compiled_kernels(self) -> int:
        """Count the operations that the compiled kernels have taken over."""
        return sum(step.is_compiled for steps in self._steps.values() for step in steps)

    def _use_kernels(self, runner: "Runner") -> None:
        from npusim.functional.fast.planner import Planner

        self._planner, self._steps, self._filters = Planner(self._workspace, runner), {}, {}
        self._shared = {}

    def _prepare(self, step: _Step) -> None:
        operation = step.operation
        if isinstance(operation, Dma):
            dma.copy(recipe := Recipe(self._workspace), operation)
            step.calls, step.tests = recipe.calls, ()
            return
        shared = self._shared.get(operation.pattern)
        if shared and all(map(operator.call, shared[1])):
            staged, step.tests = shared
            step.calls, step.is_compiled = staged.calls_for(operation), False
            return
        given = self._parameters(operation)
        # `startswith` compares bytes with an array where it lies, and makes no copy.
        views = (self._workspace.bytes_of(span) for span, _ in parameters(operation))
        tests = [partial(view.tobytes().startswith, view.data) for view in views]
        call = self._planner.call_for(operation, given) if self._planner else None
        step.calls = [call] if call else self._recipe_for(operation, given, tests)
        step.tests, step.is_compiled = tests, call is not None

    def _recipe_for(
        self, kernel: Kernel, given: Parameters, tests: _Tests
    ) -> list[Callable[[], object]]:
        self._recipes[kernel.pattern] += 1
        if self._recipes[kernel.pattern] <= _OWN_RECIPES or not is_small(kernel):
            return self._write_recipe(kernel, given)
        recipe = StagedRecipe(kernel, self._workspace, partial(self._write_recipe, given=given))
        self._shared[kernel.pattern] = recipe, tests
        return recipe.calls_for(kernel)

    def _write_recipe(self, kernel: Kernel, given: Parameters) -> list[Callable[[], object]]:
        recipe = Recipe(self._workspace)
        writer = OutputWriter(recipe, kernel, given.channels, given.lookup)
        match compute := kernel.compute:
            case Convolution() if given.weights and kernel.ifm:
                filters = self._filters_of(*given.weights, kernel.ifm.dtype)
                convolution.convolve(recipe, kernel, compute, filters, writer)
            case Convolution():
                convolution.multiply_matrices(recipe, kernel, compute, writer)
            case Pooling():
                pooling.pool(recipe, kernel, compute, writer)
            case Elementwise():
                elementwise.combine(recipe, kernel, compute, writer)
            case Resize():
                resize.resize(recipe, kernel, compute, writer)
        return recipe.calls

    def _filters_of(self, key: str, weights: Array, dtype: np.dtype[Any]) -> convolution.Filters:
        if (key, dtype) not in self._filters:
            self._filters[key, dtype] = convolution.prepare_filters(weights, dtype)
        return self._filters[key, dtype]

    def _parameters(self, kernel: Kernel) -> Parameters:
        records, table, compute = kernel.output.records, kernel.output.table, kernel.compute
        channels = lookup = weights = None
        if kernel.ofm and records:
            streams = [self._read(span) for span in records.streams]
            channels = read_records(streams, records, kernel.shape[2])
        if kernel.ofm and table:
            key = table, self._read(table.entries) if table.entries else b"", kernel.ofm.dtype
            if key not in self._lookups:
                self._lookups[key] = expand(*key)
            lookup = self._lookups[key]
        if isinstance(compute, Convolution) and compute.weights:
            streams = [self._read(span) for span in compute.weights.streams]
            weights = self._weights.decode(streams, WeightLayout.of(kernel, compute))
        return Parameters(channels, lookup, weights)

    def _read(self, span: Span) -> bytes:
        return self._workspace.bytes_of(span).tobytes()
