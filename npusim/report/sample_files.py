"""The files of `npusim eval`. Each sample is written as it comes, and not kept."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.files import Outputs, is_same
from npusim.report.cells import csv_cell
from npusim.report.page import PAGE_START
from npusim.result.document import SCHEMA
from npusim.studies.evaluate.answer import Answer
from npusim.studies.evaluate.run import Evaluation

_TABLE = "samples.csv"
_JSON_START = f'{{\n  "schema": {SCHEMA},\n  "samples": ['
_CSV_START = "sample,output0_crc32,"
_STARTS = tuple(each.encode() for each in (_JSON_START, _CSV_START, PAGE_START))


def earlier_results(files: Iterable[Path | None], folder: Path | None) -> list[Path]:
    """What an earlier `eval` left at these places. Any other file there may be a sample."""
    inside = list(folder.glob("*")) if folder and os.path.isdir(folder) else []  # noqa: PTH112
    results = [path for path in (*files, *inside) if path and _is_result(path)]
    if folder and folder / _TABLE in results:
        results += folder.glob("output[0-9]*.npy")
    return results


def _is_result(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(max(map(len, _STARTS)))
            return not start or start.startswith(_STARTS)
    return False


@contextmanager
def sample_files(
    evaluation: Evaluation, files: Outputs, csv_path: Path | None, folder: Path | None
) -> Iterator[Callable[[dict[str, Any], Answer], None]]:
    """Open the CSV and `.npy` files, and give a function that adds one sample to them."""
    outputs = evaluation.model.outputs
    if folder:
        files.claim(
            "--csv" if is_same(folder / _TABLE, csv_path) else "--output-dir", folder / _TABLE
        )
        for n in range(len(outputs)):
            files.claim("--output-dir", folder / f"output{n}.npy")
    with ExitStack() as stack:
        csv_paths = dict.fromkeys(filter(None, [csv_path, folder and folder / _TABLE]))
        tables = [csv.writer(stack.enter_context(_text_file(files, path))) for path in csv_paths]
        stacks = [
            stack.enter_context(_stack_file(files, folder / f"output{n}.npy", evaluation, tensor))
            for n, tensor in enumerate(outputs)
            if folder
        ]
        reading = evaluation.truth.reading
        extras = ["score"] * bool(reading and reading.classes == 2)
        extras += ["reference_predicted"] * bool(evaluation.reference)
        for each in tables:
            crcs = (f"output{n}_crc32" for n in range(len(outputs)))
            each.writerow(["sample", *crcs, "predicted", "label", *extras])

        def write(sample: dict[str, Any], answer: Answer) -> None:
            for file, output in zip(stacks, answer.outputs, strict=False):
                file.write(output.tobytes())
            for each in tables:
                each.writerow(map(csv_cell, _cells(sample)))

        yield write


def _cells(sample: dict[str, Any]) -> Iterator[Any]:
    yield from (sample["name"], *sample["crc32"], _predicted(sample), sample["label"])
    if "score" in sample:
        yield sample["score"]
    if "reference" in sample:
        yield _predicted(sample["reference"])


def _predicted(verdict: dict[str, Any]) -> int | None:
    return next(iter(verdict["top_classes"]), None)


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
