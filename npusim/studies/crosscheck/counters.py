"""Judge the board's cycles and beats, and tell a different binary from a different memory.

Beats depend on the command stream alone, and cycles also on the memories' speed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from npusim.arch.spec import GENERATIONS
from npusim.findings import Kind, unchecked, verdict
from npusim.logs import LoggedInference
from npusim.result.records import Result
from npusim.studies.crosscheck.records import Cause, Diagnosis, Figure, JudgedInference
from npusim.studies.crosscheck.twin import Twin

_FVP_STEP_CYCLES = 1000
_BEAT_PERCENT = 1.0  # for the same binary the model's beats are the FVP's, so this is generous
_WIDEST_DEFAULT_PERCENT = 25  # a poor calibration must not make every count pass
_SPARE_BEATS = 16  # a burst or two of commands that were fetched ahead
READS, WRITES = "_RD_DATA_BEAT_RECEIVED", "_WR_DATA_BEAT_WRITTEN"
_SHOWN_AS_CYCLES = ("NPU_ACTIVE", "NPU_IDLE")
_ACTIVE, _TOTAL, _CPU, _TICKS = "NPU active cycles", "NPU total cycles", "CPU cycles", "CPU ticks"
_TIME = "time in us"
# These three are guesses, chosen to lie far outside every error that has been measured.
_CPU_FACTOR = 2
_ROUGH_FACTOR = 10  # where no measurement stands behind the host's time
_RUNNER_CYCLES = 100_000  # for an application's own work inside what it times
_SLOW_HOST = (
    "check the platform and its clocks, that the caches are on, that the model is the compiled "
    "one, that the firmware is an optimised build with CMSIS-NN, and that nothing prints meanwhile"
)
_FAST_HOST = (
    "check the platform and its clocks. If the CPU's counter stops while it sleeps, print the "
    "NPU's cycles, or give --tolerance-percent 100"
)


@dataclass(frozen=True)
class Tolerance:
    """What the user gave. None stands for the default."""

    percent: float | None = None
    cycles: int | None = None
    beat_percent: float | None = None

    @property
    def is_for_time(self) -> bool:
        return (self.percent, self.cycles) != (None, None)

    @property
    def spare_cycles(self) -> int:
        return _FVP_STEP_CYCLES if self.cycles is None else self.cycles

    @property
    def for_beats(self) -> float:
        return _BEAT_PERCENT if self.beat_percent is None else self.beat_percent


def has_counts(logged: LoggedInference) -> bool:
    cycles = logged.npu_active_cycles, logged.npu_total_cycles
    return cycles != (None, None) or any(name.endswith((READS, WRITES)) for name in logged.pmu)


def reads_second_port(logged: LoggedInference) -> bool:
    return any(logged.pmu.get(each.port_names[1] + READS) for each in GENERATIONS)


def shown_figures(logged: LoggedInference, result: Result | None) -> list[Figure]:
    """Every figure of the log, beside the simulation's. None is judged yet."""
    npu = result.npu if result and result.platform.spec else None
    pmu = npu.pmu if npu else {}
    ticks = logged.cpu_cycles_are_ticks
    logged_cycles = logged.cpu_cycles
    if logged_cycles is None and logged.operators and logged.dialect != "executorch":
        logged_cycles = sum(operator.cpu_cycles for operator in logged.operators)
    cpu_cycles = latency_us = arena_bytes = None
    if result and result.latency_ms is not None:
        cpu_cycles = round(result.latency_ms * result.platform.host_mhz * 1e3)
        latency_us = round(result.latency_ms * 1e3)
        arena_bytes = sum(use.used_bytes for use in result.memory if use.area == "arena")
    rows = (
        (_ACTIVE, logged.npu_active_cycles, pmu.get("NPU_ACTIVE")),
        ("NPU idle cycles", logged.npu_idle_cycles, pmu.get("NPU_IDLE")),
        (_TOTAL, logged.npu_total_cycles, pmu.get("CYCLE")),
        *((n, count, pmu.get(n)) for n, count in logged.pmu.items() if n not in _SHOWN_AS_CYCLES),
        *(
            (f"counter {n}", count, None)
            for n, count in logged.pmu_counters.items()
            if not logged.pmu
        ),
        (_TICKS if ticks else _CPU, logged_cycles, None if ticks else cpu_cycles),
        (_TIME, None if logged.latency_ms is None else round(logged.latency_ms * 1e3), latency_us),
        ("arena bytes", logged.arena_bytes, arena_bytes),
    )
    return [Figure(name, board, ours) for name, board, ours in rows if board is not None]


def judge_counts(found: JudgedInference, twin: Twin, result: Result, tolerance: Tolerance) -> None:
    logged, percent = found.logged, tolerance.percent
    if percent is None:
        percent = min(result.confidence.worst_error_percent or 0, _WIDEST_DEFAULT_PERCENT)
    figures = {figure.name: figure for figure in shown_figures(logged, result)}
    known = {name: figure for name, figure in figures.items() if figure.simulated is not None}
    # The total includes the driver and the host's operators, so it counts only as a last resort.
    if cycles := known.pop(_ACTIVE, None) or known.pop(_TOTAL, None):
        cycles = _judged(cycles, percent, tolerance.spare_cycles)
    beats = [
        _judged(figure, tolerance.for_beats, _SPARE_BEATS)
        for name, figure in known.items()
        if name.endswith((READS, WRITES))
    ]
    if cycles:
        detail = f"{_versus(cycles)}; {_limit(percent, tolerance.spare_cycles)}"
        if not cycles.passed and not beats:
            detail += ". The log has no beat counts, to tell another binary from slower memory"
        found.judge(Kind.CYCLES, None if cycles.passed else detail, detail)
    # A counter that was never started prints 0.
    whole = next((known[n] for n in (_CPU, _TOTAL) if n in known and known[n].board), None)
    if _TIME in known and (not whole or whole.name == _TOTAL):
        whole = known[_TIME]
    if whole and cycles:
        whole = _judge_rest(found, whole, result) if cycles.passed else None
    elif whole:
        whole = _judge_cpu_alone(found, twin, whole, result, tolerance)
    elif not cycles:
        why = (
            "has only ticks of an unknown clock"
            if _TICKS in figures
            else "has no cycle count or time"
        )
        found.leave_unchecked(Kind.CYCLES, f"the time was not compared, as the log {why}")
    if logged.overflowed:
        detail = f"counts that overflowed were not compared: {', '.join(logged.overflowed)}"
        fix = "run fewer inferences for each report"
        found.findings.append(unchecked(Kind.CYCLES, detail, fix, item="overflowed counts"))
    if found.failure(Kind.CYCLES):
        for caveat in result.confidence.caveats:
            found.remark(Kind.TIMING, caveat)
    if beats:
        limit = f"the tolerance is {tolerance.for_beats:g}% plus {_SPARE_BEATS} beats"
        off = "".join(f"{each.name} {_versus(each)}; " for each in beats if not each.passed)
        found.judge(Kind.BEATS, off and off + limit, f"all {len(beats)} counters agree; {limit}")
        if logged.pmu_events_assumed:
            assumed = "the log does not name its counters; the runner's usual are assumed"
            found.remark(Kind.BEATS, assumed)
    judged = {figure.name: figure for figure in (cycles, whole, *beats) if figure}
    found.figures += (figures | judged).values()
    # An NPU that has nothing to do counts zeros on any board, whatever the CPU computes.
    is_busy = any(figure.simulated for figure in (cycles, *beats) if figure)
    found.has_evidence |= is_busy or bool(whole and (tolerance.is_for_time or whole.name == _TIME))
    found.diagnoses += _diagnose(logged, twin, cycles, beats, tolerance)


def _judge_cpu_alone(
    found: JudgedInference, twin: Twin, figure: Figure, result: Result, tolerance: Tolerance
) -> Figure:
    """Judge a log whose only measure of time is the CPU's cycles, or its clock."""
    is_time = figure.name == _TIME
    cycles = _RUNNER_CYCLES if is_time and not tolerance.is_for_time else tolerance.spare_cycles
    spare, unit = _spare(figure, found.logged, result, cycles)
    if tolerance.percent is None:
        is_rough = result.confidence.worst_error_percent is None or (is_time and not twin.has_clock)
        factor = _ROUGH_FACTOR if is_rough else _CPU_FACTOR
        figure, limit = _within_factor(figure, factor, spare), _factor_limit(factor, spare, unit)
    else:
        figure = _judged(figure, tolerance.percent, spare)
        limit = _limit(tolerance.percent, spare, unit)
    if found.logged.dialect == "litert":
        found.remark(Kind.CYCLES, "no line of the log shows that the Ethos-U delegate was loaded")
    detail = f"{figure.name}: {_versus(figure)}; {limit}"
    fix = _SLOW_HOST if int(figure.board) > int(figure.simulated or 0) else _FAST_HOST
    found.findings.append(
        verdict(Kind.CYCLES, bool(figure.passed), detail, fix * (not figure.passed))
    )
    return figure


def _judge_rest(found: JudgedInference, figure: Figure, result: Result) -> Figure | None:
    """The NPU's cycles are right, which leaves the host's part. Only a gross excess is judged."""
    spare, unit = _spare(figure, found.logged, result, _RUNNER_CYCLES)
    figure = _within_factor(figure, _ROUGH_FACTOR, spare)
    if figure.passed or int(figure.board) < int(figure.simulated or 0):
        return None
    detail = f"{figure.name}: {_versus(figure)}; {_factor_limit(_ROUGH_FACTOR, spare, unit)}"
    found.findings.append(verdict(Kind.CYCLES, False, detail, _SLOW_HOST, item="host cycles"))
    return figure


def _spare(figure: Figure, logged: LoggedInference, result: Result, cycles: int) -> tuple[int, str]:
    """So many CPU cycles in the figure's unit. A time may also be out by its last printed digit."""
    if figure.name != _TIME:
        return cycles, "cycles"
    return ceil(cycles / result.platform.host_mhz + logged.latency_step_ms * 1e3), "us"


def _limit(percent: float, spare: int, unit: str = "cycles") -> str:
    return f"the tolerance is {percent:g}% plus {spare:,} {unit}"


def _factor_limit(factor: int, spare: int, unit: str) -> str:
    return f"the tolerance is a factor of {factor} plus {spare:,} {unit}"


def _within_factor(figure: Figure, factor: int, spare: int) -> Figure:
    is_slower = int(figure.board) > int(figure.simulated or 0)
    return _judged(figure, 100 * (factor - 1 if is_slower else 1 - 1 / factor), spare)


def _judged(figure: Figure, percent: float, spare: int) -> Figure:
    board, ours = int(figure.board), int(figure.simulated or 0)
    allowed = round(ours * percent / 100) + spare
    return Figure(figure.name, board, ours, abs(board - ours) <= allowed, allowed)


def _versus(figure: Figure) -> str:
    board, ours = int(figure.board), int(figure.simulated or 0)
    gap = f" ({100 * (board - ours) / ours:+.1f}%)" if ours else ""
    return f"{board:,} on the board, {ours:,} simulated{gap}"


def _diagnose(
    logged: LoggedInference,
    twin: Twin,
    cycles: Figure | None,
    beats: Sequence[Figure],
    tolerance: Tolerance,
) -> Iterator[Diagnosis]:
    is_gap = bool(cycles and not cycles.passed)
    lengths = {len(program.stream) // 4 for program in twin.workload.programs if program}
    advice = (
        "The model was compiled here, so give the very file that was flashed as the target."
        if twin.workload.is_compiled_here
        else "Check that the board was flashed with this file."
    )
    if not all(figure.passed for figure in beats):
        if _only_moved(beats, tolerance):
            yield Diagnosis(
                Cause.MEMORY_PLACEMENT,
                "The NPU moved as much data as simulated, but through its other port, so the "
                "weights or the arena are in another memory. Check the linker script, or set "
                "platform.weights_in or platform.arena_in.",
            )
        elif any(figure.board for figure in beats):
            yield Diagnosis(
                Cause.DIFFERENT_BINARY,
                "The NPU moved a different amount of data, which no memory's speed can change: "
                f"the board runs another model, or one from other Vela options. {advice}",
            )
    elif is_gap and (others := set(logged.stream_words) - lengths):
        detail = f"The board ran a command stream of {min(others):,} words, and this model has none"
        yield Diagnosis(Cause.DIFFERENT_BINARY, f"{detail} of that length. {advice}")
    elif cycles and is_gap and beats and cycles.board:
        is_slower = int(cycles.board) > int(cycles.simulated or 0)
        yield Diagnosis(
            Cause.SLOWER_MEMORY if is_slower else Cause.FASTER_MEMORY,
            "The NPU moved the same data, so the binary is the same, but took "
            f"{'longer' if is_slower else 'less time'}: for its clock, the board's memory is "
            f"{'slower, or busier,' if is_slower else 'faster'} than that of "
            f"{twin.simulator.platform.name}. Give the board's --platform, or fit one with "
            "npusim calibrate. A gap just past the tolerance can also be the estimate's own error.",
        )


def _only_moved(beats: Sequence[Figure], tolerance: Tolerance) -> bool:
    """Few runners count writes on the second port, so those may just vanish from the count."""
    for kind in (READS, WRITES):
        ports = [figure for figure in beats if figure.name.endswith(kind)]
        board, ours = sum(int(f.board) for f in ports), sum(int(f.simulated or 0) for f in ports)
        is_blind = kind == WRITES and len(ports) < 2
        total = _judged(Figure(kind, board, ours), tolerance.for_beats, _SPARE_BEATS)
        if not total.passed and not is_blind:
            return False
    return not all(figure.passed for figure in beats if figure.name.endswith(READS))
