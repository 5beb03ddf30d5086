"""One inference as the operators that its runtime called, each tied to its rows of the layers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from firmware_model.hal import Work
from firmware_model.runtime.model import ETHOS_U
from npusim.models.workload import Workload
from npusim.report.trace.streams import turns_of
from npusim.result.accounting import named_steps
from npusim.result.records import Inference
from npusim.timing.stream_timing import StepTiming


class Moment(NamedTuple):
    """A step of the NPU, or the whole of an operator on the host."""

    start_ms: float
    end_ms: float
    layer: int


class Call(NamedTuple):
    moments: Sequence[Moment]
    operator: int | None  # its number in the first subgraph that the firmware runs, if it is there
    steps: Sequence[StepTiming] = ()  # one for each moment, on the NPU


def calls_of(inference: Inference, workload: Workload, rows: Mapping[object, int]) -> list[Call]:
    """`rows` gives a layer's place in `inference.layers`, by its key."""
    calls = [*_on_the_npu(inference, workload, rows), *_on_the_host(inference, workload, rows)]
    return sorted((call for call in calls if call.moments), key=lambda call: call.moments[0])


def _on_the_npu(
    inference: Inference, workload: Workload, rows: Mapping[object, int]
) -> Iterator[Call]:
    main, spans = workload.model.subgraphs[0], inference.timeline.npu
    numbers = (n for n, operator in enumerate(main.operators) if operator.name == ETHOS_U)
    sharers = defaultdict(list)
    for number, program in zip(numbers, workload.programs, strict=False):
        sharers[program].append(number)
    cycle_ms = 1e-3 / inference.platform.npu_mhz
    for span, turn in zip(spans, turns_of(spans, [workload]), strict=True):
        start_ms, own = span.start_ps / 1e9, sharers[span.execution.program]
        moments = [
            Moment(start_ms + step.start * cycle_ms, start_ms + step.end * cycle_ms, rows[name])
            for step, name in named_steps(span, workload, turn)
        ]
        yield Call(moments, own[turn] if turn < len(own) else None, span.timing.steps)


def _on_the_host(
    inference: Inference, workload: Workload, rows: Mapping[object, int]
) -> Iterator[Call]:
    main, unclaimed = workload.model.subgraphs[0], defaultdict(list)
    for number, operator in reversed(list(enumerate(main.operators))):
        name = main.tensors[operator.outputs[0]].name if operator.outputs else operator.name
        unclaimed[name, operator.name].append(number)
    numbers: dict[int, int | None] = {}
    for span in inference.timeline.cpu:
        if isinstance(work := span.request, Work) and (row := rows.get(id(work))) is not None:
            if row not in numbers:
                alike = unclaimed[work.name, inference.layers[row].operator]
                numbers[row] = alike.pop() if alike else None
            yield Call([Moment(span.start_ps / 1e9, span.end_ps / 1e9, row)], numbers[row])
