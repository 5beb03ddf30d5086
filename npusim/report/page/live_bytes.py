"""Which tensors the arena and the fast scratch hold at each moment of an inference.

Inside a command stream this follows the NPU's reads and writes, and elsewhere the runtime's plan.
Padding, gaps and the runtime's own records are not seen.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from firmware_model.runtime.model import FAST_SCRATCH, SCRATCH, Model
from firmware_model.runtime.timeline import timeline
from npusim.arch.areas import Area
from npusim.report.page.calls import Call
from npusim.report.page.dataflow import OUTSIDE, Life, lives
from npusim.result.records import Layer

_REGIONS = {Area.ARENA: SCRATCH_REGION, Area.FAST_SCRATCH: FAST_SCRATCH_REGION}
_Held = tuple[str, int, int]  # a tensor's name, and its first and last moment


def live_bytes(calls: Sequence[Call], model: Model, layers: Sequence[Layer]) -> dict[str, Any]:
    firsts = [0, *accumulate(len(call.moments) for call in calls)]
    areas = {area: _in_streams(calls, firsts, layers, region) for area, region in _REGIONS.items()}
    for held, size_bytes in _planned(calls, firsts, model):
        areas[Area.ARENA][held] += size_bytes
    moments = (moment for call in calls for moment in call.moments)
    return {
        "moments": [[round(start, 6), round(end, 6), layer] for start, end, layer in moments],
        "areas": {
            area.value: [[*held, size_bytes] for held, size_bytes in tensors.items()]
            for area, tensors in areas.items()
            if tensors
        },
    }


def _in_streams(
    calls: Sequence[Call], firsts: Sequence[int], layers: Sequence[Layer], region: int
) -> Counter[_Held]:
    known: dict[int, Counter[Life]] = {}  # for a stream that runs in a loop
    held: Counter[_Held] = Counter()
    for call, first in zip(calls, firsts, strict=False):
        if id(call.steps) not in known:
            known[id(call.steps)] = lives(call.steps, region)
        for (writer, last, is_copy), size_bytes in known[id(call.steps)].items():
            if writer == OUTSIDE:
                name = "the NPU's input"
            else:
                layer = layers[call.moments[writer].layer]
                name = f"weights or data copied for {layer.name}" if is_copy else layer.name
            held[name, first + max(0, writer), first + last] += size_bytes
    return held


def _planned(
    calls: Sequence[Call], firsts: Sequence[int], model: Model
) -> Iterator[tuple[_Held, int]]:
    """Yield the runtime's tensors, but for those that a running stream reads or writes itself."""
    main, runs = model.subgraphs[0], timeline(model).runs
    placements = plan_arena(model).subgraphs[0]
    scratch = {
        op.inputs[n]
        for graph, op in model.npu_operators
        if graph is main
        for n in (SCRATCH, FAST_SCRATCH)
    }
    kept = {
        index: each
        for index, each in placements.items()
        if index not in scratch and each.size_bytes
    }
    for call, first, end in zip(calls, firsts, firsts[1:], strict=False):
        if call.operator is not None:
            operator, (step, _) = main.operators[call.operator], runs[0, call.operator]
            its_own = {*operator.inputs, *operator.outputs} if call.steps else set()
            for index, each in kept.items():
                if each.first <= step <= each.last and index not in its_own:
                    name = main.tensors[index].name or f"tensor {index}"
                    yield (name, first, end - 1), each.size_bytes
