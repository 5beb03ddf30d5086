"""Compare the classes and scores that a log printed with a row of scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.logs import LoggedInference, LoggedScore, LoggedTensor, ScoreUnit

_FLOAT32_ERROR = 4e-7  # relative, of the few operations that dequantise a score
_SOFTMAX_ERROR = 2e-5  # relative, of the board's exponentials and their sum
_SIX_DIGITS = 5e-6  # relative, of a number as a C++ stream prints it
NAME_CLASSES = "give the classes' names, as the log spells them, with --classes"


def without_strays(logged: LoggedInference, outputs: Sequence[Tensor]) -> LoggedInference:
    """Drop the lines that only look like scores, if the rest are one for each of the classes."""
    if not (outputs and logged.outputs):
        return logged
    first, *others = logged.outputs
    usual = [each for each in first.scores if not each.is_odd]
    if not len(first.scores) > len(usual) == prod(outputs[0].shape):
        return logged
    scores = tuple(replace(each, index=index) for index, each in enumerate(usual))
    return replace(logged, outputs=(replace(first, scores=scores), *others))


def with_meaning(
    logged: LoggedInference, outputs: Sequence[Tensor], classes: Sequence[str]
) -> LoggedInference:
    """Add what only the model and the user know: the output's scale, and each label's number."""
    if not (outputs and logged.outputs and (scores := logged.outputs[0].scores)):
        return logged
    first, *others = logged.outputs
    if len(outputs) > 1 and scores[0].unit is ScoreUnit.PERCENT:  # they are of a detector's boxes
        first = replace(first, scores=())
        return replace(logged, outputs=(first, *others) if others or first.data else ())
    classes = classes if len(classes) == prod(outputs[0].shape) else ()  # else, another job's
    numbered = tuple(
        replace(each, index=classes.index(each.label))
        if each.index is None and classes.count(each.label) == 1
        else each
        for each in scores
    )
    first = replace(first, scores=numbered)
    if (quantization := outputs[0].quantization) and outputs[0].dtype.kind in "iu":
        first = replace(first, scale=quantization.scale, zero_point=quantization.zero_point)
    return replace(logged, outputs=(first, *others))


def lacks_classes(logged: LoggedTensor) -> bool:
    """Whether all that it has is scores, none of which is known to be of a certain class."""
    return logged.has_only_scores and all(score.index is None for score in logged.scores)


def problem(logged: LoggedTensor, array: Array, whose: str) -> str | None:
    """The first printed score that `array` does not give, in the reading that fits best."""
    if not logged.scores:
        return None
    found = [
        [text for score in logged.scores if (text := _problem(score, row, error, whose))]
        for row, error in _readings(logged, array.ravel())
    ]
    fewest = min(found, key=len)
    return fewest[0] if fewest else None


def as_printed(logged: LoggedTensor, array: Array) -> LoggedTensor:
    """The scores that the same firmware would print of `array`."""
    row, _ = next(_readings(logged, array.ravel()))
    ranking = np.argsort(-row, kind="stable")
    scores = []
    for score in logged.scores:
        index = score.index if score.rank is None else int(ranking[score.rank])
        known = None if score.index is None else index
        scores.append(replace(score, value=float(row[index]), index=known, is_ceiling=False))
    return replace(logged, scores=tuple(scores))


def _readings(logged: LoggedTensor, row: Array) -> Iterator[tuple[Array, float]]:
    """Each way in which firmware turns its output into these scores, with its relative error."""
    match logged.scores[0].unit:
        case ScoreUnit.STEPS:
            yield (row.view(np.int8) if row.dtype == np.uint8 else row).astype(float), 0
        case ScoreUnit.PERCENT:
            share = row.astype(np.float32)
            if row.dtype.kind in "iu":
                share = (share - np.iinfo(row.dtype).min) / np.float32(255)
            yield np.trunc(share * np.float32(100)).astype(float), 0
        case ScoreUnit.SHARE if row.dtype.kind == "f":
            yield row.astype(float), _SIX_DIGITS
        case ScoreUnit.SHARE:
            # label_image divides int8 by 256, and label_image.py by 255.
            for levels in (256, 255) if row.dtype.kind == "i" else (255,):
                yield (row.astype(float) - np.iinfo(row.dtype).min) / levels, _FLOAT32_ERROR
        case ScoreUnit.REAL:
            real = (row.astype(float) - logged.zero_point) * logged.scale
            yield real, _FLOAT32_ERROR
            # The kit's keyword spotting and visual wake word apply a softmax of their own.
            with np.errstate(invalid="ignore"):
                powers = np.exp(real - real.max())
                yield powers / powers.sum(), _SOFTMAX_ERROR


def _problem(score: LoggedScore, row: Array, error: float, whose: str) -> str | None:
    def differs(ours: float) -> bool:
        gap = ours - score.value if score.is_ceiling else abs(ours - score.value)
        return not gap <= 0.5 * 10.0**-score.decimals + error * abs(ours)

    name = f"'{score.label}'" if score.index is None else f"class {score.index}"
    if score.rank is not None:
        index = int(np.argsort(-row, kind="stable")[score.rank])
        # Firmware breaks ties in its own way, so any class with this score may have this place.
        if differs(row[index]) or (score.index is not None and differs(row[score.index])):
            board = "below" if score.is_ceiling else f"{name} with"
            place = f"place {score.rank + 1}" if score.rank else "the top score"
            return (
                f"{place} is {board} {score.value:g} on the board, and class {index} with "
                f"{row[index]:g} {whose}"
            )
    elif score.index is not None and differs(row[score.index]):
        return f"{name} has {score.value:g} on the board, and {row[score.index]:g} {whose}"
    return None
