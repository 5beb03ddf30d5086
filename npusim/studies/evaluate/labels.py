"""Labels as users keep them: in an array, a list, or a table of samples' names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from numpy.typing import NDArray

from npusim.config.limits import Limits
from npusim.counts import and_more
from npusim.errors import BadInput, blaming
from npusim.files import decode_text
from npusim.formats.delimited import find_separator, read_rows
from npusim.formats.kinds import NPY_MAGIC
from npusim.formats.numpy_files import read_npy
from npusim.studies.evaluate.dataset import Dataset, Labels, check_count

_Row = list[str]
_TITLE_ROWS = 10
_MOST_COLUMNS = 256
_NUMBER = re.compile(r"[-+]?[0-9]{1,18}([.,][0-9]{0,30})?(e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_MEDIA_SUFFIX = re.compile(r"\.(wav|flac|ogg|mp3|jpe?g|png|bmp)$", re.IGNORECASE)
_LABEL_HEADER = re.compile(
    r"((true|class)[ _]?)?(labels?|class(es)?|target|category|y|ground[ _]?truth)([ _]?(id|index))?"
)


def number_in(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def composed(text: str) -> str:
    """macOS spells the accents in file names as characters of their own."""
    return normalize("NFC", text)


def array_labels(array: NDArray[Any], source: str, limits: Limits) -> Labels:
    """Read an array of class numbers, of names, or of one-hot rows."""
    check_count(max(array.shape, default=1), source, limits)
    if array.ndim == 2 and min(array.shape) > 1 and array.dtype.kind in "biuf":
        if ((array == array.max(1, keepdims=True)).sum(1) != 1).any():
            raise BadInput(f"{source}: a row has no single highest class; give one for each sample")
        array = array.argmax(1)
    if array.dtype.kind not in "biufSU" or array.size != max(array.shape, default=1):
        raise BadInput(f"{source}: {array.dtype} {list(array.shape)} is not a list of labels")
    if array.dtype.kind == "b":
        array = array.astype(int)
    texts: dict[Any, str] = {}  # so that a class's samples share one string
    values = array.ravel().tolist()
    for value in set(values):
        texts[value] = decode_text(value, source) if isinstance(value, bytes) else str(value)
    return Labels([texts.get(value, "nan") for value in values], source)


def read_labels(path: Path, dataset: Dataset, limits: Limits) -> Labels:
    data = limits.read(path)
    if data.startswith(NPY_MAGIC):
        with blaming(path):
            array = read_npy(data)
        return array_labels(array, str(path), limits)
    text = composed(decode_text(data, path))
    with blaming(path):
        rows = _rows(text)
        return Labels(_by_name(rows, dataset) or _in_order(rows, dataset.count), str(path))


def read_classes(path: Path, limits: Limits) -> list[str]:
    """A name on each line, in the order of the model's scores, perhaps after its number."""
    lines = [line for line in decode_text(limits.read(path), path).splitlines() if line.strip()]
    numbered = [re.fullmatch(r"\s*([0-9]+)[\s:,;]++(.+)", line) for line in lines]
    names = [match[2] for n, match in enumerate(numbered) if match and match[1] == str(n)]
    return [name.strip().strip('"') for name in (names if len(names) == len(lines) else lines)]


def _rows(text: str) -> list[_Row]:
    if separator := find_separator(text):
        rows = [row.cells for row in read_rows(text, separator)]
    else:  # a name, which may have spaces in it, and then perhaps a number
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        rows = [line.rsplit(None, 1 if len(lines) > 1 else -1) for line in lines]
        if 2 * sum(number_in(row[-1]) is not None for row in rows) <= len(rows):
            rows = [[line] for line in lines]
    cleaned = ([cell.strip("\"'[]").strip() for cell in row] for row in rows)
    return [row for row in cleaned if any(row)]


def _by_name(rows: list[_Row], dataset: Dataset) -> list[str] | None:
    """Read a table in which one column names the samples. Rows of other samples are skipped."""
    widths = Counter(sum(map(bool, row)) for row in rows)
    if len(rows) < min(2, dataset.count) or not rows:
        return None
    if 2 * widths[1] > len(rows):
        if number_in(last := max(rows[-1])) is None and last in dataset.names:
            raise BadInput("names samples, but no labels; write rows of NAME,LABEL")
        return None
    samples = _spellings(dataset)
    width = max(map(len, rows))
    table = [row + [""] * (width - len(row)) for row in rows] if width <= _MOST_COLUMNS else []
    # Class numbers can pass for samples' numbers, so a column headed as labels is not tried.
    matches = [
        [None] * len(cells) if _is_headed(cells) else [_sample_in(cell, samples) for cell in cells]
        for cells in zip(*table, strict=True)
    ]
    if not matches:
        return None
    names = max(range(width), key=lambda n: _likeness(table, n, matches[n]))
    data = [(n, row) for n, row in zip(matches[names], table, strict=True) if n is not None]
    if not data:
        return None
    header = table[: table.index(data[0][1])]
    filled = [n for n in range(width) if any(row[n] for _, row in data)]
    others = [n for n in filled if n != names]
    column = _label_column(header, [row for _, row in data], others)
    labels: dict[int, str] = {}
    for number, row in data:
        if row[column] and labels.setdefault(number, row[column]) != row[column]:
            both = f"{labels[number]} and {row[column]}"
            raise BadInput(f"gives sample {dataset.name(number)} two labels, {both}")
    if missing := [number for number in range(dataset.count) if number not in labels]:
        more = and_more(len(missing) - 1)
        raise BadInput(f"has no label for sample {dataset.name(missing[0])}{more}")
    return [labels[number] for number in range(dataset.count)]


def _likeness(
    table: list[_Row], column: int, samples: Sequence[int | None]
) -> tuple[int, int, bool]:
    """Rate a column as the samples' names. The unheaded index of pandas can pass for those."""
    found = {n: row[column] for n, row in zip(samples, table, strict=True) if n is not None}
    files = sum("." in cell and number_in(cell) is None for cell in found.values())
    is_extra_index = len(table[0]) > 2 and not table[0][column]
    return files, len(found), not is_extra_index


def _is_headed(column: Sequence[str]) -> bool:
    above = takewhile(lambda cell: number_in(cell) is None, column[:_TITLE_ROWS])
    return number_in(column[-1]) is not None and any(
        _LABEL_HEADER.fullmatch(c.lower()) for c in above
    )


def _spellings(dataset: Dataset) -> dict[str, int | None]:
    """A sample goes by its path, its file's name or its stem, where no other shares that."""
    samples: dict[str, int | None] = {}
    for number in range(dataset.count):
        path = PurePosixPath(composed(dataset.name(number)).lower())
        for spelling in {str(path), path.name, path.stem, str(path.parent / path.stem)}:
            samples[spelling] = None if spelling in samples else number
    return samples | {dataset.name(number): number for number in range(dataset.count)}


def _sample_in(cell: str, samples: dict[str, int | None]) -> int | None:
    """A row may also give the folders above the data set, or the file that a sample was made of."""
    parts = cell.replace("\\", "/").split("/")[-16:]
    paths = ["/".join(parts[first:]) for first in range(len(parts))]
    paths += [_MEDIA_SUFFIX.sub("", path) for path in paths]
    spellings = (each for path in paths for each in (path, path.lower()))
    return next((samples[each] for each in spellings if each in samples), None)


def _label_column(above: Sequence[_Row], rows: Sequence[_Row], columns: list[int]) -> int:
    if len(columns) == 1:
        return columns[0]
    for row in above:
        headed = [n for n in columns if _LABEL_HEADER.fullmatch(row[n].lower())]
        label, target = ([n for n in headed if row[n].lower() == w] for w in ("label", "target"))
        # Beside the target, another such column may only name the same classes.
        pairs = {tuple(each[n] for n in headed) for each in rows}
        agree = all(len({each[n] for each in rows}) == len(pairs) for n in headed)
        if len(likeliest := label or target * agree or headed) == 1:
            return likeliest[0]
    if len(columns) == 2:  # MLPerf Tiny's rows are a name, the number of classes, and a label
        counts, labels = ({row[n] for row in rows} for n in columns)
        if len(counts) == 1 and (classes := number_in(min(counts))):
            numbers = map(number_in, labels)
            if all(number is not None and number < classes for number in numbers):
                return columns[1]
    raise BadInput("cannot tell which column holds the labels; head it 'label'")


def _in_order(rows: list[_Row], count: int) -> list[str]:
    """Read labels that come without names, down a column or along a row."""
    cells = [[cell for cell in row if cell] for row in rows]
    if cells and len(cells[-1]) == count > 1 and len(cells) < count:
        return cells[-1]
    if [row[:-1] for row in cells[-count:]] == [[str(n)] for n in range(count)]:
        return [row[-1] for row in cells[-count:]]  # after the index that pandas adds
    if any(len(row) > 1 for row in cells[-count:] if number_in(row[0]) is None or len(cells) > 1):
        raise BadInput(
            "its rows name none of the samples; write rows of NAME,LABEL, or only labels"
        )
    labels = [cell for row in cells for cell in (row if len(cells) == 1 else row[:1])]
    uses, titles = Counter(labels), 0
    are_numbers = bool(labels) and number_in(labels[-1]) is not None
    for label in labels:  # a header, and any title above it, is no number and is not repeated
        if number_in(label) is not None or uses[label] > 1:
            break
        titles += 1
    if not are_numbers:  # a rare class looks the same, so the header must say what it is
        headers = [n for n in range(titles) if _LABEL_HEADER.fullmatch(labels[n].lower())]
        titles = headers[-1] + 1 if headers else 0
    return labels[titles:]
