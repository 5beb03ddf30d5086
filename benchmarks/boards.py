"""Hold the presets against latencies that were measured on real boards.

python benchmarks/boards.py --corpus PATH

It prints each row, and then the tables of docs/accuracy.md and the README.
Target: on the strong rows a median error of 10%, with at most one in six beyond 20%.
"""

import argparse
import csv
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from npusim import Simulator
from npusim.cli.options import overrides
from npusim.config.platform_files import preset_names

# A row counts as fitted if any value of its board's preset was chosen on its network.
FITTED = (
    "imx93-mobilenet-v1-025", "imx93-selfie", "imx93-pose", "imx93-blazeface",
    "m55m1-", "e8-", "e7-", "alif-he-",
    "ra8p1-mlperf14-kws", "ra8p1-mlperf14-ad", "ra8p1-ruhmi-kws", "ra8p1-ruhmi-ad",
    "ra8p1-ruhmi-resnet", "ra8p1-ruhmi-squeezenet", "ra8p1-ruhmi-yolox",
)  # fmt: skip


class Row(NamedTuple):
    name: str
    preset: str
    is_strong: bool  # its binary is the one that ran, and its timer is known
    error_percent: float
    is_in_range: bool

    @property
    def is_fitted(self) -> bool:
        return self.name.startswith(FITTED)


def rows_of(corpus: Path) -> Iterator[Row]:
    for row in _read(corpus / "timing" / "boards.csv"):
        words = shlex.split(row["options"])
        options = list(zip(words[::2], words[1::2], strict=True))
        settings = overrides([value for name, value in options if name == "--set"])
        named = {name[2:].replace("-", "_"): value for name, value in options if name != "--set"}
        simulator = Simulator(corpus / row["model"], row["preset"], settings=settings, **named)
        yield _timed(row, simulator, row["strength"] == "strong")
    for row in _read(corpus / "timing" / "npu.csv"):
        if row["measured_on"] == "silicon":
            model = corpus / "timing" / "models" / row["model"]
            settings = {"platform.weights_in": row["weights_in"].split()[0]}
            yield _timed(row, Simulator(model, row["platform"], settings=settings), False)


def board_table(rows: Sequence[Row]) -> str:
    def line(name: str, own: Sequence[Row]) -> str:
        fitted = [row for row in own if row.is_fitted]
        parts = fitted, [row for row in own if not row.is_fitted]
        return f"| {name} | " + " | ".join(f"{len(p) or ''} | {_errors(p)}" for p in parts) + " |"

    boards = {name: [row for row in rows if row.preset == name] for name in preset_names()}
    lines = [line(f"`{name}`", own) for name, own in boards.items() if own]
    lines += [
        line("all strong rows", [row for row in rows if row.is_strong]),
        line("all rows", rows),
    ]
    return "\n".join(lines)


def headline(rows: Sequence[Row]) -> str:
    left_out = [row for row in rows if not row.is_fitted]
    within = sum(abs(row.error_percent) <= 20 for row in left_out)
    typical = median(abs(row.error_percent) for row in left_out)
    return f"{typical:.0f}% at the median, and {within} of {len(left_out)} within 20%"


def _errors(rows: Sequence[Row]) -> str:
    errors = [abs(row.error_percent) for row in rows]
    return f"{median(errors):.0f} / {max(errors):.0f}" if errors else ""


def _read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _timed(row: dict[str, str], simulator: Simulator, is_strong: bool) -> Row:
    result, measured = simulator.estimate(), float(row["value"])
    ours = result.latency_ms if row["metric"] == "latency_ms" else result.npu.active_cycles
    low, high = (ours * each / result.latency_ms for each in result.latency_range_ms)
    error = 100 * (ours / measured - 1)
    return Row(row["id"], result.platform.name, is_strong, error, low <= measured <= high)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", required=True, type=Path)
    rows = list(rows_of(parser.parse_args().corpus))
    for row in rows:
        marks = (
            "strong" * row.is_strong,
            "fitted" * row.is_fitted,
            "outside the range" * (not row.is_in_range),
        )
        print(f"{row.name:<36}{row.error_percent:+6.1f}%  {', '.join(filter(None, marks))}")
    print(f"\n{board_table(rows)}\n\nLeft out: {headline(rows)}")


if __name__ == "__main__":
    main()
