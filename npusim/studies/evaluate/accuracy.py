"""Count one model's verdicts against the labels: top-1, top-5, AUC and the confusion matrix."""

from array import array
from collections import Counter
from typing import Any

import numpy as np

from npusim.arrays import Array
from npusim.studies.evaluate.answer import Answer

_LARGEST_MATRIX = 256  # classes; a larger one is nearly all zeros


class Accuracy:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[int, int]] = Counter()  # of a label and a predicted class
        self._in_top5 = 0
        self._scores = array("d"), array("d")  # of the samples of class 0 and of class 1

    def add(self, label: int, answer: Answer) -> None:
        if answer.top_classes:
            self._pairs[label, answer.top_classes[0]] += 1
            self._in_top5 += label in answer.top_classes
        if answer.score is not None:
            self._scores[label].append(answer.score)

    @property
    def top1(self) -> float | None:
        right = sum(count for (label, found), count in self._pairs.items() if label == found)
        return right / self._pairs.total() if self._pairs else None

    @property
    def auc(self) -> float | None:
        return area_under_roc(*map(np.array, self._scores))

    def figures(self) -> dict[str, float | None]:
        top5 = self._in_top5 / self._pairs.total() if self._pairs else None
        return {"top1": self.top1, "top5": top5, "auc": self.auc}

    def confusion(self, classes: int) -> list[list[int]] | None:
        """A row for each label, and a column for each predicted class."""
        if not self._pairs or classes > _LARGEST_MATRIX:
            return None
        return [[self._pairs[row, column] for column in range(classes)] for row in range(classes)]

    def mistakes(self) -> list[dict[str, Any]]:
        pairs = sorted(self._pairs.items(), key=lambda each: (-each[1], each[0]))
        return [
            {"label": label, "predicted": found, "count": count}
            for (label, found), count in pairs
            if label != found
        ]


def area_under_roc(negatives: Array, positives: Array) -> float | None:
    """The share of pairs in which the positive scores higher, where a tie counts as half."""
    if not all(each.size and not np.isnan(each).any() for each in (negatives, positives)):
        return None
    ordered = np.sort(negatives)
    below, up_to = ordered.searchsorted(positives, "left"), ordered.searchsorted(positives, "right")
    return int((below + up_to).sum()) / (2 * negatives.size * positives.size)
