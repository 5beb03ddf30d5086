"""The files and tables of `npusim eval`. Each sample is written as it comes, and not kept."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from rich.console import Console

from firmware_model.tflm.model import Tensor
from npusim.files import Outputs, is_same
from npusim.report.cells import csv_cell
from npusim.report.console import shape_text, shortened, show, table
from npusim.result.records import SCHEMA
from npusim.studies.evaluate.run import Answer, Evaluation

_ROWS_SHOWN = 10


def write_evaluation(
    evaluation: Evaluation,
    answers: Iterable[Answer],
    files: Outputs,
    json_path: Path | None,
    csv_path: Path | None,
    folder: Path | None,
) -> dict[str, Any]:
    """Returns the JSON document, with only its first samples. An error leaves no file behind."""
    outputs, shown, top1, top5 = evaluation.model.outputs, [], 0, 0
    notes: list[str] = []
    if folder:
        for name in ("samples.csv", *(f"output{n}.npy" for n in range(len(outputs)))):
            files.claim(
                "--csv"
                if name == "samples.csv" and is_same(folder / name, csv_path)
                else "--output-dir",
                folder / name,
            )
    with ExitStack() as stack:
        json_file = stack.enter_context(_text_file(files, json_path)) if json_path else None
        csv_paths = dict.fromkeys(filter(None, [csv_path, folder and folder / "samples.csv"]))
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
            json_file.write(f'{{\n  "schema": {SCHEMA},\n  "samples": [')
        for number, answer in enumerate(answers):
            sample = _sample(evaluation, number, answer)
            top1 += sample["label"] in answer.top_classes[:1]
            top5 += sample["label"] in answer.top_classes
            shown += [sample] * (number < _ROWS_SHOWN)
            notes = notes or answer.input_notes
            for file, output in zip(stacks, answer.outputs, strict=False):
                file.write(output.tobytes())
            for each in tables:
                each.writerow(map(csv_cell, _cells(sample)))
            if json_file:
                json_file.write(f"{',' * bool(number)}\n    {json.dumps(sample)}")
        summary = _totals(evaluation, top1, top5, notes)
        if json_file:
            json_file.write(f"\n  ],{json.dumps(summary, indent=2).removeprefix('{')}\n")
    return summary | {"samples": shown}


def print_evaluation(console: Console, document: dict[str, Any]) -> None:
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


def _sample(evaluation: Evaluation, number: int, answer: Answer) -> dict[str, Any]:
    return {
        "name": evaluation.dataset.name(number),
        "crc32": answer.crc32,
        "top_classes": answer.top_classes,
        "label": evaluation.labels[number] if evaluation.labels else None,
    }


def _cells(sample: dict[str, Any]) -> Sequence[Any]:
    return sample["name"], *sample["crc32"], *(sample["top_classes"][:1] or [None]), sample["label"]


def _totals(evaluation: Evaluation, top1: int, top5: int, inputs: list[str]) -> dict[str, Any]:
    model, count = evaluation.model, evaluation.dataset.count
    return {
        "name": model.name,
        "npu": model.setup.platform.npu,
        "count": count,
        "inputs": inputs,
        "outputs": [
            {"name": tensor.name, "shape": list(tensor.shape), "dtype": tensor.dtype.name}
            for tensor in model.outputs
        ],
        "labels": evaluation.labels_source,
        "top1": top1 / count if evaluation.labels else None,
        "top5": top5 / count if evaluation.labels else None,
        "notes": list(evaluation.notes),
        "checks": [],
    }


def _summary(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    count = document["count"]
    yield "model", f"{document['name']} on {document['npu'].replace('none', 'the CPU')}"
    yield "samples", f"{count:,}"
    yield from (("first input", note) for note in dict.fromkeys(document["inputs"]))
    for output in document["outputs"]:
        name = shortened(output["name"], 40)
        yield "output", f"{name}: {output['dtype']} {shape_text(output['shape'])}"
    if document["labels"]:
        yield "labels", document["labels"]
        for title, share in ("top-1", document["top1"]), ("top-5", document["top5"]):
            yield title, f"{share:.2%} ({round(share * count):,} of {count:,})"
    yield from (("note", note) for note in document["notes"])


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
