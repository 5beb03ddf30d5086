"""Read a CSV of a board's measurements, as a spreadsheet saves it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import isclose
from pathlib import Path
from typing import NamedTuple

from npusim.errors import BadInput, blaming
from npusim.files import decode_text, read_bytes
from npusim.formats.delimited import SEPARATORS, Row, decimal_mark, is_grouped, read_rows

_LARGEST_CSV_BYTES = 4 << 20
_MOST_MEASUREMENTS = 10_000
_MODEL_WORDS = {"model", "file", "filename", "path", "network", "name", "tflite"}
_LOG_WORDS = {"log", "uart", "serial", "file", "filename", "path"}
_PLATFORM_KEYS = ("npu", "memory_mode", "weights_in", "arena_in")
_FILLER_WORDS = {"npu", "measured", "inference", "in", "mean", "average", "median"}
_MS_PER_UNIT = {"s": 1e3, "ms": 1.0, "us": 1e-3}
_BLANKS = {"", "-", "n/a", "na", "#n/a"}
_SUMMARIES = {"total", "sum", "mean", "average", "median"}


class Metric(StrEnum):
    ACTIVE_CYCLES = "active_cycles"  # of the NPU
    TOTAL_CYCLES = "total_cycles"  # of the NPU, with those in which it idles for the driver
    LATENCY_MS = "latency_ms"
    CPU_CYCLES = "cpu_cycles"  # of the whole inference
    CALL_CYCLES = "call_cycles"  # the CPU's, in all the NPU's operators
    OPERATOR_CYCLES = "operator_cycles"  # the CPU's, in all its own operators


OF_THE_WHOLE = Metric.LATENCY_MS, Metric.CPU_CYCLES


@dataclass(frozen=True)
class Pairing:
    """A log, and a model that it may be of."""

    where: str
    model: Path
    platform: tuple[tuple[str, str], ...]
    log: Path


@dataclass(frozen=True)
class Measurement:
    where: str  # the file and line, for messages
    model: Path
    platform: tuple[tuple[str, str], ...]  # the keys that its row sets
    metric: Metric
    value: float


class _Column(NamedTuple):
    number: int
    metric: Metric
    unit: str = ""


class _Header(NamedTuple):
    cells: Sequence[str]
    model: int
    measured: list[_Column]
    platform: Mapping[str, int]
    log: int | None


def read_measurements(path: Path) -> tuple[list[Measurement | Pairing], list[str]]:
    """Return the measurements and logs, and the names of the columns that were not used."""
    text = decode_text(read_bytes(path, _LARGEST_CSV_BYTES), path)
    separator, header, rows = _find_table(text, path)
    cells = (
        row[c.number] for _, row in rows for c in header.measured if c.metric == Metric.LATENCY_MS
    )
    mark = decimal_mark(_split_unit(cell)[0] for cell in cells)
    measurements = [
        measurement
        for line, row in rows
        for measurement in _measurements(row, header, mark, separator, path, line)
    ]
    if not measurements:
        raise BadInput(f"{path}: has no measurements under its header")
    if len(measurements) > _MOST_MEASUREMENTS:
        raise BadInput(f"{path}: has more than {_MOST_MEASUREMENTS:,} measurements")
    used = {
        header.model,
        header.log,
        *header.platform.values(),
        *(each.number for each in header.measured),
    }
    return measurements, [cell for n, cell in enumerate(header.cells) if cell and n not in used]


def _find_table(text: str, path: Path) -> tuple[str, _Header, list[Row]]:
    for separator in reversed(SEPARATORS):
        with blaming(path):
            rows = read_rows(text, separator)
        for number, (_, cells) in enumerate(rows):
            if header := _header(cells, path):
                below = [
                    Row(line, row + [""] * (len(cells) - len(row)))
                    for line, row in rows[number + 1 :]
                    if row != cells and not row[0].startswith("#")
                ]
                return separator, header, below
    raise BadInput(
        f"{path}: needs a header with 'model', and 'npu_cycles', 'latency_ms', 'latency_us' or "
        "'log'. If it is a log, give its model after it"
    )


def _header(cells: list[str], path: Path) -> _Header | None:
    if sum(map(bool, cells)) < 2:
        return None
    words = [_words(cell) for cell in cells]
    models = [n for n, each in enumerate(words) if each and set(each) <= _MODEL_WORDS]
    measured = [column for n, each in enumerate(words) if (column := _measured(n, set(each)))]
    logs = [n for n, each in enumerate(words) if "log" in each and set(each) <= _LOG_WORDS]
    if not models or not (measured or logs):
        return None
    for metric in Metric:
        same = [column for column in measured if column.metric == metric]
        if len({column.unit for column in same}) < len(same):
            names = " and ".join(f"'{cells[column.number]}'" for column in same)
            raise BadInput(f"{path}: {names} are the same measurement; keep one")
    # Beside a column of files, "model" or "name" is only a label.
    model = max(
        models,
        key=lambda n: (bool({"file", "filename", "path"} & {*words[n]}), "model" in words[n]),
    )
    keys = {key.replace("_", ""): key for key in _PLATFORM_KEYS}
    platform = {keys["".join(each)]: n for n, each in enumerate(words) if "".join(each) in keys}
    return _Header(cells, model, measured, platform, next(iter(logs), None))


def _words(cell: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _lower(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell)))


def _lower(text: str) -> str:
    return text.casefold().replace("\N{GREEK SMALL LETTER MU}", "u")


def _measured(number: int, words: set[str]) -> _Column | None:
    words = words - _FILLER_WORDS
    if words in ({"cycles"}, {"active"}, {"active", "cycles"}):
        return _Column(number, Metric.ACTIVE_CYCLES)
    if words == {"total", "cycles"}:
        return _Column(number, Metric.TOTAL_CYCLES)
    units = words & set(_MS_PER_UNIT)
    if words and len(units) <= 1 and words - units <= {"latency", "time"}:
        return _Column(number, Metric.LATENCY_MS, "".join(units))
    return None


def _measurements(
    row: list[str], header: _Header, mark: str, separator: str, path: Path, line: int
) -> Iterator[Measurement | Pairing]:
    where = f"{path}: line {line}"
    if any(row[len(header.cells) :]):
        raise BadInput(
            f"{where}: has more cells than the header; quote a value that holds '{separator}'"
        )
    filled = [each for each in header.measured if row[each.number].lower() not in _BLANKS]
    log = "" if header.log is None or row[header.log].lower() in _BLANKS else row[header.log]
    if not (filled or log) or row[header.model].lower().rstrip(":") in _SUMMARIES:
        return  # a remark, a model that is still to be measured, or a sum of the rows above
    if not row[header.model]:
        if not log and not re.search(r"\d", "".join(row)):
            return  # a row of units
        raise BadInput(f"{where}: names no model")
    model = path.parent / row[header.model].replace("\\", "/")
    platform = tuple((key, row[n]) for key, n in header.platform.items() if row[n])
    if log and not filled:  # beside figures, it only says where they were typed from
        yield Pairing(where, model, platform, path.parent / log.replace("\\", "/"))
    values: dict[Metric, float] = {}
    for column in filled:
        value = _value(row[column.number], column, mark, separator, where)
        if not isclose(value, values.get(column.metric, value), rel_tol=0.5):  # one may be rounded
            raise BadInput(f"{where}: its latencies disagree; keep one column")
        values[column.metric] = value
    yield from (Measurement(where, model, platform, *each) for each in values.items())


def _value(cell: str, column: _Column, mark: str, separator: str, where: str) -> float:
    digits, unit = _split_unit(cell)
    if column.metric != Metric.LATENCY_MS:
        # No inference takes under a thousand cycles, so three digits after a mark are thousands.
        mark = decimal_mark([digits])
        digits = re.sub("[.,]", "", digits) if is_grouped(digits) else digits
        if unit not in ("", "cycles"):
            raise _not_a_number(cell, where)
        return _number(digits, mark, cell, where)
    unit = unit or column.unit
    if not unit and digits[:1].isdigit():
        raise BadInput(
            f"{where}: '{cell:.40}' has no unit; call the column latency_ms or latency_us"
        )
    if not mark and is_grouped(digits):
        mark = "," if separator == ";" else "."
        if mark not in digits and (unit == "us" or "," in digits):
            raise BadInput(
                f"{where}: '{cell}' may have decimals or thousands; write it with neither "
                "a thousands mark nor exactly three decimals"
            )
        mark = mark if mark in digits else "."
    if unit not in _MS_PER_UNIT:
        raise _not_a_number(cell, where)
    return _number(digits, mark, cell, where) * _MS_PER_UNIT[unit]


def _split_unit(cell: str) -> tuple[str, str]:
    text = re.sub(r"[\s'_\N{RIGHT SINGLE QUOTATION MARK}]", "", _lower(cell))
    digits = text.rstrip("abcdefghijklmnopqrstuvwxyz")
    return digits, text[len(digits) :]


def _number(digits: str, mark: str, cell: str, where: str) -> float:
    whole, _, fraction = digits.partition(mark or ".")
    thousands = "." if mark == "," else ","
    if is_grouped(whole, thousands):
        whole = whole.replace(thousands, "")
    try:
        value = float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        value = 0
    if not 0 < value < 1e15:
        raise _not_a_number(cell, where)
    return value


def _not_a_number(cell: str, where: str) -> BadInput:
    return BadInput(f"{where}: '{cell:.40}' is not a positive number")
