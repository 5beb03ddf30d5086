"""Print the error of the NPU timing model against measurements, beside Vela's.

python benchmarks/accuracy.py --corpus PATH [--only TEXT] [--plot docs/accuracy.png]
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from measurements import Measurement, by_group, median_and_worst, read_measurements

_COLOURS = {"U55": "#0072b2", "U65": "#009e73", "U85": "#d55e00"}
_MARKERS = {"FVP": "o", "FPGA": "s", "silicon": "*"}


class Comparison(NamedTuple):
    measured: Measurement
    estimate: float
    counters: dict[str, int]

    @property
    def error_percent(self) -> float:
        return self.measured.error_percent(self.estimate)

    @property
    def wrong_beats(self) -> list[int]:
        beats = {name: count for name, count in self.measured.counters.items() if "BEAT" in name}
        return [self.counters[name] - round(count) for name, count in beats.items()]


def compare(measurement: Measurement) -> Comparison:
    result = measurement.simulator().estimate()
    assert result.npu
    return Comparison(measurement, measurement.estimate_in(result), dict(result.npu.pmu))


def print_row(row: Comparison) -> None:
    measured = row.measured
    vela = "".join(f"{measured.error_percent(each):+9.1f}%" for each in measured.vela or ())
    beats = row.wrong_beats if any(row.wrong_beats) else "exact" if row.wrong_beats else ""
    figures = f"{measured.value:12,.8g}{row.estimate:12,.8g}"
    if measured.kind == "latency":
        figures = f"{measured.value:9.3f} ms{row.estimate:9.3f} ms"
    print(f"{measured.name:52}{figures}{row.error_percent:+7.1f}%{vela:20}  {beats}", flush=True)


def print_groups(rows: list[Comparison]) -> None:
    print(f"\n{'median / worst, %':28}rows{'npusim':>14}{'Vela total':>14}{'Vela NPU':>14}")
    measurements = [row.measured for row in rows]
    ours = by_group((row.measured, row.error_percent) for row in rows)
    velas = [
        by_group((each, each.error_percent(each.vela[n])) for each in measurements if each.vela)
        for n in (0, 1)
    ]
    for group, errors in ours.items():
        columns = [median_and_worst(each[group]) for each in (ours, *velas) if group in each]
        figures = "".join(f"{typical:7.1f} /{worst:5.1f}" for typical, worst in columns)
        print(f"{group:28}{len(errors):4}{figures}")


def print_counters(rows: list[Comparison]) -> None:
    beats = [wrong for row in rows for wrong in row.wrong_beats]
    print(f"\n{beats.count(0)} of {len(beats)} beat counters are exact\n")
    for row in rows:
        for name, count in row.measured.counters.items():
            if name.endswith("ACTIVE"):
                ours = row.counters[name]
                error = f"{100 * (ours / count - 1):+7.1f}%"
                print(f"{row.measured.name:24}{name:12}{count:12,.0f}{ours:12,}{error}")


def plot(rows: list[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.measured.kind != "latency"]
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    cycles, errors = figure.subplots(1, 2)
    vela = [(row.measured.value, row.measured.vela[0]) for row in rows if row.measured.vela]
    cycles.plot(*zip(*vela, strict=True), "x", color="0.6", ms=5, label="Vela's total")
    for family, source in sorted({(row.measured.family, row.measured.measured_on) for row in rows}):
        own = [row for row in rows if row.measured.group.startswith(f"{family} {source}")]
        measured, label = [row.measured.value for row in own], f"{family}, {source}"
        size = 11 if source == "silicon" else 5
        for axes, values in (
            (cycles, [row.estimate for row in own]),
            (errors, [row.error_percent for row in own]),
        ):
            fill = _COLOURS[family] if source == "FVP" else "black"
            style = {"ms": size, "mec": _COLOURS[family], "mfc": fill, "alpha": 0.75}
            axes.plot(measured, values, _MARKERS[source], label=label, **style)
    ends = min(row.measured.value for row in rows), max(row.measured.value for row in rows)
    cycles.plot(ends, ends, color="0.3", lw=0.8, zorder=0)
    errors.axhline(0, color="0.3", lw=0.8, zorder=0)
    cycles.set(yscale="log", ylabel="estimated cycles", title="Estimate against measurement")
    errors.set(ylabel="error, %", title="npusim's error on the same rows")
    for axes in (cycles, errors):
        axes.set(xscale="log", xlabel="measured ACTIVE cycles")
        axes.grid(alpha=0.25)
    cycles.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--only", default="", help="the rows whose name holds this text")
    parser.add_argument("--plot", type=Path, help="an image to draw; needs matplotlib")
    arguments = parser.parse_args()
    print(f"{'':52}{'measured':>12}{'npusim':>12}{'error':>8}{'Vela':>10}{'Vela NPU':>10}  beats")
    rows = []
    for measurement in read_measurements(arguments.corpus):
        if arguments.only in measurement.name:
            rows.append(compare(measurement))
            print_row(rows[-1])
    print_groups(rows)
    print_counters(rows)
    if arguments.plot and rows:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
