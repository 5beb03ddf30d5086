"""`npusim.sweep`"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import FiniteFloat, PlainValidator

from npusim.commands.arguments import (
    Count,
    File,
    Name,
    Overrides,
    PathOrNetwork,
    Share,
    Words,
    all_settings,
    checked,
    plain_value,
)
from npusim.config.base import suggest
from npusim.config.scenario import Scenario
from npusim.errors import BadInput
from npusim.files import Outputs
from npusim.parallel import Progress, no_progress, open_workers
from npusim.report.sweep.csv_file import sweep_csv
from npusim.report.sweep.plot import check_can_plot, plot_sweep
from npusim.simulator.target import Target, common_settings
from npusim.studies.document import write_json
from npusim.studies.evaluate.run import Request
from npusim.studies.sweep.accuracy import Scorer
from npusim.studies.sweep.axes import grid_of, parse_varied
from npusim.studies.sweep.journal import Journal
from npusim.studies.sweep.ranking import FIGURES
from npusim.studies.sweep.records import Sweep
from npusim.studies.sweep.run import run_sweep
from npusim.studies.sweep.search import goal_of


def _varied(value: Any) -> Mapping[str, Iterable[Any]]:
    """Take a dictionary of lists, or the texts that `--vary` takes."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, Mapping | list | tuple) or not all(isinstance(t, str) for t in texts):
        raise ValueError('give a dictionary, such as {"platform.npu_mhz": [100, 200]}')
    if not isinstance(value, Mapping):
        return parse_varied(texts)
    return {key: _values(key, each) for key, each in value.items()}


def _values(key: str, given: Any) -> Iterable[Any]:
    if isinstance(given, str):
        return parse_varied([f"key={given}"])["key"]
    given = given.tolist() if isinstance(given, np.ndarray) else given
    is_many = isinstance(given, Iterable) and not isinstance(given, Mapping | bytes)
    # They are drawn one by one, so that the limit on points stops a huge range.
    return (_as_in_json(key, each) for each in (given if is_many else [given]))


def _as_in_json(key: str, value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, default=plain_value))
    except (TypeError, ValueError):
        raise BadInput(
            f"vary: {key} cannot be {value!r:.60}; give numbers, text or paths"
        ) from None


@checked
def sweep(
    target: PathOrNetwork,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    vary: Annotated[Mapping[str, Iterable[Any]], PlainValidator(_varied)] | None = None,
    threshold_ms: float | None = None,
    least: str | None = None,
    most: str | None = None,
    margin: bool = False,
    rank_by: str | None = None,
    dataset: File | None = None,
    labels: File | None = None,
    classes: File | None = None,
    min_top1: Share | None = None,
    cutoff: FiniteFloat | None = None,
    stream: bool = False,
    json: File | None = None,
    csv: File | None = None,
    plot: File | None = None,
    html: File | None = None,
    jobs: Count | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Sweep:
    """Explore designs: time every combination of settings, and find the Pareto front."""
    settings = all_settings(settings, vela_options, method, tensors)
    if plot:
        check_can_plot(plot)
    settings = common_settings(platform, npu, memory_mode, settings)
    if threshold_ms is not None:
        settings["threshold_ms"] = threshold_ms
    if rank_by is not None and rank_by not in FIGURES:
        raise BadInput(f"--rank-by: there is no '{rank_by}'; {suggest(rank_by, list(FIGURES))}")
    if not dataset and (labels or classes or stream or {min_top1, cutoff} != {None}):
        raise BadInput("accuracy needs a data set; give --dataset")
    goal, scorer = goal_of(least, most, margin=margin), None
    with Outputs({"--json": json, "--csv": csv, "--html": html, "--plot": plot}) as outputs:
        grid = grid_of(Target.of(target), settings, vary or {}, goal.key if goal else None)
        if dataset:
            grid.base.check_paths(Scenario.model_construct(jobs=()), dataset, labels, classes)
            request = Request(dataset, labels, classes, stream, cutoff=cutoff)
            scorer = Scorer(request, min_top1, [Path(grid.base.name)])
        with open_workers(jobs, scheduler, progress) as workers:
            journal = Journal(Path(grid.base.name))
            found = run_sweep(grid, workers, journal, progress, goal, scorer, rank_by)
        write_json(outputs, json, found)
        if csv:
            outputs.write(csv, sweep_csv(found))
        if plot:
            with outputs.open(plot) as file:
                plot_sweep(found, file, plot.suffix)
        if html:
            from npusim.report.page.sweep import sweep_page

            outputs.write(html, sweep_page(found).encode())
    return found
