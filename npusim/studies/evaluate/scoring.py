"""Match labels to a model's scores."""

from collections.abc import Sequence
from math import prod

import numpy as np

from firmware_model.errors import BadInput
from firmware_model.hal import Array
from firmware_model.tflm.model import Tensor
from npusim.result.records import dequantise
from npusim.studies.evaluate.dataset import Dataset, Labels
from npusim.studies.evaluate.labels import composed, number_in

TOP = 5

_CLASSES_SHOWN = 12
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


def scores_among(outputs: Sequence[Tensor]) -> int | None:
    """The first output that is one row of numbers."""
    rows = (n for n, t in enumerate(outputs) if 1 < prod(t.shape) == max(t.shape, default=0))
    return next(rows, None)


def best_classes(scores: Array, tensor: Tensor) -> list[int]:
    """Of equal scores the lower class comes first, as with argmax."""
    real = dequantise(scores, tensor).ravel().astype(float)
    return list(map(int, np.argsort(-real, kind="stable")[:TOP]))


def class_numbers(
    labels: Labels, dataset: Dataset, outputs: Sequence[Tensor], names: Sequence[str] | None
) -> list[int]:
    """`names` are those of the classes, in the order of the scores."""
    if (scores := scores_among(outputs)) is None:
        raise BadInput(f"{labels.source}: the model has no output that is a row of class scores")
    if len(labels.values) != dataset.count:
        raise BadInput(
            f"{labels.source}: {len(labels.values):,} labels for {dataset.count:,} samples"
        )
    classes, used = prod(outputs[scores].shape), set(labels.values)
    if labels is dataset.folders and names is None and set(map(str.lower, used)) <= _SPLITS:
        raise BadInput(f"{labels.source} are not classes; give one of them, such as {min(used)}")
    numbers = {label: number_in(label) for label in used}
    if names is not None and len(names) != classes:
        raise BadInput(f"--classes lists {len(names):,} names, and the model scores {classes:,}")
    if names is not None:
        by_name = {
            composed(name).lower(): number for number, name in reversed(list(enumerate(names)))
        }
        numbers = {label: by_name.get(composed(label).lower(), numbers[label]) for label in used}
    elif set(numbers.values()) == {None} or (
        labels is dataset.folders and None in numbers.values()
    ):
        if len(used) != classes:
            raise BadInput(
                f"{labels.source}: {len(used):,} class names ({', '.join(sorted(used)):.100}), and "
                f"the model scores {classes:,}; list all its classes in order with --classes FILE"
            )
        # As Keras, PyTorch and scikit-learn number them in training.
        numbers = {label: number for number, label in enumerate(sorted(used))}
    whole = {label: int(n) for label, n in numbers.items() if n is not None and n == int(n)}
    valid = {label: number for label, number in whole.items() if 0 <= number < classes}
    for sample, label in enumerate(labels.values):
        if label not in valid:
            known = "a name in --classes" if names else f"a class from 0 to {classes - 1:,}"
            raise BadInput(
                f"{labels.source}: the label of sample {dataset.name(sample)} is "
                f"'{label:.60}', which is not {known}"
            )
    return [valid[label] for label in labels.values]


def assumed_numbering(labels: Labels, numbers: Sequence[int]) -> list[str]:
    """A note, if the labels are names: a model trained on another order scores as if broken."""
    classes = sorted(set(zip(numbers, labels.values, strict=True)))
    if all(number_in(label) is not None for _, label in classes):
        return []
    shown = ", ".join(f"{number} {label:.30}" for number, label in classes[:_CLASSES_SHOWN])
    more = ", ..." * (len(classes) > _CLASSES_SHOWN)
    return [f"classes are numbered by name ({shown}{more}); for another order, give --classes"]
