"""The usual faults that a passing log cannot rule out, because its inputs hide them."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.arrays import Array
from npusim.errors import FirmwareFailure
from npusim.findings import Finding, Kind, unchecked
from npusim.logs import LoggedTensor
from npusim.studies.crosscheck import scores
from npusim.studies.crosscheck.slips import SLIPS, Slip, slipped
from npusim.studies.crosscheck.tensors import all_agree
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Seen, Values

_CANDIDATES = (*(f"random:{seed}" for seed in range(1, 9)), "mlek", "tflm-benchmark")


def blind_spots(twin: Twin, passed: Sequence[Seen]) -> Finding | None:
    """`passed` has inferences with right outputs, whose inputs the log does not show."""
    noise = twin.feed.load(_CANDIDATES[:1])
    possible = [slip for slip in SLIPS if slipped(twin, noise, [slip]).data != noise.data]
    hidden = [slip for slip in possible if all(_hides(twin, seen, slip) for seen in passed)]
    if not hidden:
        return None
    these = "this input" if len(passed) == 1 else f"these {len(passed)} inputs"
    names = "; ".join(dict.fromkeys(f"{slip.name} ({slip.diagnosis.cause})" for slip in hidden))
    detail = f"{these} cannot show some usual mistakes, which would print the same: {names}"
    printed = passed[0].logged.outputs
    better = (word for word in _CANDIDATES if _shows(twin, twin.feed.load([word]), printed, hidden))
    fix = "check again with a real sample on which the model is less sure"
    if word := next(better, None):
        fix = f"give the board the input {word}, which shows them, and check with --input {word}"
    return unchecked(Kind.INPUTS, detail, fix, item="blind spots")


def _hides(twin: Twin, seen: Seen, slip: Slip) -> bool:
    outputs = _outputs(twin, [*(twin.history(seen.turn) or ()), seen.turn.inputs], [slip])
    return outputs is not None and all_agree(seen.logged.outputs, outputs)


def _shows(
    twin: Twin, inputs: Values, printed: Sequence[LoggedTensor], slips: Sequence[Slip]
) -> bool:
    if (right := _outputs(twin, [inputs], [])) is None:
        return False
    log = list(map(_as_printed, printed, right.arrays, right.crc32))
    wrong = (_outputs(twin, [inputs], [slip]) for slip in slips)
    return not any(outputs and all_agree(log, outputs) for outputs in wrong)


def _outputs(twin: Twin, sequence: Sequence[Values], slips: Sequence[Slip]) -> Values | None:
    try:
        return twin.replay([slipped(twin, inputs, slips) for inputs in sequence])
    except FirmwareFailure:  # such as an index out of range
        return None


def _as_printed(logged: LoggedTensor, array: Array, crc32: int) -> LoggedTensor:
    """As much of another array as the firmware printed of this one."""
    if logged.has_only_scores:
        return scores.as_printed(logged, array)
    return replace(
        logged,
        printed_crc32=None if logged.printed_crc32 is None else crc32,
        data=array.tobytes()[: len(logged.data)],
        values=array.ravel()[list(logged.indices)].tolist(),
        scores=(),
    )
