"""Find a data set's labels and the output to hold them against, or say why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.files import is_same
from npusim.findings import Finding, Kind, note, unchecked
from npusim.simulator.scores import Scores
from npusim.studies.evaluate.dataset import Dataset, Labels
from npusim.studies.evaluate.folders import LABELS_FILE
from npusim.studies.evaluate.labels import number_in, read_classes, read_labels
from npusim.studies.evaluate.model import LoadedModel
from npusim.studies.evaluate.reading import Form, Reading
from npusim.studies.evaluate.scoring import (
    are_two_classes,
    assumed_numbering,
    class_numbers,
    normal_first,
    why_no_scores,
)

_NO_SCORES = "the model has no output that is a row of class scores"


@dataclass(frozen=True)
class Truth:
    reading: Reading | None
    labels: Sequence[int] = ()
    source: str | None = None
    findings: Sequence[Finding] = ()
    names: Sequence[str] = ()  # of the classes, if they are known


@dataclass(frozen=True)
class Labeller:
    """Labels that the user clearly meant must fit. Others may not be labels at all."""

    path: Path
    dataset: Dataset
    model: LoadedModel
    readings: Sequence[Reading]  # to choose from, with the likeliest first
    limits: Limits

    def truth(self, labels_path: Path | None, classes_path: Path | None) -> Truth:
        dataset = self.dataset
        names = read_classes(classes_path, self.limits) if classes_path else None
        if labels_path:
            return self._held(read_labels(labels_path, dataset, self.limits), names, is_meant=True)
        if dataset.labels:
            return self._held(dataset.labels, names)
        file = self._labels_file(classes_path)
        is_class_list = bool(file and self._lists_classes(file))
        if dataset.folders:
            try:
                return self._held(dataset.folders, names)
            except BadInput as error:
                if not file or is_class_list:
                    if names or self._are_classes(dataset.folders):
                        raise
                    return self._without_labels(str(error))
        if file and is_class_list:
            return self._without_labels(f"{file} lists the classes; give labels with --labels")
        if file and not self.readings:
            return self._without_labels(f"{file}: {_NO_SCORES}")
        if file:
            return self._held(read_labels(file, dataset, self.limits), names)
        if names:
            raise BadInput(f"{self.path}: has no labels for --classes; give them with --labels")
        hint = "if '{}' holds the labels, name it 'labels'"
        return self._without_labels(*map(hint.format, dataset.unused[:1]))

    def _held(self, labels: Labels, names: Sequence[str] | None, is_meant: bool = False) -> Truth:
        """The likeliest output that suits the labels. With `names`, the user vouches for it."""
        doubts, errors = [], []
        for reading in self.readings:
            if doubt := self._doubt(reading, labels, names):
                doubts.append(doubt)
                continue
            order = names or (normal_first(labels) if reading.form is Form.ERROR else None)
            try:
                numbers = class_numbers(labels, self.dataset, reading.classes, order)
            except BadInput as error:
                errors.append(error)
                if reading.are_probabilities:
                    break  # a wrong label must not send us on to a longer row
                continue
            notes = [] if names else assumed_numbering(labels, numbers)
            order = order or (sorted(set(labels.values)) if notes else ())
            findings = [note(Kind.LABELS, text) for text in notes]
            return Truth(reading, numbers, labels.source, findings, order)
        if errors:
            raise errors[0]
        doubt = doubts[0] if doubts else f"{labels.source}: {_NO_SCORES}"
        if is_meant or names:
            raise BadInput(doubt)
        return Truth(None, findings=[_no_accuracy(doubt)])

    def _doubt(self, reading: Reading, labels: Labels, names: Sequence[str] | None) -> str:
        tensor = self.model.outputs[reading.output]
        if reading.form is Form.CLASSES:
            return "" if names else why_no_scores(tensor, self.model.scores[reading.output], labels)
        if len(names) == 2 if names else are_two_classes(labels):
            return ""
        return (
            f"{labels.source}: output '{tensor.name:.60}' is no row of class scores, so it can "
            "tell only two classes apart, 0 and 1"
        )

    def _without_labels(self, *reasons: str) -> Truth:
        likely = (
            each
            for each in self.readings
            if each.form is Form.SIGMOID or self.model.scores[each.output] >= Scores.POSSIBLE
        )
        return Truth(next(likely, None), findings=list(map(_no_accuracy, reasons)))

    def _labels_file(self, classes_path: Path | None) -> Path | None:
        files = self.path.iterdir() if self.path.is_dir() else ()
        found = (each for each in files if LABELS_FILE.fullmatch(each.name))
        return min((each for each in found if not is_same(each, classes_path)), default=None)

    def _lists_classes(self, file: Path) -> bool:
        """Many models come with a labels.txt that names their classes."""
        if file.suffix.lower() != ".txt":
            return False
        names = read_classes(file, self.limits)
        words = (word for name in names for word in name.replace(",", " ").split()[-1:])
        has_numbers = any(number_in(word) is not None for word in words)
        fits = any(len(names) == each.classes for each in self.readings)
        return fits and not has_numbers and len(names) != self.dataset.count

    def _are_classes(self, folders: Labels) -> bool:
        """If most subfolders bear the number of a class, the others are mistakes."""
        numbers = list(map(number_in, set(folders.values)))
        classes = self.readings[0].classes
        return 2 * sum(n is not None and 0 <= n < classes for n in numbers) > len(numbers)


def _no_accuracy(reason: str) -> Finding:
    return unchecked(Kind.LABELS, f"no accuracy: {reason}")
