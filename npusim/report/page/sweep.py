"""The figures behind the page of a sweep."""

from pathlib import Path

from npusim.report.page import page
from npusim.report.page.title import title_of
from npusim.report.sweep.designs import COSTS, short_names, smallest_points, telling_costs
from npusim.studies.sweep.records import PointRow, Sweep

_MOST_POINTS = 4000  # about 5 MB with two jobs


def sweep_page(sweep: Sweep) -> str:
    """Each note is listed once, and points refer to it."""
    points, costs, notes = sweep.points, sweep.costs, dict[str, int]()
    source = Path(sweep.name)
    best_first = sorted(range(len(points)), key=lambda number: _standing(points[number]))

    def row(number: int) -> PointRow:
        point = points[number]
        own = [
            notes.setdefault(text, len(notes))
            for text in dict.fromkeys(point["notes"] + point["caveats"])
            if text != point["reason"]
        ]
        kept = {key: value for key, value in point.items() if key not in ("findings", "caveats")}
        texts = {key: COSTS[key].text(point[key]) for key in costs if point[key] is not None}
        return kept | {"number": number + 1, "notes": own, "cost_texts": texts}

    figures = {
        "search": sweep.search,
        "rank_by": sweep.rank_by,
        "findings": [each.to_json() for each in sweep.findings],
        "title": title_of(source, source.stem),
        "keys": short_names(sweep.varied),
        "costs": {key: COSTS[key]._asdict() for key in costs},
        "telling_costs": telling_costs(sweep),
        "all_points": len(points),
        "points": [row(number) for number in sorted(best_first[:_MOST_POINTS])],
        "smallest": [number + 1 for number in smallest_points(sweep)],
        "notes": list(notes),
    }
    return page(figures, "sweep")


def _standing(point: PointRow) -> tuple[bool, bool, bool, float]:
    return (
        not point["smallest"],
        not point["pareto"],
        not point["feasible"],
        point["rank"] or point["slowest_ms"] or 0,
    )
