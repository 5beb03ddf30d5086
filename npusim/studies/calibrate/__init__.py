"""Fit a platform's memories and host to measurements of a board, by re-timing."""

from collections.abc import Iterator, Mapping, Sequence
from math import exp
from pathlib import Path
from typing import Any

import numpy as np

from npusim.arch.spec import NPUS
from npusim.config.platform_files import as_designed, usual_preset
from npusim.errors import BadInput
from npusim.findings import Finding, Kind, note, unchecked, verdict
from npusim.progress import stage
from npusim.studies.calibrate.fit import LOOSEST_SPREAD, Fit, Point, Vector, fit_few
from npusim.studies.calibrate.from_logs import LogReading
from npusim.studies.calibrate.measurements import OF_THE_WHOLE, Measurement, Metric, Pairing
from npusim.studies.calibrate.parameters import Parameter, parameters_of
from npusim.studies.calibrate.records import (
    Calibration,
    FittedRow,
    FittedValue,
    SystemFit,
    at_least_the_npus,
    typical_and_worst,
)
from npusim.studies.calibrate.sources import name_of, read_sources
from npusim.studies.calibrate.timed import Changes, TimedModel

_Runs = Mapping[tuple[Path, object], TimedModel]  # by the model, and the keys that its row sets
_Rows = Sequence[tuple[Measurement, TimedModel]]

_FARTHEST_RATIO = 300  # beyond it, a unit is wrong rather than a memory
_MOST_MEDIAN_ERROR_PERCENT = 20  # after the fit; beyond it, the platform is not this board
_SLOWER = {"bandwidth": -1, "latency": 1}  # the sign of the change that slows a memory
_SPARE_MODELS = 2  # more than there are parameters, for an error on unseen models to mean anything


def fit_platform(paths: Sequence[Path], settings: Mapping[str, Any]) -> Calibration:
    """`settings` are scenario keys, which choose and change the platform to start from."""
    given, findings = read_sources(paths)
    settings = dict(settings)
    if "platform.preset" not in settings:
        unnamed = TimedModel(given[0], settings).platform
        settings["platform.preset"] = usual_preset(unnamed.npu)
        settings["platform.enforce_sizes"] = unnamed.enforce_sizes  # a Corstone's mean nothing here
    preset = str(settings["platform.preset"])
    firsts = {(each.model, each.platform): each for each in reversed(given)}
    runs: _Runs = {key: TimedModel(each, settings) for key, each in reversed(firsts.items())}
    measurements, remarks = _with_logs_read(given, runs)
    findings += remarks
    systems = [
        _fit_system(rows, npus) for npus, rows in _systems(measurements, runs, preset).items()
    ]
    for system in systems:
        findings += _judge_fit(system, is_alone=len(systems) == 1)
    if not all(system.expected_error_percent for system in systems):
        too_few = "too few models to tell the error on others, which will be larger"
        findings.append(unchecked(Kind.FIT, too_few))
    if not all(system.has_latency for system in systems):
        detail = "only the NPU's cycles were measured, so a latency may be further off"
        findings.append(unchecked(Kind.FIT, detail, item="host"))
    findings += (failure for run in runs.values() for failure in run.failures)
    return Calibration(name_of(paths), preset, settings, systems, findings)


def _with_logs_read(
    given: Sequence[Measurement | Pairing], runs: _Runs
) -> tuple[list[Measurement], list[Finding]]:
    logs: dict[Path, dict[Pairing, TimedModel]] = {}
    for pair in (each for each in given if isinstance(each, Pairing)):
        own, run = logs.setdefault(pair.log, {}), runs[pair.model, pair.platform]
        if run not in own.values():
            own[pair] = run
    readings = [LogReading(*each) for each in logs.items()]
    measurements = [each for each in given if isinstance(each, Measurement)]
    measurements += (each for reading in readings for each in reading.measurements)
    findings = [each for reading in readings for each in reading.findings]
    measured = {(each.model, each.platform) for each in measurements}
    if lone := next((each for each in given if (each.model, each.platform) not in measured), None):
        raise BadInput(f"{lone.where}: has no usable inference of {lone.model.name}; leave it out")
    return measurements, findings


def _judge_fit(system: SystemFit, *, is_alone: bool) -> Iterator[Finding]:
    """Each system is judged apart, so that a good one cannot hide a bad one."""
    median, _ = system.error_after_percent
    passed = median <= _MOST_MEDIAN_ERROR_PERCENT
    item = "" if is_alone else f"fit for {system.platform.npu}"
    limit = f"the limit is {_MOST_MEDIAN_ERROR_PERCENT}%"
    detail = f"the median error after the fit is {median:g}%; {limit}"
    yield verdict(Kind.FIT, passed, detail, item=item)
    if row := system.unexplained:
        yield note(
            Kind.FIT,
            f"memories and host cannot explain these measurements, least of all {row.metric} at "
            f"{row.where}: check that row, the clocks (--set platform.npu_mhz=...), the "
            "memory mode, and where the weights are",
        )


def _fit_system(rows: _Rows, npus: Sequence[str]) -> SystemFit:
    platform = rows[0][1].platform
    parameters = list(parameters_of(platform, NPUS[platform.npu]))
    measured = np.array([measurement.value for measurement, _ in rows])

    def changes_at(point: Point) -> Changes:
        each = (parameters[n].changes(parameters[n].value(x), platform) for n, x in point.items())
        return {key: value for changes in each for key, value in changes.items()}

    def estimates(point: Point) -> Vector:
        changes = changes_at(point)
        return np.array([run.metrics(changes)[each.metric] for each, run in rows], float)

    def errors(point: Point) -> Vector:
        return np.asarray(np.log(estimates(point) / measured))

    before = estimates({})
    _check_units(rows, before / measured)
    bounds = {
        n: (each.position(each.least), each.position(each.most))
        for n, each in enumerate(parameters)
        if not _out_of_sight(each, rows)
    }
    rivals = {n: _SLOWER[each.kind] for n, each in enumerate(parameters) if each.memory}
    with stage(f"fitting {platform.npu}"):
        best = fit_few(errors, bounds, rivals)
    pairs = zip(rows, before.tolist(), estimates(best.point).tolist(), strict=True)
    return SystemFit(
        npus,
        platform,
        list(_fitted_values(parameters, best, rows)),
        changes_at(best.point),
        [FittedRow(each, run.platform.npu, old, new) for (each, run), old, new in pairs],
        _expected_error(best, rows),
        has_rows_to_spare=_distinct(rows) > len(best.point),
    )


def _systems(
    measurements: Sequence[Measurement], runs: _Runs, preset: str
) -> dict[tuple[str, ...], list[tuple[Measurement, TimedModel]]]:
    """The rows, by the NPUs that the platform gives the same memories and driver."""
    platforms = [run.platform for run in runs.values()]
    alike: dict[str, list[str]] = {}
    for npu in dict.fromkeys([*(each.npu for each in platforms), *platforms[0].npus]):
        designed = as_designed(preset, npu)
        system = npu.rpartition("-")[0], designed.npu_mhz, designed.memories, designed.driver
        alike.setdefault(repr(system), []).append(npu)
    systems: dict[tuple[str, ...], list[tuple[Measurement, TimedModel]]] = {}
    for each in measurements:
        run = runs[each.model, each.platform]
        npus = next(tuple(npus) for npus in alike.values() if run.platform.npu in npus)
        systems.setdefault(npus, []).append((each, run))
    return systems


def _check_units(rows: _Rows, ratios: Vector) -> None:
    for (each, run), ratio in zip(rows, ratios, strict=True):
        if not 1 / _FARTHEST_RATIO < ratio < _FARTHEST_RATIO:
            raise BadInput(
                f"{each.where}: {each.metric} is {each.value:g}, where {run.platform.name} "
                f"gives {each.value * ratio:g}; check the unit and the decimal mark"
            )


def _out_of_sight(parameter: Parameter, rows: _Rows) -> str:
    if parameter.memory:
        is_used = any(parameter.memory in run.memories for _, run in rows)
        return "" if is_used else "no row uses this memory"
    metrics = {each.metric for each, _ in rows}
    if parameter.kind == "start":
        is_counted = Metric.TOTAL_CYCLES in metrics
        return "" if is_counted else "no row has the NPU's idle or total cycles"
    if parameter.kind == "operators":
        if not any(run.metrics({})[Metric.OPERATOR_CYCLES] for _, run in rows):
            return "no model has an operator on the host"
        if Metric.OPERATOR_CYCLES in metrics:
            return ""
    return "" if metrics & set(OF_THE_WHOLE) else "only a latency shows it, and no row has one"


def _distinct(rows: _Rows) -> int:
    """How many measurements are neither repeats nor sums of others."""
    metrics: dict[TimedModel, set[Metric]] = {}
    for each, run in rows:
        is_whole = each.metric in (*OF_THE_WHOLE, Metric.CALL_CYCLES)
        metrics.setdefault(run, set()).add(Metric.LATENCY_MS if is_whole else each.metric)
    return sum(map(len, metrics.values()))


def _fitted_values(
    parameters: Sequence[Parameter], best: Fit, rows: _Rows
) -> Iterator[FittedValue]:
    spreads = best.spreads()
    # Without a measurement to spare, a fit is exact whichever parameters it happens to move.
    is_a_guess = _distinct(rows) <= len(best.point) < len(best.slopes)
    for n, parameter in enumerate(parameters):
        if n in best.point:
            value = parameter.value(best.point[n])
            margin = parameter.value(best.point[n] + spreads[n]) - value
            if is_a_guess:
                remark = "moved, but with so few rows it may stand in for another"
                yield FittedValue(parameter, value, remark, determined=False)
            elif n in best.stand_ins:
                remark = f"moved, but {parameters[best.stand_ins[n]].name} fits as well"
                yield FittedValue(parameter, value, remark, determined=False)
            elif not margin or value == parameter.least:
                yield FittedValue(parameter, value, "at its limit")
            elif spreads[n] > LOOSEST_SPREAD:
                yield FittedValue(
                    parameter, value, "moved, but the value is loose", determined=False
                )
            else:
                yield FittedValue(parameter, value, f"give or take {float(f'{margin:.2g}'):,g}")
        elif n in best.confirmed:
            yield FittedValue(parameter, None, "left alone: the rows agree with it")
        elif n not in best.slopes:
            yield FittedValue(parameter, None, _out_of_sight(parameter, rows), determined=False)
        else:
            yield FittedValue(parameter, None, best.why_undetermined(n), determined=False)


def _expected_error(best: Fit, rows: _Rows) -> tuple[float, float] | None:
    """Return the error with each model left out in turn, but no less than the NPU's own."""
    by_model: dict[Path, list[int]] = {}
    for number, (measurement, _) in enumerate(rows):
        by_model.setdefault(measurement.model, []).append(number)
    if len(by_model) < len(best.point) + _SPARE_MODELS:
        return None
    errors = [
        100 * (exp(error) - 1)
        for own in by_model.values()
        for number, error in zip(own, best.errors_if_left_out(own), strict=True)
        if rows[number][0].metric is not Metric.OPERATOR_CYCLES
    ]
    return at_least_the_npus(typical_and_worst(errors), rows[0][1].platform)
