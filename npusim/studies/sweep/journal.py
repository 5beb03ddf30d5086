"""Keep each point on disk as it finishes, so that a sweep can resume.

A record is found by a digest of all that its result depends on, so none is ever out of date.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from npusim.disk_cache import cache_folder, cache_key
from npusim.parallel.software import software
from npusim.simulator.loader import Setup
from npusim.studies.sweep.measure import PointOutcome


class Journal:
    """One file serves every sweep of a target, so a wider sweep times only its new points."""

    def __init__(self, target: Path) -> None:
        self._name = f"{cache_key(ascii(target.absolute()))}.log"
        self._software, self._digest = cache_key(software())[:16], cache(cache_key)
        self.is_writable = True

    @property
    def path(self) -> Path:
        return cache_folder() / "sweeps" / self._name

    def key(self, setup: Setup) -> str:
        # A described network is covered by the model that was built from it.
        scenario = setup.scenario.model_dump(exclude={"jobs": {"__all__": {"network"}}})
        seated = (each for s in setup.seats for each in (s.platform, s.designed, s.board))
        platforms = (each.model_dump_json() for each in (*setup.cores.values(), *seated))
        files = [
            (file.name, file.source, self._digest(file.data, *file.selection.contents))
            for file in setup.files
        ]
        return cache_key(self._software, ascii((scenario, files)), *platforms)

    def read(self) -> Iterator[tuple[str, PointOutcome]]:
        """The records that are whole."""
        with suppress(OSError), self.path.open("rb") as file:
            for line in file:
                seal, _, record = line.strip().partition(b" ")
                if record and seal == _seal(record):
                    written_by, key, fields = json.loads(record)
                    if written_by == self._software:
                        yield key, PointOutcome(**fields)

    def add(self, key: str, measurement: PointOutcome) -> None:
        record = json.dumps([self._software, key, asdict(measurement)]).encode()
        try:
            path = self.path
            path.parent.mkdir(0o700, exist_ok=True)
            path.touch(0o600)
            with path.open("ab", buffering=0) as file:
                # The line break comes first, to end a record that a kill or a full disk tore.
                file.write(b"\n%s %s" % (_seal(record), record))
        except OSError:
            self.is_writable = False


def _seal(record: bytes) -> bytes:
    return b"%08x" % zlib.crc32(record)
