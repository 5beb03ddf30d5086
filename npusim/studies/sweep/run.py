"""Run a sweep: every point of its grid, or a search at each of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from npusim.findings import Kind, note
from npusim.models.vela_config import unused_compiler_keys
from npusim.parallel import Progress, Workers
from npusim.studies.sweep.accuracy import Scorer
from npusim.studies.sweep.axes import Grid
from npusim.studies.sweep.journal import Journal
from npusim.studies.sweep.plan import Place, PointSettler
from npusim.studies.sweep.points import Point
from npusim.studies.sweep.ranking import rank_points
from npusim.studies.sweep.records import Sweep
from npusim.studies.sweep.search import Goal, Search
from npusim.studies.sweep.timer import PointTimer


def run_sweep(
    grid: Grid,
    workers: Workers,
    journal: Journal,
    progress: Progress,
    goal: Goal | None = None,
    scorer: Scorer | None = None,
    rank_by: str | None = None,
) -> Sweep:
    settler = PointSettler(grid, goal)
    timer = PointTimer(settler, workers, journal, progress, scorer)
    if goal:
        points = _searched(settler, timer, is_accuracy_needed=bool(scorer and scorer.min_top1))
    else:
        points = timer.points([Place(number) for number in range(grid.size)])
    compiles, resumed = timer.compiles, 0 if goal else timer.resumed
    notes = [note(Kind.SETTINGS, each) for each in _notes(grid, points[0], compiles, journal)]
    notes += scorer.findings if scorer else ()
    return rank_points(
        grid.base.name,
        points,
        notes,
        goal=goal,
        rank_by=rank_by,
        compiles=compiles,
        resumed=resumed,
    )


def _searched(settler: PointSettler, timer: PointTimer, *, is_accuracy_needed: bool) -> list[Point]:
    """Each answer is a point that was run. Where there is none, the first value tried stands in."""
    searches = settler.searches()
    # Searches of the same models go together, as what one decodes and times serves the others.
    groups: defaultdict[object, dict[int, Search]] = defaultdict(dict)
    for number, search in enumerate(searches):
        groups[settler.models(number)][number] = search
    for group in groups.values():
        _search_together(group, timer, is_accuracy_needed)
    shown = (
        next(iter(search.tried), search.start) if search.answer is None else search.answer
        for search in searches
    )
    points = timer.points([Place(*each) for each in enumerate(shown)])
    return [replace(p, search=s.to_json()) for p, s in zip(points, searches, strict=True)]


def _search_together(searches: Mapping[int, Search], timer: PointTimer, with_top1: bool) -> None:
    """In each round, the workers get the next values of every search."""
    rounds = {number: filter(None, search.rounds()) for number, search in searches.items()}
    while places := [Place(n, value) for n, each in rounds.items() for value in next(each, ())]:
        for place, point in zip(places, timer.points(places, with_top1=with_top1), strict=True):
            search = searches[place.number]
            is_doubtful = search.goal.margin and point.is_too_close
            search.tried[place.value or 0] = point.works and not is_doubtful


def _notes(grid: Grid, first: Point, compiles: int, journal: Journal) -> Iterator[str]:
    for key in grid.overridden:
        yield f"{key} is varied, so the one value that another option gave it is not used"
    if not compiles:
        yield from unused_compiler_keys(first.settings)
    if not journal.is_writable:
        yield "the cache cannot be written, so this sweep could not have been resumed"
