"""A sweep as a picture: latency against each of the three costs."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from npusim.errors import BadInput
from npusim.report.cells import plain
from npusim.report.sweep import Record, short_names

_FORMATS = (".png", ".svg", ".pdf")
_COSTS = (
    ("macs", "MACs per cycle", 1),
    ("sram_bytes", "SRAM used (KiB)", 1024),
    ("bandwidth_mb_s", "external bandwidth (MB/s)", 1),
)
_STYLES: dict[str, dict[str, Any]] = {
    "infeasible": {"marker": "x", "color": "#c44e52", "s": 22, "linewidths": 1},
    "dominated": {"color": "#b4b9c0", "s": 22},
    "Pareto front": {"color": "#1f6fb4", "s": 34},
    "smallest within the threshold": {"facecolors": "none", "edgecolors": "#e08a00", "s": 150},
}


def check_can_plot(path: Path) -> None:
    if not find_spec("matplotlib"):
        raise BadInput("--plot needs matplotlib: pip install 'npusim[plot]'")
    if path.suffix.lower() not in _FORMATS:
        raise BadInput(f"{path}: a plot's name must end in one of {', '.join(_FORMATS)}")


def plot_sweep(document: Record, file: IO[bytes], suffix: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4.6), layout="constrained")
    panels = figure.subplots(1, len(_COSTS), sharey=True)
    for panel, cost in zip(panels, _COSTS, strict=True):
        _draw(panel, document, *cost)
    panels[0].set_ylabel("latency (ms)")
    varied = ", ".join(short_names(document["varied"]).values())
    figure.suptitle(plain(f"{Path(document['name']).name}: {varied}"), parse_math=False, wrap=True)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    with warnings.catch_warnings(action="ignore"):  # missing glyphs
        figure.savefig(file, format=suffix[1:].lower(), dpi=130)


def _draw(panel: Any, document: Record, key: str, title: str, unit: int) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    timed = [point for point in document["points"] if point["latency_ms"] is not None]
    kinds = (
        [point for point in timed if not point["feasible"]],
        [point for point in timed if point["feasible"] and not point["pareto"]],
        [point for point in timed if point["pareto"]],
        [point for point in timed if point["smallest"]],
    )
    for (label, style), points in zip(_STYLES.items(), kinds, strict=True):
        if points:
            places = [point[key] / unit for point in points], [p["latency_ms"] for p in points]
            panel.scatter(*places, label=label, zorder=3, **style)
    if threshold_ms := document["threshold_ms"]:
        panel.axhline(threshold_ms, color="#e08a00", linestyle="--", label=f"{threshold_ms:g} ms")
    latencies = [point["latency_ms"] for point in timed]
    if latencies and max(latencies) > 10 * min(latencies) > 0:
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter(NullFormatter())
    if key == "macs" and (sizes := sorted({point[key] for point in timed})):
        panel.set_xscale("symlog", base=2, linthresh=32)
        panel.set_xticks(sizes, map(str, sizes))
    panel.set_xlabel(title)
    panel.margins(0.08)
    panel.grid(color="#e6e8eb")
    panel.spines[["top", "right"]].set_visible(False)
