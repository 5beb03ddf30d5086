"""Compare a model with its reference, such as the float model, as the samples go by."""

from math import isfinite, sqrt
from typing import Any

import numpy as np

from npusim.studies.evaluate.accuracy import Accuracy
from npusim.studies.evaluate.answer import Answer, Judge
from npusim.studies.evaluate.reading import real_values


class Comparison:
    def __init__(self, own: Judge, reference: Judge) -> None:
        self._judges = own, reference
        # The distance between a logit and a probability means nothing.
        kinds = {r and (r.form, r.are_probabilities) for r in (own.reading, reference.reading)}
        self._are_alike = len(kinds) == 1
        self._accuracy = Accuracy()
        self._ranked = self._agreed = self._values = 0
        self._squares = 0.0

    def add(self, label: int | None, own: Answer, reference: Answer) -> None:
        if label is not None:
            self._accuracy.add(label, reference)
        if own.top_classes and reference.top_classes:
            self._ranked += 1
            self._agreed += own.top_classes[0] == reference.top_classes[0]
        ours, theirs = map(_judged_output, self._judges, (own, reference))
        if ours.size == theirs.size and self._are_alike:
            with np.errstate(all="ignore"):
                self._squares += float(np.square(ours - theirs).sum())
            self._values += ours.size

    def to_json(self, own: Accuracy) -> dict[str, Any]:
        ours, theirs = own.figures(), self._accuracy.figures()
        has_rmse = self._values and isfinite(self._squares)
        return {
            "name": self._judges[1].model.name,
            **theirs,
            "top1_cost": _cost(ours["top1"], theirs["top1"]),
            "auc_cost": _cost(ours["auc"], theirs["auc"]),
            "agreement": self._agreed / self._ranked if self._ranked else None,
            "rmse": sqrt(self._squares / self._values) if has_rmse else None,
        }


def _cost(ours: float | None, theirs: float | None) -> float | None:
    return None if ours is None or theirs is None else round(theirs - ours, 12)


def _judged_output(judge: Judge, answer: Answer) -> Any:
    output = judge.reading.output if judge.reading else 0
    return real_values(answer.outputs[output], judge.model.outputs[output]).ravel()
