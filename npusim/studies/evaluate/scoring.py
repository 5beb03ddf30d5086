"""Match labels to a model's scores."""

from collections.abc import Sequence
from math import prod

from firmware_model.runtime.tensor import Tensor
from npusim.errors import BadInput
from npusim.simulator.scores import Scores
from npusim.studies.evaluate.dataset import Dataset, Labels
from npusim.studies.evaluate.labels import composed, number_in

_CLASSES_SHOWN = 12
_MOST_CLASSES_SHARE = 0.75  # labels that use this share of a row show that it holds classes
# Labels that reach only a tenth of a long row show that it is an embedding or a signal.
_LONG_ROW, _SPARSE_RATIO = 32, 10
_NORMAL = {"normal", "good", "ok", "healthy", "nominal", "inlier", "benign"}
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


def why_no_scores(tensor: Tensor, scores: Scores, labels: Labels) -> str:
    """Where the model leaves it open whether a row holds class scores, the labels decide."""
    size, used = prod(tensor.shape), set(labels.values)
    numbers = [number for number in map(number_in, used) if number is not None]
    reach = max(2, len(used), max(numbers, default=0) + 1)
    if scores is Scores.UNLIKELY and len(used) < _MOST_CLASSES_SHARE * size:
        sign = f"it has {size:,} values, just as an input has"
    elif scores is Scores.POSSIBLE and size >= max(_LONG_ROW, _SPARSE_RATIO * reach):
        sign = f"it has {size:,} values, and the labels tell only {reach:,.0f} classes apart"
    else:
        return ""
    return (
        f"{labels.source}: output '{tensor.name:.60}' seems to be no row of class scores, as "
        f"{sign}; if it is one, list its classes with --classes FILE"
    )


def are_two_classes(labels: Labels) -> bool:
    used = set(labels.values)
    numbers = set(map(number_in, used))
    return numbers <= {0, 1} or (numbers == {None} and len(used) <= 2)


def normal_first(labels: Labels) -> list[str] | None:
    """The two classes of an anomaly detector, which sorting by name would often swap."""
    names = sorted(set(labels.values), key=lambda name: name.lower() not in _NORMAL)
    return names if [name.lower() in _NORMAL for name in names] == [True, False] else None


def class_numbers(
    labels: Labels, dataset: Dataset, classes: int, names: Sequence[str] | None
) -> list[int]:
    """`names` are those of the classes, in the order of the scores."""
    if len(labels.values) != dataset.count:
        raise BadInput(
            f"{labels.source}: {len(labels.values):,} labels for {dataset.count:,} samples"
        )
    used = set(labels.values)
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
