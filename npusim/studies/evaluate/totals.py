"""Sum an evaluation up as its samples go by."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from npusim.findings import Finding, Kind, note, unchecked
from npusim.inputs.fit import Change
from npusim.studies.document import Rows
from npusim.studies.evaluate.accuracy import Accuracy
from npusim.studies.evaluate.answer import Answer, Judge
from npusim.studies.evaluate.dataset import Clips
from npusim.studies.evaluate.demands import Demands
from npusim.studies.evaluate.reading import Form
from npusim.studies.evaluate.records import Evaluated
from npusim.studies.evaluate.reference import Comparison
from npusim.studies.evaluate.run import Evaluation

_FIRST_SAMPLES = 10


def sum_up(
    evaluation: Evaluation,
    answers: Iterable[Answer],
    demands: Demands,
    samples: Rows,
    on_sample: Callable[[dict[str, Any], Answer], None],
) -> Evaluated:
    first, changes, accuracy, baseline = [], _InputChanges(), Accuracy(), demands.baseline
    own = Judge(evaluation.model, evaluation.truth.reading)
    comparison = Comparison(own, evaluation.reference) if evaluation.reference else None
    for number, answer in enumerate(answers):
        sample = _sample(evaluation, number, answer)
        if number < _FIRST_SAMPLES:
            first.append(sample)
        changes.add(sample["name"], answer)
        if sample["label"] is not None:
            accuracy.add(sample["label"], answer)
        if comparison and answer.reference:
            comparison.add(sample["label"], answer, answer.reference)
        if baseline:
            baseline.add(sample)
        samples.add(sample)
        on_sample(sample, answer)
    findings = [
        *demands.checks(accuracy.top1, accuracy.auc),
        *evaluation.truth.findings,
        *caveats(evaluation, accuracy),
        *changes.findings(evaluation.dataset.count),
        *evaluation.model.findings,
    ]
    totals = _totals(evaluation, changes.first_notes, accuracy) | {
        "reference": comparison and comparison.to_json(accuracy),
        "baseline": baseline and baseline.to_json(),
    }
    return Evaluated(totals, first, samples, findings)


def caveats(evaluation: Evaluation, accuracy: Accuracy) -> Iterator[Finding]:
    """What was assumed in scoring the samples."""
    truth, reading = evaluation.truth, evaluation.truth.reading
    if evaluation.model.has_state and evaluation.dataset.clips is Clips.NONE:
        detail = "the model has state, which was reset before each sample"
        yield note(Kind.STATE, detail, "if it runs along a clip, give --stream")
    if reading and reading.form is Form.VALUE and reading.cutoff == 0:
        detail = "the output is no sigmoid, and is taken for a logit: above 0 it means class 1"
        yield note(Kind.ACCURACY, detail, "if it is not one, give --cutoff")
    if reading and truth.labels and reading.classes == 2 and accuracy.auc is None:
        has_both = len(set(truth.labels)) == 2
        cause = "a score is not a number" if has_both else "all samples are of one class"
        yield unchecked(Kind.ACCURACY, f"no AUC: {cause}")
    for each in evaluation.reference.model.findings if evaluation.reference else ():
        if not each.passed:
            yield note(Kind.ACCURACY, f"the reference fails its check '{each.name}': {each.detail}")


@dataclass
class _InputChanges:
    first_notes: list[str] = field(default_factory=list)
    counts: Counter[Change] = field(default_factory=Counter)
    first_with: dict[Change, str] = field(default_factory=dict)

    def add(self, name: str, answer: Answer) -> None:
        self.first_notes = self.first_notes or answer.input_notes
        self.counts.update(answer.changes)
        self.first_with = dict.fromkeys(answer.changes, name) | self.first_with

    def findings(self, samples: int) -> Iterator[Finding]:
        for change in filter(self.counts.get, Change):
            count, first = self.counts[change], self.first_with[change]
            which = f"; the first is {first:.100}" * (count < samples)
            yield note(Kind.INPUTS, f"{count:,} of {samples:,} samples {change.value}{which}")


def _sample(evaluation: Evaluation, number: int, answer: Answer) -> dict[str, Any]:
    sample = {
        "name": evaluation.dataset.name(number),
        **_verdict(answer),
        "label": evaluation.truth.labels[number] if evaluation.truth.labels else None,
    }
    if evaluation.dataset.clips is Clips.EACH:
        sample["steps"] = answer.steps
    if answer.reference:
        sample["reference"] = _verdict(answer.reference)
    return sample


def _verdict(answer: Answer) -> dict[str, Any]:
    found: dict[str, Any] = {"crc32": answer.crc32, "top_classes": answer.top_classes}
    if answer.score is not None:
        found["score"] = answer.score if isfinite(answer.score) else None
    return found


def _totals(evaluation: Evaluation, input_notes: list[str], accuracy: Accuracy) -> dict[str, Any]:
    model, truth, dataset = evaluation.model, evaluation.truth, evaluation.dataset
    reading = truth.reading
    return {
        "name": model.name,
        "npu": model.setup.platform.npu,
        "count": dataset.count,
        "inputs": input_notes,
        "outputs": [
            {"name": tensor.name, "shape": list(tensor.shape), "dtype": tensor.dtype.name}
            for tensor in model.outputs
        ],
        "scores_output": reading and reading.output,
        "scores": reading and reading.form,
        "cutoff": reading and reading.cutoff,
        "clips": dataset.clips,
        "clip_score": reading.clip_score if reading and dataset.clips is Clips.EACH else None,
        "labels": truth.source,
        "class_names": list(truth.names) or None,
        **accuracy.figures(),
        "confusion": reading and accuracy.confusion(reading.classes),
        "mistakes": accuracy.mistakes(),
    }
