"""Try a target on each preset, and then try other placements where it overflows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

from npusim.config.platform_files import preset_names, resolve_platform
from npusim.errors import BadInput, NpusimError
from npusim.findings import Finding, Kind, note, unchecked, verdict
from npusim.parallel import Progress, Workers
from npusim.simulator.cache import Cache
from npusim.simulator.loader import read_model, settle
from npusim.simulator.target import Target
from npusim.studies.boards.placements import other_placements
from npusim.studies.boards.records import BoardRow, Boards
from npusim.studies.boards.trials import Trial, TrialRunner

_OF_THE_BUILD = "optimise", "vela_options"  # a scenario's platform keys that suit every board


def try_boards(
    given: Target, settings: Mapping[str, Any], workers: Workers, progress: Progress
) -> Boards:
    target, findings = _without_its_board(given, settings)
    scenario, cache = target.scenario(), Cache()
    # What is wrong with the files is the user's error, and no board's.
    target.check_paths(scenario)
    models = [read_model(job, target, scenario.limits, cache) for job in scenario.jobs]

    rows, trials, errors = [], [], []
    for row in _presets(models[0].compiled_for):
        try:
            trials.append(_trial(row, target, cache))
        except NpusimError as error:
            errors.append(error)
            rows.append(replace(row, error=str(error)))
    if not trials:
        raise errors[0]
    runner = TrialRunner(workers, progress)
    usual = runner.rows(trials)
    moved = runner.rows(list(_moved(trials, usual, target, cache)))
    rows += (_best(row, moved) for row in usual)
    if all(row.error for row in rows):
        raise BadInput(f"{target.name}: {usual[0].error.removeprefix(f'{target.name}: ')}")

    rows.sort(key=lambda row: (row.is_reference, row.latency_ms or inf, row.platform, row.npu))
    if len(models) > 1:
        findings.append(note(Kind.TIMING, "a latency is that of the slowest job, run alone"))
    if any(row.fits for row in rows) and any(file.build for file in trials[0].setup.files):
        detail = "no tensor was computed, so Vela's builds were not held against the source"
        findings.append(unchecked(Kind.LAYERS, detail, "run `npusim check` for your board"))
    names = (job.name or model.name for job, model in zip(scenario.jobs, models, strict=True))
    findings.insert(0, _verdict(rows))
    return Boards(", ".join(names), scenario.threshold_ms, rows, findings, models[0].compiled_for)


def _without_its_board(given: Target, settings: Mapping[str, Any]) -> tuple[Target, list[Finding]]:
    if given.scenario().cores:
        raise BadInput(f"{given.name}: its cores are those of one chip; give one of its models")
    own = given.table.get("platform", {})
    kept = {key: value for key, value in own.items() if key in _OF_THE_BUILD}
    target = replace(given, table=given.table | {"platform": kept}).with_settings(settings)
    if chosen := sorted({"preset", "npu"} & set(target.scenario().platform)):
        raise BadInput(f"platform.{chosen[0]}: every board is tried; for one, use npusim check")
    dropped = ", ".join(key for key in own if key not in (*kept, "preset"))
    detail = f"the scenario's platform keys are those of one board, and were left out: {dropped}"
    return target, [note(Kind.SETTINGS, detail)] if dropped else []


def _presets(compiled_for: str | None) -> Iterator[BoardRow]:
    """A board has all of its NPUs at once. A reference system is built with one of them."""
    for name in preset_names():
        platform = resolve_platform({"preset": name}, compiled_for=compiled_for)
        is_reference = platform.reference_system
        for npu in [platform.npu] if is_reference else platform.npus or [platform.npu]:
            yield BoardRow(name, npu, is_reference)


def _trial(row: BoardRow, target: Target, cache: Cache) -> Trial:
    return Trial(row, settle(target.on(row.platform, row.npu, None, row.settings), cache))


def _moved(
    trials: Sequence[Trial], usual: Sequence[BoardRow], target: Target, cache: Cache
) -> Iterator[Trial]:
    for trial, row in zip(trials, usual, strict=True):
        for settings in other_placements(row, trial.setup):
            moved = replace(trial.row, settings=settings, usual_faults=row.faults)
            with suppress(BadInput):  # the platform does not allow that placement
                yield _trial(moved, target, cache)


def _best(usual: BoardRow, moved: Sequence[BoardRow]) -> BoardRow:
    own = (row for row in moved if (row.platform, row.npu) == (usual.platform, usual.npu))
    fitting = (row for row in own if row.fits)
    return min(fitting, key=lambda row: (row.latency_ms, len(row.settings)), default=usual)


def _verdict(rows: Sequence[BoardRow]) -> Finding:
    boards = [row for row in rows if not row.is_reference]
    detail = f"fits {sum(row.fits for row in boards)} of {len(boards)} boards"
    if moved := sum(bool(row.settings) for row in boards):
        detail += f" ({moved} only with other settings)"
    if any(row.time_checks for row in boards):
        detail += f", and is in time on {sum(row.passed for row in boards)}"
    passed = any(row.passed for row in rows)
    if passed and not any(row.passed for row in boards):
        detail += "; only a reference system passes"
    return verdict(Kind.FEASIBLE, passed, detail)
