"""The JSON that every command gives."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

from npusim.errors import BadInput
from npusim.files import Outputs
from npusim.findings import Finding, findings_json
from npusim.progress import phase
from npusim.result.document import SCHEMA

_ROWS_IN_MEMORY_BYTES = 1 << 20


class Documented(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def document_of(facts: Mapping[str, Any], findings: Sequence[Finding]) -> dict[str, Any]:
    """Add the keys that all commands share, and leave only the types that JSON has."""
    document = {"schema": SCHEMA, **facts, **findings_json(findings)}
    return dict(json.loads(json.dumps(document)))


def write_json(outputs: Outputs, path: Path | None, record: Documented) -> None:
    if path:
        with phase("writing JSON"):
            text = json.dumps(record.to_json(), indent=2) + "\n"
        outputs.write(path, text.encode())


class Rows:
    """The list under one key of a document, which can be longer than fits in memory.

    Rows that go to `path` wait in a temporary file until the rest of the document is known.
    """

    def __init__(self, key: str, path: Path | None, *, keep: bool) -> None:
        self._key, self._path = key, path
        self._kept: list[str] | None = [] if keep else None
        self._waiting = SpooledTemporaryFile(_ROWS_IN_MEMORY_BYTES) if path else None  # noqa: SIM115

    @property
    def are_wanted(self) -> bool:
        return self._kept is not None or self._waiting is not None

    def add(self, row: Mapping[str, Any]) -> None:
        if self._kept is not None:
            self._kept.append(json.dumps(row))
        if self._waiting:
            self._waiting.write(
                f"{',' * bool(self._waiting.tell())}\n    {json.dumps(row)}".encode()
            )

    def fill(self, outline: dict[str, Any]) -> dict[str, Any]:
        """Complete `outline`, which is the document with an empty list in place of the rows."""
        if self._kept is None:
            raise BadInput(f"the {self._key} were not kept; leave out keep_rows=False")
        return outline | {self._key: list(map(json.loads, self._kept))}

    def write(self, outputs: Outputs, outline: dict[str, Any]) -> None:
        """Write what `fill` would give, with one row on each line."""
        if self._path and self._waiting:
            before, key, after = json.dumps(outline, indent=2).partition(f'\n  "{self._key}": [')
            with outputs.open(self._path) as file:
                file.write(f"{before}{key}".encode())
                self._waiting.seek(0)
                shutil.copyfileobj(self._waiting, file)
                file.write(f"\n  {after}\n".encode())

    def close(self) -> None:
        if self._waiting:
            self._waiting.close()
        self._waiting = None
