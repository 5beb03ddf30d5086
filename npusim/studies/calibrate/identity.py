"""Whether a logged inference can be of a model, on the NPU that it is timed on."""

from collections import Counter
from math import isclose

from npusim.logs import LoggedInference
from npusim.studies.calibrate.timed import TimedModel
from npusim.studies.crosscheck import tensors
from npusim.studies.crosscheck.counters import READS
from npusim.studies.crosscheck.npus import fitting, possible_npus

# No memory's speed changes the beats. Vela's releases move them by a few percent.
_BEAT_SHARE, _SPARE_BEATS = 0.1, 64
_MOST_PROFILED = 200  # operators, after which Arm's profiler drops them
_MOST_NAMED = 3  # NPUs in a message


def misfit(logged: LoggedInference, run: TimedModel) -> str | None:
    """Say why the inference cannot be of this model, or return None if it can."""
    if run.platform.spec not in (npus := possible_npus(logged)):
        names = " or ".join(npu.name for npu in npus)
        name = names if 0 < len(npus) <= _MOST_NAMED else logged.npu.product or "another NPU"
        advice = "give the file that was flashed, or its source with --npu"
        return f"the log is from {name}, and the model is timed on {run.platform.npu}; {advice}"
    if run.platform.spec not in fitting(logged.compiled_for):
        return f"the board's model is not compiled for {run.platform.npu}"
    if logged.dialect == "litert" and run.workload.is_compiled_here:
        return "no line shows that the Ethos-U delegate was loaded; give the compiled model"
    problem = tensors.misfit(logged, run.simulator.outputs) or _other_operators(logged, run)
    problem = problem or _other_stream(logged, run) or _other_traffic(logged, run)
    return problem and f"{problem}; give the very file that was flashed"


def is_tied(logged: LoggedInference, run: TimedModel) -> bool:
    """Whether the log has anything by which another model's would have been refused."""
    has_sizes = any(not each.has_only_scores for each in (*logged.outputs, *logged.model_outputs))
    has_stream = bool(logged.stream_words) and not run.workload.is_compiled_here
    return has_sizes or has_stream or len(_reads(logged, run)) > 1


def uses_other_port(logged: LoggedInference, run: TimedModel) -> bool:
    return not all(_agree(*pair) for pair in _reads(logged, run))


def lists_every_operator(logged: LoggedInference, run: TimedModel) -> bool:
    """ExecuTorch lists only its delegates, and a loop's operators are counted twice."""
    graphs = run.workload.model.subgraphs
    is_flat = len(graphs) == 1 and len(graphs[0].operators) < _MOST_PROFILED
    is_tflite = run.workload.file.kind == "tflite" and not logged.runtime
    return bool(logged.operators) and is_flat and is_tflite


def _other_operators(logged: LoggedInference, run: TimedModel) -> str | None:
    if not lists_every_operator(logged, run):
        return None
    seen = Counter(each.name for each in logged.operators)
    own = Counter(each.name for each in run.workload.model.subgraphs[0].operators)
    if seen == own:
        return None
    name = next(iter((own - seen) + (seen - own)))
    return f"the log has {seen[name]} of {name:.40}, and the model {own[name]}"


def _other_stream(logged: LoggedInference, run: TimedModel) -> str | None:
    lengths = {len(program.stream) // 4 for program in run.workload.programs if program}
    others = set(logged.stream_words) - lengths
    if not others or run.workload.is_compiled_here:
        return None
    return f"the board ran a command stream of {min(others):,} words, and the model has none such"


def _other_traffic(logged: LoggedInference, run: TimedModel) -> str | None:
    reads = _reads(logged, run)
    board, ours = sum(board for board, _ in reads), sum(ours for _, ours in reads)
    if len(reads) < 2 or not board or _agree(board, ours):
        return None
    return f"the board's NPU read {board:,} beats, and this model's reads {ours:,}"


def _reads(logged: LoggedInference, run: TimedModel) -> list[tuple[int, int]]:
    """The board's beats and the simulation's, for each port that the log names."""
    counts, pmu = {} if logged.pmu_events_assumed else logged.pmu, run.at_start.npu.pmu
    return [(counts[name], pmu[name]) for name in counts if name.endswith(READS) and name in pmu]


def _agree(board: int, ours: int) -> bool:
    return isclose(board, ours, rel_tol=_BEAT_SHARE, abs_tol=_SPARE_BEATS)
