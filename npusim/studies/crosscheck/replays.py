"""Replay the usual faults, and keep those that give the outputs that the board printed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from npusim.logs import LoggedInference
from npusim.studies.crosscheck import litert
from npusim.studies.crosscheck.cache_lines import with_stale_lines
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.slips import CLEAN, PREPARATION, SLIPS, Slip, slipped
from npusim.studies.crosscheck.tensors import all_agree, evidence_bytes
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Seen, Turn, Values

_CHANCE_BYTES = 4  # a classifier's output of this size takes few values, so replays can coincide
_MOST_INPUTS_SINGLED_OUT = 4
_CONTROLS = ("random:9001", "random:9002", "random:9003", "random:9004")
_WARM_UPS = (1, 2, 3)
_INVALIDATE = "invalidate the data cache after Invoke"


@dataclass(frozen=True)
class ReplayOutcome:
    name: str  # for the list of what was ruled out
    diagnoses: tuple[Diagnosis, ...]
    inputs: Values | None
    outputs: Values


@dataclass(frozen=True)
class Explanation:
    diagnoses: Sequence[Diagnosis]
    ruled_out: Sequence[str]
    inputs: Values | None = None
    outputs: Values | None = None


def explain(twin: Twin, turn: Turn, logged: LoggedInference, before: Seen | None) -> Explanation:
    """Less likely faults are tried only if no likelier one fits, which keeps coincidences out."""
    size_bytes = evidence_bytes(logged.outputs, turn.outputs)
    rounds = (
        (_single_slips(twin, turn), _stale_inputs(twin, turn, before), _state(twin, turn)),
        (_combined_slips(twin, turn),) if size_bytes > _CHANCE_BYTES else (),
        (_other_inputs(twin, turn, logged),),
        (_stale_outputs(twin, turn, before),),
        (_stale_lines(twin, turn, logged, before),),
        (_by_litert(twin, turn),),
        (_pictures(twin, turn, ()),),
        (_pictures(twin, turn, PREPARATION[:2]),) if size_bytes > _CHANCE_BYTES else (),
        (_pictures(twin, turn, (), rescaled=True),) if size_bytes > _CHANCE_BYTES else (),
    )
    # If the log shows another input than ours, that is evidence too. If it shows ours, the NPU may
    # still have read something else from behind the cache.
    shown = logged.inputs[: len(turn.inputs.arrays)]
    shown = () if all_agree(shown, turn.inputs) else shown
    tried: dict[str, None] = {}
    for sources in rounds:
        fits = []
        for replay in (replay for source in sources for replay in source):
            tried[replay.name] = None
            inputs = replay.inputs or turn.inputs
            if all_agree(logged.outputs, replay.outputs) and all_agree(shown, inputs):
                fits.append(replay)
        if fits:
            is_weak = not shown and (size_bytes <= _CHANCE_BYTES or _is_common(twin, logged))
            return Explanation(_diagnoses(fits, is_weak), (), fits[0].inputs, fits[0].outputs)
    if not shown and (repeated := _repeated_output(turn, logged, before)):
        return Explanation([repeated], ())
    return Explanation((), list(tried))


def _is_common(twin: Twin, logged: LoggedInference) -> bool:
    """Whether unrelated inputs give the board's outputs too, as they do a saturated classifier."""
    controls = (twin.feed.load([word]) for word in _CONTROLS if twin.simulator.inputs)
    return any(all_agree(logged.outputs, twin.replay([inputs])) for inputs in controls)


def _diagnoses(fits: Sequence[ReplayOutcome], is_weak: bool) -> list[Diagnosis]:
    by_cause = {diagnosis.cause: diagnosis for fit in reversed(fits) for diagnosis in fit.diagnoses}
    doubt = ""
    if len(by_cause) > len(fits[0].diagnoses):
        doubt = " Another fault gives the same outputs; a different input would tell them apart."
    elif is_weak:
        doubt = " Outputs like these can match by chance, so confirm it on a second input."
    elif any(
        fit.inputs and fit.inputs.pictures and fit.diagnoses != fits[0].diagnoses for fit in fits
    ):
        doubt = " Another way to prepare it gives the same outputs."
    causes = dict.fromkeys(diagnosis.cause for fit in fits for diagnosis in fit.diagnoses)
    return [Diagnosis(cause, by_cause[cause].detail + doubt) for cause in causes]


def _with_input(
    twin: Twin, turn: Turn, name: str, diagnosis: Diagnosis, inputs: Values
) -> Iterator[ReplayOutcome]:
    """This inference alone had other inputs."""
    earlier = twin.history(turn)
    if earlier is not None and inputs.data != turn.inputs.data:
        yield ReplayOutcome(name, (diagnosis,), inputs, twin.replay([*earlier, inputs]))


def _with_slips(
    twin: Twin, turn: Turn, slips: Sequence[Slip], only: int | None = None
) -> Iterator[ReplayOutcome]:
    """Every inference's inputs are prepared in the same wrong way."""
    earlier = twin.history(turn)
    inputs = turn.inputs
    for slip in slips:
        inputs, unslipped = slipped(twin, inputs, [slip], only), inputs
        if earlier is None or inputs.data == unslipped.data:
            return
    history = [slipped(twin, each, slips, only) for each in earlier or ()]
    remark = " It does so together with the other faults listed." * (len(slips) > 1)
    remark += f" This is input {only} alone." * (only is not None)
    diagnoses = tuple(replace(s.diagnosis, detail=s.diagnosis.detail + remark) for s in slips)
    name = slips[0].name if len(slips) == 1 else "sign, channel order and layout together"
    yield ReplayOutcome(name, diagnoses, inputs, twin.replay([*history, inputs]))


def _single_slips(twin: Twin, turn: Turn) -> Iterator[ReplayOutcome]:
    count = len(turn.inputs.arrays)
    for only in (None, *range(min(count, _MOST_INPUTS_SINGLED_OUT) if count > 1 else 0)):
        for slip in SLIPS:
            yield from _with_slips(twin, turn, [slip], only)


def _combined_slips(twin: Twin, turn: Turn) -> Iterator[ReplayOutcome]:
    for slips in (*combinations(PREPARATION, 2), *combinations(PREPARATION, 3)):
        if len({slip.diagnosis.cause for slip in slips}) == len(slips):
            yield from _with_slips(twin, turn, slips)


def _pictures(
    twin: Twin, turn: Turn, slips: Sequence[Slip], *, rescaled: bool = False
) -> Iterator[ReplayOutcome]:
    """Prepare each picture in another way; and then, if `slips` are given, make one of them."""
    if not (files := turn.inputs.pictures):
        return
    from npusim.studies.crosscheck.pictures import preparations, rescaled_framings

    seen = {turn.inputs.crc32}
    for index, path in files.items():
        picture = path, twin.simulator.inputs[index], twin.simulator.scenario.limits
        ways = preparations(*picture)
        if rescaled:
            tried = {way.array.tobytes() for way in ways}
            ways = (way for way in rescaled_framings(*picture) if way.array.tobytes() not in tried)
        for name, diagnosis, array in ways:
            arrays = [array if n == index else each for n, each in enumerate(turn.inputs.arrays)]
            inputs = Values(arrays, pictures=files)
            if inputs.crc32 in seen:
                continue
            seen.add(inputs.crc32)
            if not slips:
                yield from _with_input(twin, turn, name, diagnosis, inputs)
            for slip in slips if diagnosis.cause is Cause.PICTURE_RESIZE else ():
                for outcome in _with_input(
                    twin, turn, name, diagnosis, slipped(twin, inputs, [slip], index)
                ):
                    yield replace(outcome, diagnoses=(slip.diagnosis, diagnosis))


def _stale_inputs(twin: Twin, turn: Turn, before: Seen | None) -> Iterator[ReplayOutcome]:
    if before:
        stale = Diagnosis(
            Cause.STALE_INPUT,
            "The board's outputs are those of an earlier inference's input. Either the NPU read "
            f"old memory ({CLEAN}), or the CPU read old outputs ({_INVALIDATE}).",
        )
        reached = None if before.is_unwritten else before.inputs
        for inputs in dict.fromkeys(filter(None, (reached, before.turn.inputs))):
            yield from _with_input(twin, turn, "the previous input", stale, inputs)
    reused = Diagnosis(
        Cause.STALE_INPUT,
        "The board's outputs are those of what the previous inference left in the input's place "
        f"in the arena. Write the input again before every Invoke; {CLEAN}.",
    )
    if before and before.is_unwritten:
        reused = Diagnosis(
            Cause.ZERO_INPUT,
            "The input is never written: the board's outputs are those of what the previous "
            f"inference left in the arena. Write the input tensor; {CLEAN}.",
        )
    last = (before.inputs or before.turn.inputs) if before else turn.inputs  # of a warm-up
    yield from _with_input(twin, turn, "the arena's leftovers", reused, twin.leftovers(last))


def _state(twin: Twin, turn: Turn) -> Iterator[ReplayOutcome]:
    if twin.keeps_state:
        detail = "The board resets the model's state before each inference; leave out --keep-state."
        outputs = twin.replay([turn.inputs])
        yield ReplayOutcome(
            "state reset", (Diagnosis(Cause.STATE_RESET, detail),), turn.inputs, outputs
        )
    if not twin.has_state or turn.earlier is None:
        return
    kept = Diagnosis(
        Cause.STATE_NOT_RESET,
        "The board's outputs are those of a model that keeps its state from earlier inferences. "
        "Call the interpreter's Reset between them or, if that is meant, give --keep-state.",
    )
    warm = Diagnosis(
        Cause.STATE_NOT_RESET,
        "The board's outputs are those of a model whose state is left from an inference before "
        "the log, such as a warm-up. Call the interpreter's Reset after it.",
    )
    sequence = [*turn.earlier, turn.inputs]
    for warm_ups in (0, *_WARM_UPS):
        outputs = twin.replay([sequence[0]] * warm_ups + sequence)
        yield ReplayOutcome("state not reset", (warm if warm_ups else kept,), turn.inputs, outputs)


def _other_inputs(twin: Twin, turn: Turn, logged: LoggedInference) -> Iterator[ReplayOutcome]:
    def replayed(name: str, inputs: Values, advice: str) -> Iterator[ReplayOutcome]:
        diagnosis = Diagnosis(Cause.DIFFERENT_INPUT, f"The board's outputs are right for {advice}.")
        return _with_input(twin, turn, name, diagnosis, inputs)

    if dumped := twin.feed.dumped(logged):
        advice = "the input that its log dumps, which is used if none is given"
        yield from replayed("the input in the log", dumped, advice)
    for number, inputs in enumerate(twin.feed.given[:16] if len(twin.feed.given) > 1 else (), 1):
        advice = f"set {number} of the inputs ({inputs.note}), which is not this inference's"
        yield from replayed("the other inputs given", inputs, advice)
    for word in ("mlek", "tflm-benchmark") if turn.inputs.arrays else ():
        advice = f"an input that a runner generates; give --input {word}"
        yield from replayed("the runners' own inputs", twin.feed.load([word]), advice)


def _old_outputs(twin: Twin, turn: Turn, before: Seen | None) -> list[Values]:
    """What the outputs' place may hold if the NPU's writes are not seen."""
    candidates = [
        Values([np.zeros_like(array) for array in turn.outputs.arrays]),
        twin.unwritten_outputs(turn.inputs, None),
    ]
    if before and before.outputs:
        candidates += [before.outputs, twin.unwritten_outputs(turn.inputs, before.outputs)]
    return candidates


def _stale_outputs(twin: Twin, turn: Turn, before: Seen | None) -> Iterator[ReplayOutcome]:
    name = "old or unwritten outputs"
    diagnosis = Diagnosis(
        Cause.STALE_OUTPUT,
        "The board's outputs are what their place in the arena held before Invoke, so the CPU "
        f"does not see what the NPU wrote: {_INVALIDATE}.",
    )
    for outputs in _old_outputs(twin, turn, before):
        yield ReplayOutcome(name, (diagnosis,), None, outputs)
    if not twin.workload.model.npu_operators:
        return
    diagnosis = Diagnosis(
        Cause.STALE_OUTPUT,
        "The board's outputs are what the host's operators make of the bytes that were in the "
        "arena before the NPU ran, so the CPU does not see what the NPU wrote. Invalidate the data "
        "cache in ethosu_invalidate_dcache: after Invoke is too late for those operators.",
    )
    for sequence in ([turn.inputs], [before.turn.inputs if before else turn.inputs, turn.inputs]):
        for outputs in list(twin.without_npu(sequence))[len(sequence) - 1 :]:
            yield ReplayOutcome(name, (diagnosis,), None, outputs)


def _stale_lines(
    twin: Twin, turn: Turn, logged: LoggedInference, before: Seen | None
) -> Iterator[ReplayOutcome]:
    olds = _old_outputs(twin, turn, before)
    for diagnosis, outputs in with_stale_lines(logged.outputs, turn.outputs, olds):
        yield ReplayOutcome("stale cache lines", (diagnosis,), None, outputs)


def _repeated_output(turn: Turn, logged: LoggedInference, before: Seen | None) -> Diagnosis | None:
    """It needs no replay, so it also holds where the first of the two is not explained."""
    if not before or before.turn.outputs.data == turn.outputs.data:
        return None
    if before.logged.outputs != logged.outputs:
        return None
    return Diagnosis(
        Cause.STALE_OUTPUT,
        "The board printed the previous inference's outputs again, although they should have "
        f"changed: {_INVALIDATE}; {CLEAN}.",
    )


def _by_litert(twin: Twin, turn: Turn) -> Iterator[ReplayOutcome]:
    for kernels, outputs in litert.outputs_of(twin, turn).items():
        detail = (
            f"The board's outputs are those of LiteRT's {kernels}, which round differently from "
            "TFLite Micro and the NPU. It probably ran the uncompiled model on LiteRT."
        )
        yield ReplayOutcome(
            "LiteRT's rounding", (Diagnosis(Cause.LITERT_ROUNDING, detail),), None, outputs
        )
