"""Sort the user's files into tables, logs and models, and pair each log with its models."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from pathlib import Path

from npusim.counts import and_more
from npusim.errors import BadInput
from npusim.findings import Finding, Kind, note
from npusim.formats.c_files import C_SUFFIXES
from npusim.studies.calibrate.measurements import Measurement, Pairing, read_measurements

_TABLES = ".csv", ".tsv"
_MODELS = ".tflite", ".lite", ".pte", ".bpte", ".tosa", ".npz", ".toml", *C_SUFFIXES


def read_sources(paths: Sequence[Path]) -> tuple[list[Measurement | Pairing], list[Finding]]:
    """A file that comes alone is a table, whatever it is called."""
    if not paths:
        raise BadInput("give a CSV, or a log and its model")
    is_lone = len(paths) == 1 and not _is_model(paths[0]) and paths[0].suffix.lower() != ".log"
    tables = [path for path in paths if is_lone or path.suffix.lower() in _TABLES]
    rows: list[Measurement | Pairing] = []
    findings = []
    for table in tables:
        own, unused = read_measurements(table)
        rows += own
        if unused:
            findings.append(note(Kind.MEASUREMENTS, f"columns not used: {', '.join(unused)}"))
    return [*rows, *_pairings([path for path in paths if path not in tables])], findings


def name_of(paths: Sequence[Path]) -> str:
    first, *others = (path.name for path in paths if not _is_model(path))
    return first + and_more(len(others))


def _pairings(paths: Sequence[Path]) -> Iterator[Pairing]:
    """Logs that stand together go with the models that stand beside them."""
    groups = [list(group) for _, group in groupby(paths, _is_model)]
    if len(groups) % 2:
        lone = groups[-1][0]
        lacking = "log" if _is_model(lone) else "model"
        raise BadInput(f"{lone}: has no {lacking}; write npusim calibrate LOG MODEL LOG MODEL ...")
    for pair in zip(groups[::2], groups[1::2], strict=True):
        logs, models = sorted(pair, key=lambda group: _is_model(group[0]))
        yield from (Pairing(str(log), model, (), log) for log, model in product(logs, models))


def _is_model(path: Path) -> bool:
    return path.suffix.lower() in _MODELS
