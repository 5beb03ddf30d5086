"""How a sweep's reports name its designs, their keys and their costs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from npusim.report.cells import cell_text
from npusim.studies.sweep.records import PointRow, Sweep


class Cost(NamedTuple):
    heading: str
    title: str
    phrase: str
    unit: int = 1
    form: str = ",.0f"

    def text(self, value: float | None) -> str:
        return "-" if value is None else format(value / self.unit, self.form)


COSTS = {
    "macs": Cost("MACs", "MACs per cycle", "{} MACs"),
    "npu_mhz": Cost("NPU\nMHz", "NPU clock (MHz)", "{} MHz of NPU clock", form="g"),
    "cpu_mhz": Cost("CPU\nMHz", "CPU clock (MHz)", "{} MHz of CPU clock", form="g"),
    "fitted_sram_bytes": Cost("SRAM\nKiB", "SRAM to fit (KiB)", "{} KiB of SRAM", 1024, ",.1f"),
    "bandwidth_mb_s": Cost("ext.\nMB/s", "external bandwidth (MB/s)", "{} MB/s external"),
    "energy_uj": Cost("uJ", "energy (uJ)", "{} uJ", form=",.5g"),
    "mean_power_mw": Cost("mW", "mean power (mW)", "{} mW", form=",.4g"),
}


def telling_costs(sweep: Sweep) -> list[str]:
    """The costs that differ between points. A CPU clock that is the NPU's says no more."""
    points = [point for point in sweep.points if point["macs"] is not None]
    costs = [key for key in sweep.costs if len({point[key] for point in points}) > 1]
    has_one_clock = all(point["cpu_mhz"] == point["npu_mhz"] for point in points)
    return [key for key in costs if not (key == "cpu_mhz" and has_one_clock)]


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """The last part of each key, with as many before it as tell it from the others."""

    def endings(key: str) -> list[str]:
        parts = key.split(".")
        return [".".join(parts[first:]) for first in reversed(range(len(parts)))]

    uses = Counter(ending for key in keys for ending in endings(key))
    return {key: next((each for each in endings(key) if uses[each] == 1), key) for key in keys}


def design_text(point: PointRow, names: Mapping[str, str]) -> str:
    return ", ".join(f"{names[key]}={cell_text(each)}" for key, each in point["settings"].items())


def smallest_points(sweep: Sweep) -> list[int]:
    points, costs = sweep.points, sweep.costs
    numbers = (number for number, point in enumerate(points) if point["smallest"])
    return sorted(numbers, key=lambda n: (points[n]["rank"] or 0, *map(points[n].get, costs)))
