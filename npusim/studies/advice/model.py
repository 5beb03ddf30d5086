"""Changes to the model. Each is made in its graph, which is then compiled and timed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from firmware_model.runtime.model import Model
from npusim.models.workload import Workload
from npusim.result.records import Result
from npusim.simulator.findings.wording import quoted
from npusim.simulator.simulator import Simulator
from npusim.studies.advice.records import Suggestion
from npusim.studies.advice.trial import Trial

_NOTABLE_HOST_SHARE = 0.05
_MOST_COMPILES = 5
_IN_PIECES = ("TRANSPOSE", "BATCH_MATMUL")  # A U55 or U65 takes many steps over these.


def model_changes(
    simulator: Simulator, result: Result, trial: Trial, least_ms: float
) -> Iterator[Suggestion]:
    """Try the most promising changes, for as long as there are compiles left."""
    from firmware_model.tflm.writer import write_tflite
    from npusim.studies.advice.proposals import proposals

    found = [
        (proposal, job, source)
        for job, workload in enumerate(simulator.workloads)
        if (source := _source_of(workload))
        for proposal in proposals(
            source.subgraphs[0], result.inferences[job].layers, result.inferences[job].platform
        )
        if proposal.promise_ms > least_ms
    ]
    compiles_left = _MOST_COMPILES
    for proposal, job, source in sorted(found, key=lambda each: -each[0].promise_ms):
        whose = f"in {simulator.workloads[job].name}, " * (len(simulator.workloads) > 1)
        for edit in islice(proposal.edits, compiles_left):
            compiles_left -= 1
            names = [layer.name for layer in edit.layers]
            change = Suggestion(whose + edit.change, {}, note=edit.note, of="model", layers=names)
            model = write_tflite(Model((edit.graph, *source.subgraphs[1:])))
            change = trial(change, partial(simulator.with_model, job, model))
            if change.gain_percent is not None:
                yield replace(change, needs_training=edit.needs_training)
            if change.is_worthwhile:
                break


def _source_of(workload: Workload) -> Model | None:
    is_source = workload.file.kind == "tflite" and workload.went_through_vela
    return workload.file.model if is_source else None


def not_simulated(
    simulator: Simulator, result: Result, edited: list[Suggestion], has_board: bool
) -> Iterator[Suggestion]:
    """What is known of changes to a model whose graph was not changed, or not for that layer."""
    if not result.platform.spec:
        return
    layers = [layer for inference in result.inferences for layer in inference.layers]
    least_ms = _NOTABLE_HOST_SHARE * sum(layer.time_ms for layer in layers)
    moved = {name for change in edited for name in change.layers}
    suspects = [each for each in layers if each.unit == "cpu" or each.operator in _IN_PIECES]
    suspects = [each for each in suspects if each.name not in moved]
    slowest = max(suspects, key=lambda layer: layer.time_ms, default=None)
    if slowest and slowest.time_ms > least_ms:
        note = f"not simulated; saves at most {slowest.time_ms:.4g} ms"
        if slowest.number is not None and not has_board:
            note += "; --advise with --platform tries it"
        note += f". Vela's reason: {slowest.host_reason}" * bool(slowest.host_reason)
        which = f"{slowest.operator} {quoted(slowest.name)}"
        change = f"move {which} off the host" if slowest.unit == "cpu" else f"do without {which}"
        yield Suggestion(change, {}, note=note, of="model", layers=[slowest.name])
    if has_board and not any(map(_source_of, simulator.workloads)):
        note = "not simulated; give the uncompiled .tflite to have such changes tried"
        yield Suggestion("change the model's layers", {}, note=note, of="model")
