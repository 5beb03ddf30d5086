"""Which change would help most. What bounds the layers suggests changes, and each is simulated."""

from functools import partial
from itertools import accumulate
from math import inf

from npusim.findings import Kind
from npusim.program.operations import Kernel
from npusim.result.records import Result
from npusim.simulator.simulator import Simulator
from npusim.studies.advice.hardware import hardware_changes
from npusim.studies.advice.model import model_changes, not_simulated
from npusim.studies.advice.records import WORTHWHILE_PERCENT, Advice
from npusim.studies.advice.trial import measure_for, tried
from npusim.timing.jobs import count_jobs

_CHEAP_BLOCK_JOBS = 1_000  # re-timed in less time than Python takes to start the command


def advise(simulator: Simulator, result: Result, *, thorough: bool) -> Advice | None:
    """Unless `thorough`, only the most promising re-timing is tried, and only if that is cheap."""
    if result.failure(Kind.FIRMWARE):
        return None
    layers = [layer for inference in result.inferences for layer in inference.layers]
    least_ms = WORTHWHILE_PERCENT / 100 * sum(layer.time_ms for layer in layers)
    candidates = [
        each for each in hardware_changes(simulator, result) if each.promise_ms > least_ms
    ]
    candidates.sort(key=lambda each: -each.promise_ms)
    retimings = [each for each in candidates if not each.recompiles]
    chosen = candidates if thorough else retimings[:1] if _is_cheap(result) else []
    measure = measure_for(result)
    trial = partial(tried, simulator, result, measure)
    changes = [
        trial(each.change, partial(simulator.with_settings, each.change.settings))
        if each in chosen
        else each.change
        for each in candidates
    ]
    has_board = thorough and simulator.names_platform
    edited = list(model_changes(simulator, result, trial, least_ms)) if has_board else []
    changes += [*edited, *not_simulated(simulator, result, edited, has_board)]
    changes.sort(key=lambda each: inf if each.gain_percent is None else -each.gain_percent)
    changes.sort(key=lambda each: not (each.of == "model" and each.is_worthwhile))
    return Advice(measure.name, changes, thorough)


def _is_cheap(result: Result) -> bool:
    timings = {id(span.timing): span.timing for span in result.timeline.npu}.values()
    operations = (op for timing in timings for step in timing.steps for op in step.operations)
    block_jobs = (count_jobs(each) for each in operations if isinstance(each, Kernel))
    # A stretch of the CPU's time costs about as much to simulate as a block job.
    totals = accumulate(block_jobs, initial=len(result.timeline.cpu))
    return all(total <= _CHEAP_BLOCK_JOBS for total in totals)
