"""A sweep as a CSV, with a row for each point."""

import csv
import io

from npusim.report.cells import csv_cell
from npusim.studies.sweep.records import Sweep

_CSV_FIGURES = (
    *("latency_ms", "npu_cycles", "macs", "sram_bytes", "bandwidth_mb_s"),
    *("feasible", "pareto", "meets_threshold", "smallest", "reason"),
)
_CSV_LATER_FIGURES = (
    *("npu_mhz", "cpu_mhz", "fitted_sram_bytes", "energy_uj", "mean_power_mw", "top1"),
    *("slowest_ms", "worst_slack_ms", "too_close_to_call", "rank", "command"),
)
_CSV_JOB_FIGURES = ("latency_ms", "released", "missed", "worst_response_ms", "worst_case_ms")
_CSV_SEARCH_FIGURES = ("value", "fails_at", "monotonic")
_REMARKS = ("caveats", "notes")


def sweep_csv(sweep: Sweep) -> bytes:
    points, text = sweep.points, io.StringIO()
    jobs = max(len(point["jobs"]) for point in points)
    of_jobs = [f"jobs.{number}.{key}" for number in range(jobs) for key in _CSV_JOB_FIGURES]
    parts = list(dict.fromkeys(part for point in points for part in point["load"]))
    of_search = _CSV_SEARCH_FIGURES * bool(sweep.search)
    later = *_CSV_LATER_FIGURES, *(f"load.{p}" for p in parts), *(f"search.{k}" for k in of_search)
    writer = csv.writer(text)
    writer.writerow(map(csv_cell, (*sweep.varied, *_CSV_FIGURES, *of_jobs, *_REMARKS, *later)))
    for point in points:
        figures = [job[key] for job in point["jobs"] for key in _CSV_JOB_FIGURES]
        figures += [None] * (len(of_jobs) - len(figures))
        cells = [*point["settings"].values(), *map(point.get, _CSV_FIGURES), *figures]
        cells += ["; ".join(point[key]) for key in _REMARKS]
        cells += [*map(point.get, _CSV_LATER_FIGURES), *map(point["load"].get, parts)]
        writer.writerow(map(csv_cell, (*cells, *(point["search"][key] for key in of_search))))
    return text.getvalue().encode(errors="backslashreplace")
