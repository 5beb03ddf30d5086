"""What an evaluation finds, summed up as the samples go by."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from npusim.findings import Finding, Judged, Kind, note
from npusim.inputs.fit import Change
from npusim.studies.document import Rows, document_of
from npusim.studies.evaluate.run import Answer, Evaluation

_FIRST_SAMPLES = 10


@dataclass(frozen=True)
class Evaluated(Judged):
    totals: dict[str, Any]  # with the JSON's keys
    first_samples: list[dict[str, Any]]
    samples: Rows
    findings: Sequence[Finding]

    def outline(self) -> dict[str, Any]:
        return document_of({"samples": [], **self.totals}, self.findings)

    def to_json(self) -> dict[str, Any]:
        return self.samples.fill(self.outline())


def sum_up(
    evaluation: Evaluation,
    answers: Iterable[Answer],
    samples: Rows,
    on_sample: Callable[[dict[str, Any], Answer], None],
) -> Evaluated:
    first, tally = [], _Tally()
    for number, answer in enumerate(answers):
        sample = _sample(evaluation, number, answer)
        first += [sample] * (number < _FIRST_SAMPLES)
        tally.add(sample, answer)
        samples.add(sample)
        on_sample(sample, answer)
    findings = [*evaluation.truth.findings, *tally.findings(evaluation.dataset.count)]
    findings += evaluation.model.findings
    return Evaluated(_totals(evaluation, tally), first, samples, findings)


@dataclass
class _Tally:
    """What is counted as the samples go by."""

    top1: int = 0
    top5: int = 0
    first_notes: list[str] = field(default_factory=list)
    changes: Counter[Change] = field(default_factory=Counter)
    first_with: dict[Change, str] = field(default_factory=dict)

    def add(self, sample: dict[str, Any], answer: Answer) -> None:
        self.top1 += sample["label"] in answer.top_classes[:1]
        self.top5 += sample["label"] in answer.top_classes
        self.first_notes = self.first_notes or answer.input_notes
        self.changes.update(answer.changes)
        self.first_with = dict.fromkeys(answer.changes, sample["name"]) | self.first_with

    def findings(self, samples: int) -> Iterator[Finding]:
        for change in filter(self.changes.get, Change):
            count, first = self.changes[change], self.first_with[change]
            which = f"; the first is {first:.100}" * (count < samples)
            yield note(Kind.INPUTS, f"{count:,} of {samples:,} samples {change.value}{which}")


def _sample(evaluation: Evaluation, number: int, answer: Answer) -> dict[str, Any]:
    return {
        "name": evaluation.dataset.name(number),
        "crc32": answer.crc32,
        "top_classes": answer.top_classes,
        "label": evaluation.truth.labels[number] if evaluation.truth.labels else None,
    }


def _totals(evaluation: Evaluation, tally: _Tally) -> dict[str, Any]:
    model, truth, count = evaluation.model, evaluation.truth, evaluation.dataset.count
    return {
        "name": model.name,
        "npu": model.setup.platform.npu,
        "count": count,
        "inputs": tally.first_notes,
        "outputs": [
            {"name": tensor.name, "shape": list(tensor.shape), "dtype": tensor.dtype.name}
            for tensor in model.outputs
        ],
        "scores_output": truth.output,
        "labels": truth.source,
        "top1": tally.top1 / count if truth.labels else None,
        "top5": tally.top5 / count if truth.labels else None,
    }
