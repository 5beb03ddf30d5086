"""The whole tensors that a model writes to memory, where there is no source to name them by.

Vela cuts a layer into slices of channels and stripes of rows. Slices are joined by their addresses.
Stripes are recognised by doing the same work, and are joined only if they lie one after another.
Those that take turns in a rolling buffer never make a whole tensor, and are left out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.model import COPY
from firmware_model.runtime.node import Kernel as HostKernel
from firmware_model.runtime.node import Node
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.functional.recipe import Workspace
from npusim.models.workload import Workload
from npusim.program.accesses import parameters
from npusim.program.operands import BRICK_DEPTH, FeatureMap
from npusim.program.operations import Convolution, Dma, Elementwise, Kernel, Pooling
from npusim.simulator.board import Board
from npusim.simulator.verification.watch import values_of
from npusim.soc.prepared import Prepared


class Dumped(NamedTuple):
    layer: str
    values: Array


class _Part(NamedTuple):
    """What one kernel wrote, or several kernels that share their rows."""

    order: int
    kernel: Kernel  # the first
    ofm: FeatureMap
    values: Array
    work: tuple[object, ...]  # equal for the stripes of one layer


@dataclass(frozen=True)
class _Recorder(Evaluator):
    """In a loop, each operator keeps the result of its last turn."""

    hosted: dict[object, tuple[int, Dumped]] = field(default_factory=dict)
    parts: dict[object, _Part] = field(default_factory=dict)
    turns: Iterator[int] = field(default_factory=count)

    def run(self, node: Node, kernel: HostKernel) -> None:
        super().run(node, kernel)
        for index, array in enumerate(node.outputs if node.operator.name != COPY else ()):
            dumped = Dumped(node.output_tensor(index).name or node.operator.name, array.copy())
            self.hosted[id(node.operator), index] = next(self.turns), dumped

    def observe(self, kernel: Kernel | Dma, workspace: Workspace) -> None:
        if isinstance(kernel, Kernel) and isinstance(ofm := kernel.ofm, FeatureMap):
            work, values = _work(kernel, ofm, workspace), values_of(ofm, workspace)
            part = _Part(next(self.turns), kernel, ofm, values, work)
            self.parts[id(workspace), id(kernel)] = part


def written_tensors(
    workload: Workload, inputs: Sequence[Array], platform: Platform, limits: Limits
) -> list[Dumped]:
    """Run one inference, and return its tensors in the order in which they were written."""
    recorder, prepared = _Recorder(limits.loop_iterations), Prepared()
    engines = prepared.engines(recorder.observe)
    board = Board(platform, [workload], prepared, limits, engines, evaluator=recorder)
    with closing(board.runtime()):
        outputs = [array.copy() for array in board.infer(inputs)]
    found = list(recorder.hosted.values())
    stripes = defaultdict(list)
    for part in _with_all_channels(list(recorder.parts.values())):
        stripes[part.work].append(part)
    for parts in stripes.values():
        if all(_follows(*pair) for pair in pairwise(parts)) and len(parts[0].ofm.tiles) == 1:
            values = np.concatenate([part.values for part in parts])[np.newaxis]
            found.append((parts[0].order, Dumped(_name(parts[0].kernel, workload), values)))
    tensors = [dumped for _, dumped in sorted(found, key=lambda each: each[0])]
    held = {dumped.values.tobytes() for dumped in tensors}
    ends = zip(workload.model.outputs, outputs, strict=True)
    return tensors + [Dumped(t.name or "output", a) for t, a in ends if a.tobytes() not in held]


def _work(kernel: Kernel, ofm: FeatureMap, workspace: Workspace) -> tuple[object, ...]:
    """All that a kernel does, apart from the rows that it does it to."""
    match compute := kernel.compute:
        case Convolution(window=window) | Pooling(window=window):
            how: object = window.y.taps, window.y.stride, window.x
        case Elementwise():
            how = compute
        case _:
            how = None
    constants = (hash(workspace.bytes_of(span).tobytes()) for span, _ in parameters(kernel))
    operands = (each and (each.shape[1:], each.zero_point) for each in (kernel.ifm, kernel.ifm2))
    result = ofm.shape[1:], ofm.dtype, ofm.zero_point, kernel.output.scale, kernel.output.clamp
    return id(workspace), kernel.name, how, *operands, *result, *constants


def _with_all_channels(parts: list[_Part]) -> Iterator[_Part]:
    """Join slices of channels, and leave out what is only some of its tensor's channels."""
    joined: list[_Part] = []
    for part in parts:
        if joined and _is_next_slice(last := joined[-1], part):
            values = np.concatenate([last.values, part.values], axis=2)
            joined[-1] = last._replace(values=values, work=(*last.work, *part.work))
        else:
            joined.append(part)
    return (part for part in joined if _is_dense(part))


def _is_next_slice(last: _Part, part: _Part) -> bool:
    ofm, depth = last.ofm, last.values.shape[2]
    if ofm.stride_brick is not None and depth % BRICK_DEPTH:
        return False
    step = depth * ofm.dtype.itemsize
    step = step if ofm.stride_brick is None else depth // BRICK_DEPTH * ofm.stride_brick
    tiles = tuple(tile._replace(base=tile.base + step) for tile in ofm.tiles)
    beside = replace(ofm, shape=(*ofm.shape[:2], part.ofm.shape[2]), tiles=tiles)
    is_alike = part.work[:3] == last.work[:3] and part.ofm == beside
    return is_alike and not _is_dense(last)


def _is_dense(part: _Part) -> bool:
    """Whether its rows leave no room for more columns or channels."""
    ofm, (_, width, depth) = part.ofm, part.values.shape
    depth += 0 if ofm.stride_brick is None else -depth % BRICK_DEPTH
    return bool(ofm.stride_y <= width * depth * ofm.dtype.itemsize)


def _follows(above: _Part, below: _Part) -> bool:
    """Whether `below` has the next rows of the same tensor, and is not computed from it."""
    [first, *_], [second, *others] = above.ofm.tiles, below.ofm.tiles
    end = first.base + len(above.values) * above.ofm.stride_y
    reads = (each for each in (below.kernel.ifm, below.kernel.ifm2) if isinstance(each, FeatureMap))
    is_read = any(
        (each.region, each.tiles[0].base) == (above.ofm.region, first.base) for each in reads
    )
    return (below.ofm.region, second.base) == (above.ofm.region, end) and not (others or is_read)


def _name(kernel: Kernel, workload: Workload) -> str:
    """Name a kernel as the table of layers that `run` prints does."""
    programs = [each for each in workload.programs if each]
    program = next(each for each in programs if kernel in each.operations())
    if layer := workload.layers.get((program.stream, kernel.offset)):
        return layer.name
    stream = f"{workload.programs.index(program)}:" * (len(workload.programs) > 1)
    return f"{'x'.join(map(str, kernel.shape))} at {stream}{kernel.offset}"
