"""A folder of samples, each a file in any form that `--input` reads."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path

from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.files import protect
from npusim.formats.c_files import C_SUFFIXES
from npusim.studies.evaluate.dataset import Dataset, File, Labels, Sample, natural

LABELS_FILE = re.compile(r"(\w+[_-])?labels\.(csv|tsv|txt|npy)", re.IGNORECASE)

_NOT_A_SAMPLE = re.compile(
    r"[.~].*|__macosx|thumbs\.db|desktop\.ini|(readme|licen[cs]e|labels|classes)(\.\w+)?|"
    + LABELS_FILE.pattern,
    re.IGNORECASE,
)
_HOLD_SEVERAL_ARRAYS = (".npz", *C_SUFFIXES)


def open_folder(folder: Path, inputs: int, limits: Limits, others: Collection[Path]) -> Dataset:
    """`others` are files that may lie in the folder and are no samples, such as the model."""
    skipped = {path.resolve() for path in others}
    found = {
        name: files
        for place, names in _walk(folder, skipped)
        for name, files in _samples(folder, place.relative_to(folder), names, inputs)
    }
    if not found:
        raise BadInput(f"{folder}: holds no samples")
    names = sorted(found, key=natural)
    for file in chain.from_iterable(found.values()):
        protect(folder / file)  # now, and not only once the work has reached it

    def samples() -> Iterator[Sample]:
        for name in names:
            paths = (folder / file for file in found[name])
            yield [File(limits.read(path), path.suffix.lower()) for path in paths]

    in_subfolders = all("/" in name for name in names)
    classes = Labels([name.partition("/")[0] for name in names], f"the subfolders of {folder}")
    return Dataset(len(names), samples, names, folders=classes if in_subfolders else None)


def _walk(folder: Path, skipped: Collection[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files. Links are followed, but not round a loop."""
    waiting: list[tuple[Path, tuple[Path, ...]]] = [(folder, (folder.resolve(),))]
    while waiting:
        place, above = waiting.pop()
        here = {path.name for path in skipped if path.parent == above[-1]}
        try:
            with os.scandir(place) as listing:
                entries = [e for e in listing if not _NOT_A_SAMPLE.fullmatch(e.name)]
                entries = [entry for entry in entries if entry.name not in here]
                files = [entry.name for entry in entries if not entry.is_dir()]
        except OSError as error:
            raise BadInput(f"{place}: {error.strerror}") from None
        for name in files:
            if not (place / name).is_file():  # reading a pipe could wait for ever
                raise BadInput(f"{place / name}: not a file, or a link to one that is gone")
        for inner in (place / entry.name for entry in entries if entry.is_dir()):
            if inner.resolve() not in above:
                waiting.append((inner, (*above, inner.resolve())))
        yield place, files


def _samples(
    folder: Path, place: Path, names: Sequence[str], inputs: int
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each sample's name and files. For several inputs, a subfolder can hold a file for each."""
    files = [(place / name).as_posix() for name in sorted(names, key=natural)]
    if inputs == 1 or all(name.lower().endswith(_HOLD_SEVERAL_ARRAYS) for name in names):
        yield from ((file, (file,)) for file in files)
    elif len(files) == inputs:
        yield place.as_posix(), tuple(files)
    else:
        raise BadInput(
            f"{folder / place}: holds {len(files):,} files, and the model has {inputs} inputs; "
            "make each sample an .npz, or a subfolder with a file for each input"
        )
