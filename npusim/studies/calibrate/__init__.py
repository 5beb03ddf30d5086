"""Fit a platform's memories and driver to measurements of a board, by re-timing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import exp
from pathlib import Path
from typing import Any

import numpy as np

from npusim.arch.areas import Area
from npusim.arch.spec import NPUS
from npusim.arch.timing import timing_rules
from npusim.config.platform_files import as_designed, usual_preset
from npusim.errors import BadInput, blaming
from npusim.findings import Finding, Kind, note, of_job, unchecked, verdict
from npusim.simulator.simulator import Simulator
from npusim.studies.calibrate.fit import LOOSEST_SPREAD, Fit, Point, Vector, fit_all, fit_few
from npusim.studies.calibrate.measurements import (
    ACTIVE_CYCLES,
    LATENCY_MS,
    TOTAL_CYCLES,
    Measurement,
    read_measurements,
)
from npusim.studies.calibrate.parameters import Parameter, parameters_of
from npusim.studies.calibrate.records import (
    Calibration,
    FittedRow,
    FittedValue,
    SystemFit,
    typical_and_worst,
)

Changes = Mapping[tuple[str, ...], float]

_FARTHEST_RATIO = 300  # beyond it, a unit is wrong rather than a memory
_MOST_MEDIAN_ERROR_PERCENT = 20  # after the fit; beyond it, the platform is not this board
_SPARE_MODELS = 2  # more than there are parameters, for an error on unseen models to mean anything


class TimedModel:
    """One model, loaded once and timed as often as the fit asks."""

    def __init__(self, measurement: Measurement, settings: Mapping[str, Any]) -> None:
        self._where = measurement.where
        own = {f"platform.{key}": value for key, value in measurement.platform}
        with blaming(self._where):
            self.simulator = Simulator(measurement.model, settings={**settings, **own})
        self.platform = self.simulator.platform
        if not self.platform.spec or not any(self.simulator.workloads[0].programs):
            raise BadInput(f"{self._where}: nothing of this model runs on an NPU")
        self.memories = {self.platform.memory_of(area) for area in Area}
        self._known: dict[object, dict[str, float]] = {}

    @property
    def failures(self) -> list[Finding]:
        """A board ran this row. If npusim's firmware would not, they differ in more than speed."""
        return of_job(self._where, (each for each in self.simulator.findings if not each.passed))

    def metrics(self, changes: Changes) -> dict[str, float]:
        felt = {k: v for k, v in changes.items() if k[0] != "memories" or k[1] in self.memories}
        if (key := frozenset(felt.items())) not in self._known:
            settings = {".".join(("platform", *path)): value for path, value in felt.items()}
            with blaming(self._where):
                result = self.simulator.with_settings(settings).estimate()
            if result.latency_ms is None:
                failure = next(check.detail for check in result.checks if not check.passed)
                raise BadInput(f"{self._where}: fails on {self.platform.name}: {failure}")
            self._known[key] = {
                ACTIVE_CYCLES: result.npu.active_cycles,
                TOTAL_CYCLES: result.npu.total_cycles,
                LATENCY_MS: result.latency_ms,
            }
        return self._known[key]


def fit_platform(path: Path, settings: Mapping[str, Any]) -> Calibration:
    """`settings` are scenario keys, which choose and change the platform to start from."""
    measurements, unused = read_measurements(path)
    settings = dict(settings)
    if "platform.preset" not in settings:
        unnamed = TimedModel(measurements[0], settings).platform
        settings["platform.preset"] = usual_preset(unnamed.npu)
        settings["platform.enforce_sizes"] = unnamed.enforce_sizes  # a Corstone's mean nothing here
    preset = str(settings["platform.preset"])
    grouped = _systems(measurements, settings)
    systems = [fit_system(rows, npus) for npus, rows in grouped.items()]
    findings = [note(Kind.MEASUREMENTS, f"columns not used: {', '.join(unused)}")] * bool(unused)
    for system in systems:
        findings += _judge_fit(system, is_alone=len(systems) == 1)
    if not all(system.expected_error_percent for system in systems):
        too_few = "too few models to tell the error on others, which will be larger"
        findings.append(unchecked(Kind.FIT, too_few))
    for run in dict.fromkeys(run for rows in grouped.values() for _, run in rows):
        findings += run.failures
    return Calibration(path.name, preset, settings, systems, findings)


def _judge_fit(system: SystemFit, *, is_alone: bool) -> Iterator[Finding]:
    """Each system is judged apart, so that a good one cannot hide a bad one."""
    median, _ = system.error_after_percent
    passed = median <= _MOST_MEDIAN_ERROR_PERCENT
    item = "" if is_alone else f"fit for {system.platform.npu}"
    detail = f"the median error after the fit is {median:g}%"
    limit = f"the limit is {_MOST_MEDIAN_ERROR_PERCENT}%"
    yield verdict(Kind.FIT, passed, f"{detail}, and {limit}", item=item)
    if row := system.unexplained:
        yield note(
            Kind.FIT,
            f"memories and driver cannot explain these measurements, least of all {row.metric} at "
            f"{row.where}: check that row, the NPU's clock (--set platform.npu_mhz=...), the "
            "memory mode, and where the weights are",
        )


def fit_system(
    rows: Sequence[tuple[Measurement, TimedModel]],
    npus: Sequence[str],
    only: Collection[str] | None = None,
) -> SystemFit:
    """`only` names the parameters to fit, whether or not the rows determine them."""
    platform = rows[0][1].platform
    parameters = list(parameters_of(platform, NPUS[platform.npu]))
    measured = np.array([measurement.value for measurement, _ in rows])

    def changes_at(point: Point) -> Changes:
        each = (parameters[n].changes(parameters[n].value(x), platform) for n, x in point.items())
        return {key: value for changes in each for key, value in changes.items()}

    def estimates(point: Point) -> Vector:
        changes = changes_at(point)
        return np.array([run.metrics(changes)[each.metric] for each, run in rows], float)

    before = estimates({})
    _check_units(rows, before / measured)
    bounds = {
        n: (each.position(each.least), each.position(each.most))
        for n, each in enumerate(parameters)
        if not _out_of_sight(each, rows) and (only is None or each.name in only)
    }
    fit = fit_few if only is None else fit_all
    best = fit(lambda point: np.log(estimates(point) / measured), bounds)
    pairs = zip(rows, before.tolist(), estimates(best.point).tolist(), strict=True)
    return SystemFit(
        npus,
        platform,
        list(_fitted_values(parameters, best, rows)),
        changes_at(best.point),
        [FittedRow(each, run.platform.npu, old, new) for (each, run), old, new in pairs],
        _expected_error(best, rows),
    )


def _systems(
    measurements: Sequence[Measurement], settings: Mapping[str, Any]
) -> dict[tuple[str, ...], list[tuple[Measurement, TimedModel]]]:
    """The rows, by the NPUs that the platform gives the same memories and driver."""
    firsts = {(each.model, each.platform): each for each in reversed(measurements)}
    runs = {key: TimedModel(each, settings) for key, each in reversed(firsts.items())}
    platforms = [run.platform for run in runs.values()]
    alike: dict[str, list[str]] = {}
    for npu in dict.fromkeys([*(each.npu for each in platforms), *platforms[0].npus]):
        designed = as_designed(settings["platform.preset"], npu)
        system = npu.rpartition("-")[0], designed.npu_mhz, designed.memories, designed.driver
        alike.setdefault(repr(system), []).append(npu)
    systems: dict[tuple[str, ...], list[tuple[Measurement, TimedModel]]] = {}
    for each in measurements:
        run = runs[each.model, each.platform]
        npus = next(tuple(npus) for npus in alike.values() if run.platform.npu in npus)
        systems.setdefault(npus, []).append((each, run))
    return systems


def _check_units(rows: Sequence[tuple[Measurement, TimedModel]], ratios: Vector) -> None:
    for (each, run), ratio in zip(rows, ratios, strict=True):
        if not 1 / _FARTHEST_RATIO < ratio < _FARTHEST_RATIO:
            raise BadInput(
                f"{each.where}: {each.metric} is {each.value:g}, where {run.platform.name} "
                f"gives {each.value * ratio:g}; check the unit and the decimal mark"
            )


def _out_of_sight(parameter: Parameter, rows: Sequence[tuple[Measurement, TimedModel]]) -> str:
    if parameter.memory:
        is_used = any(parameter.memory in run.memories for _, run in rows)
        return "" if is_used else "no row uses this memory"
    has_latency = any(each.metric == LATENCY_MS for each, _ in rows)
    return "" if has_latency else "only a latency shows it, and no row has one"


def _fitted_values(
    parameters: Sequence[Parameter], best: Fit, rows: Sequence[tuple[Measurement, TimedModel]]
) -> Iterator[FittedValue]:
    spreads = best.spreads()
    # Without a measurement to spare, a fit is exact whichever parameters it happens to move.
    distinct = {(each.model, each.platform, each.metric) for each, _ in rows}
    is_a_guess = len(distinct) <= len(best.point) < len(best.slopes)
    for n, parameter in enumerate(parameters):
        if n in best.point:
            value = parameter.value(best.point[n])
            margin = parameter.value(best.point[n] + spreads[n]) - value
            if is_a_guess:
                remark = "moved, but with so few rows it may stand in for another"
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


def _expected_error(
    best: Fit, rows: Sequence[tuple[Measurement, TimedModel]]
) -> tuple[float, float] | None:
    """With each model left out in turn, and never less than the NPU's own error."""
    by_model: dict[Path, list[int]] = {}
    for number, (measurement, _) in enumerate(rows):
        by_model.setdefault(measurement.model, []).append(number)
    if len(by_model) < len(best.point) + _SPARE_MODELS:
        return None
    errors = (error for own in by_model.values() for error in best.errors_if_left_out(own))
    typical, worst = typical_and_worst([100 * (exp(error) - 1) for error in errors])
    rules = timing_rules(NPUS[rows[0][1].platform.npu])
    return max(typical, rules.typical_error_percent), max(worst, rules.worst_error_percent)
