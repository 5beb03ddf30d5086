"""Judge the outputs of each inference, and diagnose those that differ."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar, cast

from npusim.findings import Kind, unchecked
from npusim.result.checks import tolerance_of
from npusim.studies.crosscheck import expected, scores, tensors
from npusim.studies.crosscheck.records import Cause, Diagnosis, Figure, JudgedInference, crc_text
from npusim.studies.crosscheck.replays import explain
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Seen, Turn, Values

T = TypeVar("T")

_MOST_DIAGNOSES = 12  # each runs the model a few dozen times
_MOST_INPUTS_WEIGHED = 12  # for what they cannot show
_RESIZED = (
    "the picture was resized here, and the board may resize it in a way of its own: give both a "
    "picture of the tensor's size, or make the board dump its input"
)


class OutputJudge:
    """A stale input or output shows only against the inference before, so that one is kept."""

    def __init__(self, twins: Sequence[Twin]) -> None:
        self.before: dict[Twin, Seen] = {}
        self.passed: dict[Twin, dict[Hashable, Seen]] = {twin: {} for twin in twins}
        self._diagnoses: dict[Hashable, object] = {}

    def judge(self, found: JudgedInference, twin: Twin, turn: Turn) -> None:
        found.figures += tensors.figures(found.logged, turn.outputs, twin.output_addresses)
        is_right = self._judge_outputs(found, twin, turn)
        _judge_inputs(found, turn)
        self._judge_expected(found, twin, turn, is_right)

    def _judge_outputs(self, found: JudgedInference, twin: Twin, turn: Turn) -> bool:
        """Whether the log shows the board's outputs to be the simulation's."""
        logged, before = found.logged, self.before.get(twin)
        seen = self.before[twin] = Seen(turn, logged)
        if not (size_bytes := tensors.evidence_bytes(logged.outputs, turn.outputs)):
            detail = "the outputs were not compared, as the log does not print their values"
            found.leave_unchecked(Kind.OUTPUTS, detail)
            return False
        found.has_evidence = True
        if tensors.all_agree(logged.outputs, turn.outputs):
            self.before[twin] = seen._replace(inputs=turn.inputs, outputs=turn.outputs)
            if scores.lacks_classes(logged.outputs[0]):
                detail = "the outputs' classes were not compared, though the printed scores agree"
                found.leave_unchecked(Kind.OUTPUTS, detail, scores.NAME_CLASSES)
                return False
            _pass_outputs(found, turn, size_bytes)
            passed = self.passed[twin]
            if not logged.inputs and len(passed) < _MOST_INPUTS_WEIGHED:
                passed.setdefault((turn.inputs.crc32, turn.outputs.crc32), seen)
            return True
        index, tensor = next(
            (n, each)
            for n, each in enumerate(logged.outputs)
            if not tensors.agrees(each, turn.outputs, n)
        )
        problem = f"output {index}: {tensors.difference(tensor, turn.outputs, index)}"
        key = (
            twin,
            turn.inputs.crc32,
            turn.outputs.crc32,
            tuple(map(tensors.signature, logged.outputs)),
        )
        if why := self._once(found, key, lambda: explain(twin, turn, logged, before)):
            diagnoses = why.diagnoses or list(_kernel_differences(twin))
            found.diagnoses += diagnoses
            found.ruled_out = why.ruled_out
            is_unwritten = any(each.cause is Cause.ZERO_INPUT for each in why.diagnoses)
            self.before[twin] = Seen(turn, logged, why.inputs, why.outputs, is_unwritten)
            problem += ". None of the usual faults gives the board's outputs" * (not diagnoses)
        if not twin.feed.given and not twin.feed.dumped(logged):
            found.leave_unchecked(Kind.INPUTS, "no input was given: give the board's with --input")
        elif found.ruled_out and turn.inputs.is_resized:
            found.remark(Kind.INPUTS, _RESIZED)
        found.judge(Kind.OUTPUTS, problem, "")
        return False

    def _judge_expected(
        self, found: JudgedInference, twin: Twin, turn: Turn, is_right: bool
    ) -> None:
        wanted: Values | expected.BadByte | None = None
        if bad := expected.bad_byte(found.logged):
            ours = bad.within(turn.outputs)
            name = f"output {bad.output} byte {bad.offset}"
            text = None if ours is None else f"{ours:02x}"
            found.figures.append(Figure(name, f"{bad.network:02x}", text, ours == bad.network))
            # Where the line is all that the log holds of the outputs, its one byte must do.
            is_right |= not found.logged.outputs and ours == bad.network
            wanted = bad
            if not is_right and not found.logged.outputs:
                found.remark(Kind.OUTPUTS, "one byte is too little to replay faults by: print more")
        if twin.feed.expected:
            given = twin.feed.expected[(twin.turns - 1) % len(twin.feed.expected)]
            allowed = [tolerance_of(twin.simulator.scenario, t) for t in twin.simulator.outputs]
            checks = list(expected.board_checks(found.logged, turn.outputs, given, allowed))
            found.findings += checks
            values = Values([each.array for each in given])
            if not all(check.passed for check in checks) and values.data != turn.outputs.data:
                wanted = values
        if wanted and is_right:
            key = (
                twin,
                turn.inputs.crc32,
                turn.outputs.crc32,
                wanted.crc32 if isinstance(wanted, Values) else wanted,
            )
            if origin := self._once(found, key, lambda: expected.origin(twin, turn, wanted)):
                found.diagnoses.append(origin)

    def _once(self, found: JudgedInference, key: Hashable, diagnose: Callable[[], T]) -> T | None:
        if key not in self._diagnoses:
            if len(self._diagnoses) == _MOST_DIAGNOSES:
                limit = f"only the first {_MOST_DIAGNOSES} different mismatches are diagnosed"
                found.remark(Kind.OUTPUTS, limit)
                return None
            self._diagnoses[key] = diagnose()
        return cast(T, self._diagnoses[key])


def _pass_outputs(found: JudgedInference, turn: Turn, size_bytes: int) -> None:
    first, whole = found.logged.outputs[0], sum(map(len, turn.outputs.data))
    part = f"the {size_bytes:,} printed bytes, of {whole:,}, are"
    if first.has_only_scores:
        part = f"the printed classes and scores, {len(first.scores)} of them, are"
    found.judge(Kind.OUTPUTS, None, f"{'all are' if size_bytes == whole else part} the same")
    if size_bytes < whole:
        detail = "what the log does not print of the outputs was not compared"
        found.findings.append(unchecked(Kind.OUTPUTS, detail, item="rest of the outputs"))


def _kernel_differences(twin: Twin) -> Iterator[Diagnosis]:
    for finding in twin.findings:
        if finding.kind is Kind.CMSIS_NN:
            likely = "No replay can confirm it, but this is the likely cause"
            yield Diagnosis(Cause.CMSIS_NN, f"{likely}: {finding.text}.")


def _judge_inputs(found: JudgedInference, turn: Turn) -> None:
    printed = found.logged.inputs[: len(turn.inputs.arrays)]
    for index, tensor in enumerate(printed):
        if not tensors.agrees(tensor, turn.inputs, index):
            crcs = f"CRC {crc_text(tensor.crc32)}, and ours {turn.inputs.crc32[index]:08x}"
            found.judge(Kind.INPUTS, f"the board's input {index} has {crcs}", "")
            if not found.diagnoses:
                detail = (
                    "The log shows that the board had another input; give that one with --input."
                )
                found.diagnoses.append(Diagnosis(Cause.DIFFERENT_INPUT, detail))
            return
    if printed:
        found.judge(Kind.INPUTS, None, "the board had the same")
