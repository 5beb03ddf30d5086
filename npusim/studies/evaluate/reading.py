"""Turn a model's outputs into its verdict on a sample: the best classes, a score, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.inputs.fit import usable_quantization
from npusim.result.outputs import dequantise

TOP = 5

ClipScore: TypeAlias = Literal["last", "max", "mean"]


class Form(StrEnum):
    """What the judged output is. Scripts rely on these names."""

    CLASSES = "classes"  # a row with a score for each class
    SIGMOID = "sigmoid"  # the probability of class 1
    VALUE = "value"  # any other single number that grows with class 1, such as a logit
    ERROR = "error"  # a copy of an input, which an autoencoder makes worse for an anomaly


@dataclass(frozen=True)
class Reading:
    form: Form
    output: int
    classes: int = 2
    are_probabilities: bool = False
    cutoff: float | None = None  # a single score above it means class 1
    input: int = 0  # the one that an autoencoder copies
    along_clip: ClipScore | None = None

    @property
    def gives_classes(self) -> bool:
        return self.form is Form.CLASSES or self.cutoff is not None

    @property
    def clip_score(self) -> ClipScore:
        """A word counts wherever it is heard, but a classifier has heard all only at the end."""
        usual: dict[Form, ClipScore] = {Form.CLASSES: "last", Form.ERROR: "mean"}
        return self.along_clip or usual.get(self.form, "max")

    def verdict(self, steps: Sequence[Array]) -> tuple[list[int], float | None]:
        """The best classes, and the score of class 1 if there are two. A tie goes to the lower."""
        values = steps[-1]
        if len(steps) > 1 and self.clip_score != "last":
            values = np.max(steps, 0) if self.clip_score == "max" else np.mean(steps, 0)
        if self.form is not Form.CLASSES:
            score = float(values[0])
            if self.cutoff is None:
                return [], score
            return [1, 0] if score > self.cutoff else [0, 1], score
        best = np.argsort(-values, kind="stable")[:TOP].tolist()
        if self.classes != 2:
            return best, None
        low, high = map(float, values)
        return best, high if self.are_probabilities else high - low


def real_values(array: Array, tensor: Tensor) -> Array:
    """Float64 holds a step times a scale exactly, so scores that tie as integers still tie."""
    quantization = usable_quantization(tensor)
    if quantization and len(quantization.scales) == 1:
        return np.asarray((array.astype(float) - quantization.zero_point) * quantization.scale)
    return dequantise(array, tensor).astype(float)
