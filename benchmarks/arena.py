"""Print the error of the arena's size against what Arm's inference runners used.

python benchmarks/arena.py --corpus PATH
"""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path

from firmware_model.runtime.spec import ArenaUse
from firmware_model.tflm.arena_use import arena_use
from firmware_model.tflm.flatbuffer import read_tflite


@dataclass(frozen=True)
class Comparison:
    case: str
    measured_bytes: int
    use: ArenaUse

    @property
    def error_bytes(self) -> int:
        return self.use.used_bytes - self.measured_bytes


def comparisons(corpus: Path) -> list[Comparison]:
    """Every runner is built for a core with Helium."""
    found = []
    for row in csv.DictReader((corpus / "arena.csv").read_text().splitlines()):
        model = read_tflite((corpus / row["case"] / "model.tflite").read_bytes())
        found.append(
            Comparison(row["case"], int(row["arena_bytes"]), arena_use(model, helium=True))
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    rows = comparisons(parser.parse_args().corpus)
    print(f"{'Bytes':42} {'firmware':>10} {'npusim':>10} {'error':>6} {'needed':>10}")
    for row in rows:
        print(
            f"{row.case:42} {row.measured_bytes:>10,} {row.use.used_bytes:>10,} "
            f"{row.error_bytes:>+6} {row.use.needed_bytes:>10,}"
        )
    errors = [row.error_bytes / row.measured_bytes for row in rows]
    print(
        f"\n{errors.count(0)} of {len(rows)} are exact. "
        f"The errors run from {min(errors):+.3%} to {max(errors):+.3%}."
    )


if __name__ == "__main__":
    main()
