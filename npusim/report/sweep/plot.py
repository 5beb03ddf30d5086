"""A sweep as a picture: the time that its limits judge, against each cost that varies."""

import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import IO, Any, NamedTuple

from npusim.errors import BadInput
from npusim.report.cells import plain
from npusim.report.sweep.designs import COSTS, short_names, telling_costs
from npusim.studies.sweep.records import PointRow, Sweep

_FORMATS = (".png", ".svg", ".pdf")
_PANELS_A_ROW = 3
_STYLES: dict[str, dict[str, Any]] = {
    "infeasible": {"marker": "x", "color": "#c44e52", "s": 22, "linewidths": 1},
    "over the threshold": {"marker": "^", "color": "#c44e52", "s": 22},
    "dominated": {"color": "#b4b9c0", "s": 22},
    "Pareto front": {"color": "#1f6fb4", "s": 34},
    "smallest": {"facecolors": "none", "edgecolors": "#e08a00", "s": 150},
    "too close to call": {"marker": "s", "facecolors": "none", "edgecolors": "#555555", "s": 70},
}


class _Judged(NamedTuple):
    title: str
    limit: float | None
    points: list[tuple[PointRow, float]]  # each with its height


def check_can_plot(path: Path) -> None:
    if not find_spec("matplotlib"):
        raise BadInput("--plot needs matplotlib: pip install 'npusim[plot]'")
    if path.suffix.lower() not in _FORMATS:
        raise BadInput(f"{path}: a plot's name must end in one of {', '.join(_FORMATS)}")


def plot_sweep(sweep: Sweep, file: IO[bytes], suffix: str) -> None:
    from matplotlib.figure import Figure

    axes: dict[str, tuple[str, float]] = {
        key: (COSTS[key].title, COSTS[key].unit) for key in telling_costs(sweep) or ["macs"]
    }
    if any(point["top1"] is not None for point in sweep.points):
        axes["top1"] = "top-1 (%)", 0.01
    rows = ceil(len(axes) / _PANELS_A_ROW)
    figure = Figure(figsize=(12, 0.8 + 3.8 * rows), layout="constrained")
    grid = figure.subplots(rows, ceil(len(axes) / rows), sharey=True, squeeze=False)
    panels, judged = list(grid.flat), _judged(sweep)
    for panel, (key, (title, unit)) in zip(panels, axes.items(), strict=False):
        _draw(panel, judged, key, title, unit)
    for panel in panels[len(axes) :]:
        panel.set_visible(False)
    for panel in grid[:, 0]:
        panel.set_ylabel(judged.title)
    varied = ", ".join(short_names(sweep.varied).values())
    figure.suptitle(plain(f"{Path(sweep.name).name}: {varied}"), parse_math=False, wrap=True)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=7, frameon=False)
    with warnings.catch_warnings(action="ignore"):  # missing glyphs
        figure.savefig(file, format=suffix[1:].lower(), dpi=130)


def _judged(sweep: Sweep) -> _Judged:
    """With deadlines, each point is shown by the job that comes nearest to its limit."""
    points = [point for point in sweep.points if point["slowest_ms"] is not None]
    if not any(limit["kind"] == "deadline" for point in points for limit in point["limits"]):
        title = "slowest job's " * any(len(point["jobs"]) > 1 for point in points) + "latency (ms)"
        return _Judged(title, sweep.threshold_ms, [(p, p["slowest_ms"]) for p in points])
    shares = [
        (point, max(100 * each["time_ms"] / each["limit_ms"] for each in point["limits"]))
        for point in points
        if point["limits"] and all(each["time_ms"] and each["limit_ms"] for each in point["limits"])
    ]
    return _Judged("worst time (% of its limit)", 100, shares)


def _labels(point: PointRow) -> Iterator[str]:
    if not point["feasible"]:
        yield "infeasible"
    elif point["meets_threshold"] is False:
        yield "over the threshold"
    else:
        yield "Pareto front" if point["pareto"] else "dominated"
    yield from ["smallest"] * point["smallest"] + ["too close to call"] * point["too_close_to_call"]


def _draw(panel: Any, judged: _Judged, key: str, title: str, unit: float) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    timed = [(point, height) for point, height in judged.points if point[key] is not None]
    for label, style in _STYLES.items():
        if places := [(p[key] / unit, height) for p, height in timed if label in _labels(p)]:
            panel.scatter(*zip(*places, strict=True), label=label, zorder=3, **style)
    if judged.limit:
        panel.axhline(judged.limit, color="#e08a00", linestyle="--", label="limit")
    heights = [height for _, height in timed]
    if heights and max(heights) > 10 * min(heights) > 0:
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter(NullFormatter())
    if key == "macs" and (sizes := sorted({point[key] for point, _ in timed})):
        panel.set_xscale("symlog", base=2, linthresh=32)
        panel.set_xticks(sizes, map(str, sizes))
    panel.set_xlabel(title)
    panel.margins(0.08)
    panel.grid(color="#e6e8eb")
    panel.spines[["top", "right"]].set_visible(False)
