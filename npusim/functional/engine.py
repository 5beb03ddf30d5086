"""Execute operations on memory, each whole and in the stream's order."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from npusim.arch.registers import Status
from npusim.arrays import Array
from npusim.functional import convolution, dma, elementwise, pooling, resize
from npusim.functional.dma import Faulted
from npusim.functional.feature_maps import direct_view
from npusim.functional.output_stage import OutputWriter
from npusim.functional.recipe import Recipe, Workspace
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

Observer = Callable[[Kernel | Dma, Workspace], None]


class _Step:
    """An operation's recipe, and the weights, scales and table that it was written for."""

    def __init__(self, operation: Kernel | Dma, workspace: Workspace) -> None:
        self.operation = operation
        spans = [span for span, _ in parameters(operation)] if isinstance(operation, Kernel) else []
        self.readers = [workspace.bytes_of(span).tobytes for span in spans]
        self.contents: list[bytes] | None = None
        self.calls: list[Callable[[], object]] = []


class Engine:
    """Runs segments on one set of regions. The caller has already checked their accesses."""

    def __init__(
        self, regions: Mapping[int, Array], weights: WeightStore, observer: Observer | None = None
    ) -> None:
        """`observer` is shown each operation, as soon as it has run."""
        self._workspace, self._weights, self._observer = Workspace(regions), weights, observer
        self._steps: dict[Segment, list[_Step]] = {}
        self._filters: dict[tuple[str, np.dtype[Any]], convolution.Filters] = {}
        self._lookups: dict[tuple[Table, bytes, np.dtype[Any]], Lookup] = {}
        self._last_kernel: Kernel | None = None

    def run(self, segment: Segment) -> Fault | None:
        if segment not in self._steps:
            work = (each for each in segment.operations if isinstance(each, Kernel | Dma))
            self._steps[segment] = [_Step(operation, self._workspace) for operation in work]
        try:
            for step in self._steps[segment]:
                contents = [read() for read in step.readers]
                if contents != step.contents:
                    step.calls, step.contents = self._write_recipe(step.operation), contents
                for call in step.calls:
                    call()
                if isinstance(step.operation, Kernel):
                    self._last_kernel = step.operation
                if self._observer:
                    self._observer(step.operation, self._workspace)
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

    def _write_recipe(self, operation: Kernel | Dma) -> list[Callable[[], object]]:
        recipe = Recipe(self._workspace)
        if isinstance(operation, Dma):
            dma.copy(recipe, operation)
            return recipe.calls
        writer = self._output_writer(recipe, operation)
        match compute := operation.compute:
            case Convolution(weights=None):
                convolution.multiply_matrices(recipe, operation, compute, writer)
            case Convolution():
                filters = self._filters_of(operation, compute)
                convolution.convolve(recipe, operation, compute, filters, writer)
            case Pooling():
                pooling.pool(recipe, operation, compute, writer)
            case Elementwise():
                elementwise.combine(recipe, operation, compute, writer)
            case Resize():
                resize.resize(recipe, operation, compute, writer)
        return recipe.calls

    def _filters_of(self, kernel: Kernel, compute: Convolution) -> convolution.Filters:
        assert compute.weights and kernel.ifm
        streams = [self._read(span) for span in compute.weights.streams]
        key, weights = self._weights.decode(streams, WeightLayout.of(kernel, compute))
        dtype = kernel.ifm.dtype
        if (key, dtype) not in self._filters:
            self._filters[key, dtype] = convolution.prepare_filters(weights, dtype)
        return self._filters[key, dtype]

    def _output_writer(self, recipe: Recipe, kernel: Kernel) -> OutputWriter:
        records, table = kernel.output.records, kernel.output.table
        channels = lookup = None
        if kernel.ofm and records:
            streams = [self._read(span) for span in records.streams]
            channels = read_records(streams, records, kernel.shape[2])
        if kernel.ofm and table:
            key = table, self._read(table.entries) if table.entries else b"", kernel.ofm.dtype
            if key not in self._lookups:
                self._lookups[key] = expand(*key)
            lookup = self._lookups[key]
        return OutputWriter(recipe, kernel, channels, lookup)

    def _read(self, span: Span) -> bytes:
        return self._workspace.bytes_of(span).tobytes()
