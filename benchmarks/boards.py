"""Hold the board presets against the corpus's silicon rows, and refit the RA8P1.

python benchmarks/boards.py --corpus PATH [--refit]
"""

import argparse
import csv
import re
from pathlib import Path

from npusim.config.platform_files import platform_path
from npusim.studies.calibrate import Changes, TimedModel, fit_system
from npusim.studies.calibrate.measurements import ACTIVE_CYCLES, LATENCY_MS, Measurement

FITTED_BOARD = "renesas-ra8p1"
FITTED = ("sram bandwidth", "mram bandwidth", "driver overhead")
UNFITTED = {  # the bandwidth that Renesas tells Vela, and the driver of the other presets
    "platform.memories.sram.bytes_per_cycle": 7.44,
    "platform.memories.mram.bytes_per_cycle": 7.44,
    "platform.driver.setup_cycles": 1500,
    "platform.driver.cache_cycles": 2500,
}
METRICS = {"npu_active_cycles": ACTIVE_CYCLES, "latency_ms": LATENCY_MS}


def silicon_rows(corpus: Path) -> list[tuple[Measurement, TimedModel]]:
    with (corpus / "timing" / "npu.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["measured_on"] == "silicon"]
    measurements = [
        Measurement(
            row["id"],
            corpus / "timing" / "models" / row["model"],
            (("preset", row["platform"]), ("weights_in", row["weights_in"].split()[0])),
            METRICS[row["metric"]],
            float(row["value"]),
        )
        for row in rows
    ]
    return [(each, TimedModel(each, {})) for each in measurements]


def error_percent(
    measurement: Measurement, run: TimedModel, changes: Changes | None = None
) -> float:
    return 100 * (run.metrics(changes or {})[measurement.metric] / measurement.value - 1)


def left_out_errors(corpus: Path) -> dict[str, float]:
    """Each row's error after a fit to the board's other networks, from values that know no row."""
    own = [each for each, run in silicon_rows(corpus) if run.platform.name == FITTED_BOARD]
    rows, errors = [(each, TimedModel(each, UNFITTED)) for each in own], {}
    for model in dict.fromkeys(each.model for each in own):
        fit = fit_system([(each, run) for each, run in rows if each.model != model], (), FITTED)
        for each, run in rows:
            if each.model == model:
                errors[each.where] = error_percent(each, run, fit.changes)
    return errors


def refit(corpus: Path) -> None:
    """Write the fitted values into the preset, and keep the rest of its text."""
    rows = [(each, run) for each, run in silicon_rows(corpus) if run.platform.name == FITTED_BOARD]
    path = platform_path(FITTED_BOARD)
    text = path.read_text(encoding="utf-8")
    for (*table, key), value in fit_system(rows, (), FITTED).changes.items():
        line = rf"(\[{re.escape('.'.join(table))}\]\n(?:.+\n)*?{key} = )\S+"
        text = re.sub(line, rf"\g<1>{float(f'{value:.3g}'):g}", text, count=1)
    path.write_text(text, encoding="utf-8", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", required=True, type=Path)
    parser.add_argument("--refit", action="store_true", help=f"rewrite {FITTED_BOARD}.toml first")
    arguments = parser.parse_args()
    if arguments.refit:
        refit(arguments.corpus)
    left_out = left_out_errors(arguments.corpus)
    for each, run in silicon_rows(arguments.corpus):
        figures = f"{each.value:>10g} {run.metrics({})[each.metric]:>10.6g}"
        errors = f"{error_percent(each, run):+6.1f}%"
        if each.where in left_out:
            errors += f", and {left_out[each.where]:+.1f}% with its network left out"
        print(f"{each.where:<24}{each.metric:<15}{figures} {errors}")


if __name__ == "__main__":
    main()
