"""Judge a log's inferences one at a time, so that a log of any length takes the same memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npusim.errors import FirmwareFailure, KernelFailed
from npusim.findings import Finding, Kind, note, of_job, unchecked
from npusim.logs import Gap, LoggedInference
from npusim.studies.crosscheck import tensors
from npusim.studies.crosscheck.blind_spots import blind_spots
from npusim.studies.crosscheck.counters import (
    Tolerance,
    has_counts,
    judge_counts,
    reads_second_port,
    shown_figures,
)
from npusim.studies.crosscheck.errors import named_cause, unnamed_cause
from npusim.studies.crosscheck.npus import judge_npu
from npusim.studies.crosscheck.outputs import OutputJudge
from npusim.studies.crosscheck.records import Cause, Diagnosis, JudgedInference
from npusim.studies.crosscheck.scores import without_strays
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Turn, Values

_ONLY_READ = "the log was only read, so its outputs and its time were not compared"
# These only predict that firmware refuses a model, which a board's own log can refute.
_REFUSALS = (Kind.OPERATORS, Kind.FLASH, Kind.ARENA, Kind.FAST_SCRATCH, Kind.SIZES)
_GAPS = {
    Gap.CUT: "the log is cut short: a report begins and does not end",
    Gap.STALLED: (
        "an inference begins, and the log ends before its result: it is cut short, or the board "
        "hangs, as it does if the NPU's interrupt never calls ethosu_irq_handler"
    ),
    Gap.UNFINISHED: (
        "an inference begins, and the log goes on without its end: the board was reset, lines "
        "were lost, or its result is in a format that npusim does not know"
    ),
}
_RECAPTURE = "That says nothing against the board; capture the log again."


class Crosscheck:
    """Judges each inference against the twin of its job. Without twins, the log is only read."""

    def __init__(self, twins: Sequence[Twin], tolerance: Tolerance) -> None:
        self._twins, self._tolerance = list(twins), tolerance  # the one that is due comes first
        self._count = 0
        self._has_named_cause = False  # of the failures that the log is in the middle of
        self._outputs = OutputJudge(twins)
        self._ran: set[Twin] = set()  # those that the board is seen to run to their end

    def closing_findings(self) -> Iterator[Finding]:
        """Judge the models and the whole log. That takes time, so it waits for the log's end."""
        doubted = {each for twin in self._twins if twin not in self._ran for each in twin.findings}
        known = (each for twin in self._outputs.passed for each in twin.findings)
        for finding in dict.fromkeys(known):
            if finding.kind in _REFUSALS and not finding.passed and finding not in doubted:
                detail = (
                    f"the board ran the model, although npusim expects it not to: {finding.detail}"
                )
                finding = replace(note(finding.kind, detail), job=finding.job)
            yield finding
        for twin, passed in self._outputs.passed.items():
            if passed and (hidden := blind_spots(twin, list(passed.values()))):
                yield from of_job(twin.workload.name * (len(self._twins) > 1), [hidden])
        if not self._twins and self._count:
            yield unchecked(Kind.SIMULATION, _ONLY_READ, "give a model or scenario after the log")

    def judge(self, logged: LoggedInference) -> JudgedInference:
        self._count += 1
        found = JudgedInference(self._count, logged)
        for each in self._twins if logged.follows_boot else ():
            each.forget()
        twin = self._twin_of(logged)
        misfit = cut = None
        if twin:
            found.logged = logged = without_strays(logged, twin.simulator.outputs)
            misfit = tensors.misfit(logged, twin.simulator.outputs)
        if twin and not misfit:
            found.logged = logged = twin.reading_of(logged)
            cut = tensors.missing(logged, twin.simulator.outputs)
        turn = self._turn(found, twin, can_compare=not misfit) if twin else None
        damage = list(logged.damage)
        # An excerpt can be read, but it cannot show that a board is right.
        for lost in tensors.lost_elements(logged):
            if twin:
                damage.append(lost)
            else:
                found.remark(Kind.CAPTURE, lost)
        if turn and not misfit and not damage:
            damage += tensors.lost_rows(logged.outputs, turn.outputs)
        is_whole = twin and tensors.is_whole(logged, twin.simulator.outputs)
        if logged.gap and not (logged.ends_in_outputs and is_whole):
            cut = _GAPS[logged.gap]
        _judge_log(found, cut, damage)
        self._diagnose_errors(found, twin)
        if twin and turn and not damage and not cut and not logged.faults:
            self._compare(found, twin, turn, misfit)
            if found.has_evidence and not logged.failed:
                self._ran.add(twin)
            return found
        if twin:
            self._outputs.before.pop(twin, None)
        found.figures += [*tensors.figures(logged, None), *shown_figures(logged, None)]
        printed = any(map(tensors.is_printed, logged.outputs))
        is_timed = logged.latency_ms is not None
        found.has_evidence = not twin and (printed or has_counts(logged) or is_timed)
        return found

    def _diagnose_errors(self, found: JudgedInference, twin: Twin | None) -> None:
        """A driver that failed to start, say, makes later inferences fail with no more said."""
        logged = found.logged
        if not logged.faults:
            self._has_named_cause = False
        elif cause := named_cause(logged, twin):
            found.diagnoses.append(cause)
            self._has_named_cause = True
        elif self._has_named_cause:
            pass
        elif cause := unnamed_cause(logged, twin):
            found.diagnoses.append(cause)
        else:
            found.remark(
                Kind.FIRMWARE, "the log names no cause; npusim check looks for the usual ones"
            )

    def _twin_of(self, logged: LoggedInference) -> Twin | None:
        """Choose among a scenario's jobs by name, by shapes, by outputs, and else in turn."""
        if len(twins := self._twins) < 2:
            return twins[0] if twins else None

        def likeness(twin: Twin) -> tuple[bool, bool, bool]:
            fits = not tensors.misfit(logged, twin.simulator.outputs)
            agrees = (
                fits
                and not (twin.keeps_state or twin.failure)
                and tensors.all_agree(
                    twin.reading_of(logged).outputs,
                    twin.first_outputs(twin.feed.choices(logged, twin.turns)[0]),
                )
            )
            return logged.job == twin.workload.name, fits, agrees

        twin = max(twins, key=likeness)
        twins.remove(twin)
        twins.append(twin)
        return twin

    def _turn(self, found: JudgedInference, twin: Twin, *, can_compare: bool) -> Turn | None:
        logged, failure = found.logged, twin.failure
        inputs, *others = twin.feed.choices(logged, twin.turns)
        try:
            if not failure:
                if others and can_compare and logged.outputs:
                    inputs = self._likeliest([inputs, *others], twin, logged)
                found.input_note = inputs.note if logged.outputs or logged.failed else None
                return twin.take_turn(inputs, twin.runs_in(logged))
        except KernelFailed:
            if logged.outputs or not logged.faults:
                raise
            return None  # the board's errors are diagnosed without any outputs
        except FirmwareFailure as error:
            failure = str(error)
        found.judge(Kind.SIMULATION, f"the simulated firmware fails: {failure}", "")
        return None

    def _likeliest(self, choices: Sequence[Values], twin: Twin, logged: LoggedInference) -> Values:
        before = self._outputs.before.get(twin)
        if before and before.turn.inputs in choices:
            return before.turn.inputs
        runs = twin.runs_in(logged)
        agreeing = (
            each
            for each in choices
            if tensors.all_agree(logged.outputs, twin.outputs_after(each, runs))
        )
        return next(agreeing, choices[0])

    def _compare(self, found: JudgedInference, twin: Twin, turn: Turn, misfit: str | None) -> None:
        logged = found.logged
        if misfit:
            found.judge(Kind.OUTPUTS, misfit, "")
            advice = "Give the model that was flashed as the target."
            found.diagnoses.append(
                Diagnosis(Cause.WRONG_MODEL, f"Another model: {misfit}. {advice}")
            )
            found.figures += [*tensors.figures(logged, None), *shown_figures(logged, None)]
            return
        self._outputs.judge(found, twin, turn)
        if judge_npu(found, twin):
            judge_counts(found, twin, _timed(found, twin).timing(turn.inputs), self._tolerance)
        else:
            found.figures += shown_figures(logged, None)


def _judge_log(found: JudgedInference, cut: str | None, damage: list[str]) -> None:
    logged = found.logged
    found.judge(Kind.COMPLETE, cut, "every report that begins also ends")
    found.judge(Kind.CAPTURE, damage[0] if damage else None, "the log does not contradict itself")
    if damage and logged.complete:
        detail = f"The capture is damaged: {damage[0]}. {_RECAPTURE}"
        found.diagnoses.append(Diagnosis(Cause.DAMAGED_CAPTURE, detail))
    complaints = [fault.text for fault in logged.faults]
    complaints += (verdict.text for verdict in logged.verdicts if not verdict.passed)
    said = f'the board says "{complaints[0].strip()}"' if complaints else None
    found.judge(Kind.FIRMWARE, said, "the board reports no failure")


def _timed(found: JudgedInference, twin: Twin) -> Twin:
    if reads_second_port(found.logged) and twin.on_second_port:
        detail = (
            "the board reads through the NPU's second port, so the model in SRAM was simulated "
            "there too; set platform.sram_only_port to judge the port"
        )
        found.remark(Kind.BEATS, detail)
        return twin.on_second_port
    return twin
