"""The function behind `npusim examples`."""

import os
from contextlib import suppress
from pathlib import Path

from npusim.errors import BadInput
from npusim.files import Outputs, read_bytes
from npusim.studies.examples import example_files


def examples(folder: Path) -> list[str]:
    """Write the examples that are missing. Return the names of those that are there but differ."""
    if os.path.lexists(folder) and not os.path.isdir(folder):  # noqa: PTH112
        raise BadInput(f"{folder}: it is not a folder; name one for the examples")
    kept = []
    with Outputs({}) as outputs:
        for name, data in example_files().items():
            if not os.path.lexists(path := folder / name):
                outputs.claim("the examples", path)
                outputs.write(path, data)
            elif not _holds(path, data):
                kept.append(name)
    return kept


def _holds(path: Path, data: bytes) -> bool:
    with suppress(BadInput, OSError):
        return path.is_file() and read_bytes(path, len(data)) == data
    return False
