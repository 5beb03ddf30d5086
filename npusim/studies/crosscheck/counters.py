"""Judge the NPU's cycles and beats, and tell a different binary from a different memory.

Beats depend on the command stream alone, and cycles also on the memories' speed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firmware_model.findings import Kind
from npusim.result.records import Result
from npusim.studies.crosscheck.records import Cause, Comparison, Diagnosed, Figure
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.logs import LoggedInference

FVP_STEP_CYCLES = 1000
BEAT_PERCENT = 1.0  # for the same binary the model's beats are the FVP's, so this is generous
_WIDEST_DEFAULT_PERCENT = 25  # a poor calibration must not make every count pass
_SPARE_BEATS = 16  # a burst or two of commands that were fetched ahead
_READS, _WRITES = "_RD_DATA_BEAT_RECEIVED", "_WR_DATA_BEAT_WRITTEN"
_SHOWN_AS_CYCLES = ("NPU_ACTIVE", "NPU_IDLE")


@dataclass(frozen=True)
class Tolerance:
    percent: float | None = None  # without one, the worst error that the estimate expects
    cycles: int = FVP_STEP_CYCLES
    beat_percent: float = BEAT_PERCENT


def has_counts(logged: LoggedInference) -> bool:
    cycles = logged.npu_active_cycles, logged.npu_total_cycles
    return cycles != (None, None) or any(name.endswith((_READS, _WRITES)) for name in logged.pmu)


def shown_figures(logged: LoggedInference, result: Result | None) -> list[Figure]:
    """Every figure of the log, beside the simulation's. None is judged yet."""
    npu = result.npu if result and result.platform.spec else None
    pmu = npu.pmu if npu else {}
    ticks = logged.cpu_cycles_are_ticks
    cpu_cycles = arena_bytes = None
    if result and result.latency_ms is not None:
        cpu_cycles = round(result.latency_ms * result.platform.host_mhz * 1e3)
        arena_bytes = sum(use.used_bytes for use in result.memory if use.area == "arena")
    rows = (
        ("NPU active cycles", logged.npu_active_cycles, pmu.get("NPU_ACTIVE")),
        ("NPU idle cycles", logged.npu_idle_cycles, pmu.get("NPU_IDLE")),
        ("NPU total cycles", logged.npu_total_cycles, pmu.get("CYCLE")),
        *((n, count, pmu.get(n)) for n, count in logged.pmu.items() if n not in _SHOWN_AS_CYCLES),
        *(
            (f"counter {n}", count, None)
            for n, count in logged.pmu_counters.items()
            if not logged.pmu
        ),
        ("CPU ticks" if ticks else "CPU cycles", logged.cpu_cycles, None if ticks else cpu_cycles),
        ("arena bytes", logged.arena_bytes, arena_bytes),
    )
    return [Figure(name, board, ours) for name, board, ours in rows if board is not None]


def judge_counts(found: Comparison, twin: Twin, result: Result, tolerance: Tolerance) -> None:
    logged, percent = found.logged, tolerance.percent
    if percent is None:
        percent = min(result.confidence.worst_error_percent or 0, _WIDEST_DEFAULT_PERCENT)
    # The total includes the driver and the host's operators, so it counts only as a last resort.
    name = f"NPU {'total' if logged.npu_active_cycles is None else 'active'} cycles"
    cycles, beats = None, []
    for figure in shown_figures(logged, result):
        if figure.simulated is not None and figure.name == name:
            cycles = figure = _judged(figure, percent, tolerance.cycles)
        elif figure.simulated is not None and figure.name.endswith((_READS, _WRITES)):
            beats.append(figure := _judged(figure, tolerance.beat_percent, _SPARE_BEATS))
        found.figures.append(figure)
    if cycles:
        limit = f"the tolerance is {percent:g}% plus {tolerance.cycles:,} cycles"
        detail = f"{_versus(cycles)}; {limit}"
        if not cycles.passed and not beats:
            detail += ". The log has no beat counts, to tell another binary from slower memory"
        found.judge(Kind.CYCLES, None if cycles.passed else detail, detail)
        found.notes += result.confidence.caveats if not cycles.passed else ()
    if beats:
        limit = f"the tolerance is {tolerance.beat_percent:g}% plus {_SPARE_BEATS} beats"
        off = "".join(f"{each.name} {_versus(each)}; " for each in beats if not each.passed)
        found.judge(Kind.BEATS, off and off + limit, f"all {len(beats)} counters agree; {limit}")
        if logged.pmu_events_assumed:
            found.notes.append("the log does not name its counters; the runner's usual are assumed")
    found.has_evidence |= bool(cycles or beats)
    found.findings += _diagnose(logged, twin, cycles, beats, tolerance)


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
) -> Iterator[Diagnosed]:
    is_gap = bool(cycles and not cycles.passed)
    lengths = {len(program.stream) // 4 for program in twin.workload.programs if program}
    advice = (
        "The model was compiled here, so give the very file that was flashed as the target."
        if twin.workload.is_compiled_here
        else "Check that the board was flashed with this file."
    )
    if not all(figure.passed for figure in beats):
        if _only_moved(beats, tolerance):
            yield Diagnosed(
                Cause.MEMORY_PLACEMENT,
                "The NPU moved as much data as simulated, but through its other port, so the "
                "weights or the arena are in another memory. Check the linker script, or set "
                "platform.weights_in or platform.arena_in.",
            )
        elif any(figure.board for figure in beats):
            yield Diagnosed(
                Cause.DIFFERENT_BINARY,
                "The NPU moved a different amount of data, which no memory's speed can change: "
                f"the board runs another model, or one from other Vela options. {advice}",
            )
    elif is_gap and (others := set(logged.stream_words) - lengths):
        detail = f"The board ran a command stream of {min(others):,} words, and this model has none"
        yield Diagnosed(Cause.DIFFERENT_BINARY, f"{detail} of that length. {advice}")
    elif cycles and is_gap and beats and cycles.board:
        is_slower = int(cycles.board) > int(cycles.simulated or 0)
        yield Diagnosed(
            Cause.SLOWER_MEMORY if is_slower else Cause.FASTER_MEMORY,
            "The NPU moved the same data, so the binary is the same, but took "
            f"{'longer' if is_slower else 'less time'}: for its clock, the board's memory is "
            f"{'slower, or busier,' if is_slower else 'faster'} than that of "
            f"{twin.simulator.platform.name}. Give the board's --platform, or fit one with "
            "npusim calibrate. A gap just past the tolerance can also be the estimate's own error.",
        )


def _only_moved(beats: Sequence[Figure], tolerance: Tolerance) -> bool:
    """Few runners count writes on the second port, so those may just vanish from the count."""
    for kind in (_READS, _WRITES):
        ports = [figure for figure in beats if figure.name.endswith(kind)]
        board, ours = sum(int(f.board) for f in ports), sum(int(f.simulated or 0) for f in ports)
        is_blind = kind == _WRITES and len(ports) < 2
        total = _judged(Figure(kind, board, ours), tolerance.beat_percent, _SPARE_BEATS)
        if not total.passed and not is_blind:
            return False
    return not all(figure.passed for figure in beats if figure.name.endswith(_READS))
