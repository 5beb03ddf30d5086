"""Bounds that stop a damaged or runaway input quickly. Each is above what real use needs."""

from pathlib import Path

from pydantic import PositiveInt

from npusim.config.base import Settings
from npusim.errors import Unfinished
from npusim.files import read_bytes

MIB = 1 << 20


class Limits(Settings):
    """Raise one with `--set limits.KEY=VALUE`, or in a scenario's `[limits]`."""

    file_mib: PositiveInt = 512
    """The size of a model or input file, also once unpacked."""
    memory_mib: PositiveInt = 512
    """The simulated memory that a model may ask for: its arena, or any one tensor."""
    layers: PositiveInt = 10_000
    """The layers of a described network, after repeats."""
    stream_steps: PositiveInt = 200_000
    """The operations that one command stream may execute, which stops an endless branch."""
    block_jobs: PositiveInt = 500_000
    """The block jobs that one command stream may be timed in."""
    loop_iterations: PositiveInt = 10_000
    """The iterations of the WHILE operators on the host, in one inference."""
    releases: PositiveInt = 5_000_000
    """The releases of all periodic jobs in one run. One with many host steps counts as several."""
    sweep_points: PositiveInt = 100_000
    """The points of one sweep."""
    samples: PositiveInt = 1_000_000
    """The samples of one data set."""
    compile_seconds: PositiveInt = 900
    """The time that Vela, or the TOSA reference model, may take over one model."""

    @property
    def file_bytes(self) -> int:
        return self.file_mib * MIB

    @property
    def memory_bytes(self) -> int:
        return self.memory_mib * MIB

    def read(self, path: Path) -> bytes:
        """Read a model or data file, unless it is larger than `file_mib`."""
        return read_bytes(path, self.file_bytes, "raise limits.file_mib")

    def exceeded(self, key: str, what: str) -> Unfinished:
        """Return the error which says that `what` has gone past the limit named `key`."""
        limit = f"{getattr(self, key):,}{' MiB' * key.endswith('_mib')}"
        return Unfinished(f"{what}: past the limit of {limit}; raise limits.{key}")
