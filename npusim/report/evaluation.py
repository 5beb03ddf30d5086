"""The files and tables of `npusim eval`. Each sample is written as it comes, and not kept."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from rich.console import Console

from firmware_model.runtime.tensor import Tensor
from npusim.files import Outputs, is_same
from npusim.findings import Finding, Kind, findings_json, note
from npusim.inputs.fit import Change
from npusim.report.cells import csv_cell
from npusim.report.console import checks_table, shape_text, shortened, show, table
from npusim.result.records import SCHEMA
from npusim.studies.evaluate.run import Answer, Evaluation

_ROWS_SHOWN = 10
_TABLE = "samples.csv"
_JSON_START = f'{{\n  "schema": {SCHEMA},\n  "samples": ['
_CSV_START = "sample,output0_crc32,"


class Written(NamedTuple):
    document: dict[str, Any]  # the JSON, with only its first samples
    findings: list[Finding]


def earlier_results(files: Iterable[Path | None], folder: Path | None) -> list[Path]:
    """What an earlier `eval` left at these places. Any other file there may be a sample."""
    inside = list(folder.glob("*")) if folder else []
    results = [path for path in (*files, *inside) if path and _is_result(path)]
    if folder and folder / _TABLE in results:
        results += folder.glob("output[0-9]*.npy")
    return results


def _is_result(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(len(_JSON_START))
            return not start or start.startswith((_JSON_START.encode(), _CSV_START.encode()))
    return False


def write_evaluation(
    evaluation: Evaluation,
    answers: Iterable[Answer],
    files: Outputs,
    json_path: Path | None,
    csv_path: Path | None,
    folder: Path | None,
) -> Written:
    outputs, shown, tally = evaluation.model.outputs, [], _Tally()
    if folder:
        files.claim(
            "--csv" if is_same(folder / _TABLE, csv_path) else "--output-dir", folder / _TABLE
        )
        for n in range(len(outputs)):
            files.claim("--output-dir", folder / f"output{n}.npy")
    with ExitStack() as stack:
        json_file = stack.enter_context(_text_file(files, json_path)) if json_path else None
        csv_paths = dict.fromkeys(filter(None, [csv_path, folder and folder / _TABLE]))
        tables = [csv.writer(stack.enter_context(_text_file(files, path))) for path in csv_paths]
        stacks = [
            stack.enter_context(_stack_file(files, folder / f"output{n}.npy", evaluation, tensor))
            for n, tensor in enumerate(outputs)
            if folder
        ]
        for each in tables:
            crcs = (f"output{n}_crc32" for n in range(len(outputs)))
            each.writerow(["sample", *crcs, "predicted", "label"])
        if json_file:
            json_file.write(_JSON_START)
        for number, answer in enumerate(answers):
            sample = _sample(evaluation, number, answer)
            tally.add(sample, answer)
            shown += [sample] * (number < _ROWS_SHOWN)
            for file, output in zip(stacks, answer.outputs, strict=False):
                file.write(output.tobytes())
            for each in tables:
                each.writerow(map(csv_cell, _cells(sample)))
            if json_file:
                json_file.write(f"{',' * bool(number)}\n    {json.dumps(sample)}")
        findings = [*evaluation.truth.findings, *tally.findings(evaluation.dataset.count)]
        findings += evaluation.model.findings
        summary = _totals(evaluation, tally) | findings_json(findings)
        if json_file:
            json_file.write(f"\n  ],{json.dumps(summary, indent=2).removeprefix('{')}\n")
    return Written(summary | {"samples": shown}, findings)


def print_evaluation(console: Console, written: Written) -> None:
    document = written.document
    samples, count = document["samples"], document["count"]
    title = (
        "Samples" if count == len(samples) else f"Samples (the first {len(samples)} of {count:,})"
    )
    rows = (
        (
            shortened(sample["name"], 40),
            " ".join(sample["crc32"]),
            ", ".join(map(str, sample["top_classes"])),
            "" if sample["label"] is None else sample["label"],
        )
        for sample in samples
    )
    show(console, table(title, ("sample", "crc32", "top classes", "label>"), rows))
    show(console, table("Summary", (), _summary(document)))
    show(console, checks_table(each for each in written.findings if not each.passed))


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


def _cells(sample: dict[str, Any]) -> Sequence[Any]:
    return sample["name"], *sample["crc32"], *(sample["top_classes"][:1] or [None]), sample["label"]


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


def _summary(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    count = document["count"]
    yield "model", f"{document['name']} on {document['npu'].replace('none', 'the CPU')}"
    yield "samples", f"{count:,}"
    yield from (("first input", text) for text in dict.fromkeys(document["inputs"]))
    for output in document["outputs"]:
        name = shortened(output["name"], 40)
        yield "output", f"{name}: {output['dtype']} {shape_text(output['shape'])}"
    if document["labels"]:
        yield "labels", document["labels"]
        for title, share in ("top-1", document["top1"]), ("top-5", document["top5"]):
            yield title, f"{share:.2%} ({round(share * count):,} of {count:,})"
    yield from (("note", text) for text in document["notes"])


@contextmanager
def _text_file(files: Outputs, path: Path) -> Iterator[IO[str]]:
    with (
        files.open(path) as file,
        io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="") as text,
    ):
        yield text


@contextmanager
def _stack_file(
    files: Outputs, path: Path, evaluation: Evaluation, tensor: Tensor
) -> Iterator[IO[bytes]]:
    """An .npy with a row for each sample, which takes the place of a batch axis of 1."""
    shape = evaluation.dataset.count, *map(int, tensor.shape[tensor.shape[:1] == (1,) :])
    header = {"descr": tensor.dtype.str, "fortran_order": False, "shape": shape}
    npy: Any = np.lib.format
    with files.open(path) as file:
        npy.write_array_header_1_0(file, header)
        yield file
