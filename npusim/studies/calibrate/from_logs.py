"""Turn a board's log into measurements: the median of each figure, for each of its models."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median

from firmware_model.runtime.model import ETHOS_U
from npusim.errors import BadInput
from npusim.findings import Finding, Kind, note
from npusim.logs import LoggedInference, read_file
from npusim.studies.calibrate.identity import is_tied, lists_every_operator, misfit, uses_other_port
from npusim.studies.calibrate.measurements import Measurement, Metric, Pairing
from npusim.studies.calibrate.timed import TimedModel

_Figures = dict[Metric, float]
_OF_THE_NPU = Metric.ACTIVE_CYCLES, Metric.TOTAL_CYCLES
# These shares and factors are judgements.
_COARSEST_STEP = 0.1  # of a printed time
_NOTICEABLE_SHARE = 0.02  # of an inference
_FARTHEST_FACTOR, _MOST_STRAYS = 1.5, 0.25  # by which, and how many, inferences may stray
_SLOWEST_LONE_WARM_UP = 2  # times the only other inference


class LogReading:
    """`runs` has each model that the log may be of."""

    def __init__(self, log: Path, runs: Mapping[Pairing, TimedModel]) -> None:
        self._log, self._runs = log, runs
        self._figures: defaultdict[Pairing, list[_Figures]] = defaultdict(list)
        self._left_out: list[str] = []  # for each such inference, why
        self._tied: set[Pairing] = set()
        self._remarks: dict[str, None] = {}
        for logged in read_file(log):
            self._add(logged)
        if not self._figures:
            reasons = [*self._left_out, *self._remarks, "it has no cycles and no time"]
            raise BadInput(f"{log}: cannot be used: {reasons[0]}")
        self.measurements = [each for pair in self._figures for each in self._medians(pair)]

    @property
    def findings(self) -> list[Finding]:
        remarks, count = list(self._remarks), len(self._left_out)
        remarks += (
            f"nothing in it shows whether it is of {pair.model.name}, so make sure of that"
            for pair in self._figures
            if pair not in self._tied
        )
        if count:
            which = "one inference was" if count == 1 else f"{count:,} inferences were"
            remarks.append(f"{which} left out{', the first' * (count > 1)} at {self._left_out[0]}")
        return [note(Kind.MEASUREMENTS, f"{self._log.name}: {each}") for each in remarks]

    def _add(self, logged: LoggedInference) -> None:
        problems = {pair: _flaw(logged) or misfit(logged, run) for pair, run in self._runs.items()}
        fitting = [pair for pair, problem in problems.items() if not problem]
        if not fitting:
            pair, problem = next(iter(problems.items()))
            blamed = f"not of {pair.model.name}: " * (not _flaw(logged))
            self._left_out.append(f"line {logged.line}: {blamed}{problem}")
            return
        named = [pair for pair in fitting if logged.job in (pair.model.stem, pair.model.name)]
        pair, *others = named or fitting
        if not (figures := self._figures_of(logged, self._runs[pair])):
            return
        if others:
            raise BadInput(
                f"{self._log}: line {logged.line}: nothing tells whether this inference is of "
                f"{pair.model.name} or {others[0].model.name}; give each model its own log"
            )
        self._figures[pair].append(figures)
        if named or is_tied(logged, self._runs[pair]):
            self._tied.add(pair)

    def _figures_of(self, logged: LoggedInference, run: TimedModel) -> _Figures:
        """A counter that was never started prints 0."""
        if uses_other_port(logged, run):
            self._remark(
                "the NPU read through other ports than simulated, so one memory may stand in for "
                "another; check platform.weights_in, arena_in and sram_only_port"
            )
        figures = self._npu_figures(logged, run) | self._cpu_figures(logged, run)
        if logged.latency_ms is not None:
            if logged.latency_step_ms <= _COARSEST_STEP * logged.latency_ms:
                figures[Metric.LATENCY_MS] = logged.latency_ms
            else:
                step = f"{logged.latency_step_ms:g} ms"
                self._remark(f"a time in steps of {step} is too coarse here; print microseconds")
        return {metric: value for metric, value in figures.items() if value > 0}

    def _npu_figures(self, logged: LoggedInference, run: TimedModel) -> _Figures:
        active, idle = logged.npu_active_cycles or 0, logged.npu_idle_cycles
        total = logged.npu_total_cycles or (active + idle if active and idle else 0)
        ours = run.metrics({})
        has_operators = ours[Metric.OPERATOR_CYCLES] > _NOTICEABLE_SHARE * ours[Metric.CPU_CYCLES]
        if total and has_operators and not logged.runtime:
            self._remark(
                "the NPU's idle and total cycles were not used, since some firmware counts the "
                "host's operators in them"
            )
            total = 0
        return {Metric.ACTIVE_CYCLES: active, Metric.TOTAL_CYCLES: total}

    def _cpu_figures(self, logged: LoggedInference, run: TimedModel) -> _Figures:
        if logged.cpu_cycles_are_ticks:
            self._remark("ticks of an unknown clock were not used; a CSV can give them as a time")
            return {}
        calls = sum(each.cpu_cycles for each in logged.operators if each.name == ETHOS_U)
        listed = sum(each.cpu_cycles for each in logged.operators)
        is_whole = lists_every_operator(logged, run)
        figures: _Figures = {Metric.CPU_CYCLES: logged.cpu_cycles or listed * is_whole}
        if is_whole and listed - calls > _NOTICEABLE_SHARE * listed:
            figures |= {Metric.CALL_CYCLES: calls, Metric.OPERATOR_CYCLES: listed - calls}
        waited = (logged.npu_active_cycles or 0) * run.platform.host_mhz / run.platform.npu_mhz
        if 0 < (calls or figures[Metric.CPU_CYCLES]) < (1 - _NOTICEABLE_SHARE) * waited:
            self._remark(
                "the CPU's cycles were not used, since they are fewer than the NPU needs: its "
                "counter stops while it sleeps, or platform.cpu_mhz or npu_mhz is wrong"
            )
            figures |= {Metric.CPU_CYCLES: 0, Metric.CALL_CYCLES: 0}
        return figures

    def _medians(self, pair: Pairing) -> Iterator[Measurement]:
        for metric in Metric:
            if values := [each[metric] for each in self._figures[pair] if metric in each]:
                value = self._steady(values, metric)
                yield Measurement(pair.where, pair.model, pair.platform, metric, value)

    def _steady(self, values: Sequence[float], metric: Metric) -> float:
        """The first inference fills the host's caches. The NPU has none."""
        first, *later = values
        if later and metric not in _OF_THE_NPU and first > (1 + _NOTICEABLE_SHARE) * median(later):
            is_plausible = len(later) > 1 or first < _SLOWEST_LONE_WARM_UP * later[0]
            if is_plausible:
                self._remark("the first inference was slower, and was left out as a warm-up")
                values = later
        middle = sorted(values)[(len(values) - 1) // 2]
        strays = sum(max(each / middle, middle / each) > _FARTHEST_FACTOR for each in values)
        if strays > _MOST_STRAYS * len(values):
            raise BadInput(
                f"{self._log}: {metric} goes from {min(values):,g} to {max(values):,g}, so the log "
                "may be of several models; give each its own log, with three inferences or more"
            )
        return median(values)

    def _remark(self, text: str) -> None:
        self._remarks[text] = None


def _flaw(logged: LoggedInference) -> str | None:
    if logged.faults:
        return f'the board says "{logged.faults[0].text.strip():.120}"'
    if logged.failed:
        return "the board reports a failure"
    if logged.gap and not logged.ends_in_outputs:
        return "it is cut short"
    return next(iter(logged.damage), None)
