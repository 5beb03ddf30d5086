"""Sum a log's comparisons up in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from npusim.counts import and_more, counted
from npusim.findings import Finding, Judged, Kind, Severity, findings_json, note, verdict
from npusim.logs import Capture, Ending
from npusim.studies.crosscheck.records import Diagnosis, JudgedInference
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.document import Rows, document_of

_MOST_LISTED = 10  # inferences: the first so many, and as many more that fail
_MOST_DIAGNOSES = 20
_MOST_NOTES = 20
_FORMATS = (
    "the log of Arm's core software or evaluation kit, ExecuTorch, Zephyr, TFLite Micro's "
    "profiler, Edge Impulse, Alif's kit, or NXP's i.MX 93 runner or delegate"
)
_SUBJECTS = {Kind.OUTPUTS: "outputs were", Kind.CYCLES: "time was"}


class Tally(NamedTuple):
    first: JudgedInference
    times: int


@dataclass
class Summary(Judged):
    """What `crosscheck` returns. Its `findings` are empty until `finish`."""

    inferences: Rows
    twins: Sequence[Twin] = ()
    count: int = 0
    failed: int = 0
    listed: list[JudgedInference] = field(default_factory=list)
    diagnoses: dict[Diagnosis, Tally] = field(default_factory=dict)
    ruled_out: dict[str, None] = field(default_factory=dict)
    capture: Capture = field(default_factory=Capture)
    ending: Ending | None = None  # of a serial port's log
    findings: Sequence[Finding] = ()
    _with_evidence: int = 0
    _checks: dict[str, tuple[Finding, JudgedInference]] = field(default_factory=dict)
    _failures: Counter[str] = field(default_factory=Counter)
    _others: Counter[Finding] = field(default_factory=Counter)  # those that are no checks

    def add(self, found: JudgedInference) -> None:
        if self.inferences.are_wanted:
            self.inferences.add(found.to_json())
        self.count += 1
        self.failed += not found.passed
        self._with_evidence += found.has_evidence
        if self.count <= _MOST_LISTED or (not found.passed and self.failed <= _MOST_LISTED):
            self.listed.append(found)
        for check in found.checks:
            if not self._failures[check.name] and (
                not check.passed or check.name not in self._checks
            ):
                self._checks[check.name] = check, found
            self._failures[check.name] += not check.passed
        for diagnosis in dict.fromkeys(found.diagnoses):
            if diagnosis in self.diagnoses or len(self.diagnoses) < _MOST_DIAGNOSES:
                first, times = self.diagnoses.get(diagnosis, (found, 0))
                self.diagnoses[diagnosis] = Tally(first, times + 1)
            else:
                limit = f"only the first {_MOST_DIAGNOSES} diagnoses are listed"
                self._others[note(Kind.LOG, limit)] += 1
        self.ruled_out |= dict.fromkeys(found.ruled_out)
        has_room = len(self._others) < _MOST_NOTES
        self._others.update(
            each
            for each in found.findings
            if each.severity is Severity.UNCHECKED or (has_room and not each.is_check)
        )

    def note_ending(self, ending: Ending) -> None:
        self.ending = ending

    def finish(self, asked_for: int | None, closing: Iterable[Finding]) -> None:
        log = self._log_check(self._awaited(asked_for))
        self.findings = [
            log,
            *self._summed_checks(),
            *self._summed_others(),
            *self._unknown_errors(),
            *closing,
        ]

    def outline(self) -> dict[str, Any]:
        diagnoses = [
            {**vars(diagnosis), "first_inference": found.number, "count": count}
            for diagnosis, (found, count) in self.diagnoses.items()
        ]
        rest = {"diagnosis": diagnoses, "ruled_out": list(self.ruled_out), "inferences": []}
        return document_of({**findings_json(self.findings), **rest}, self.findings)

    def to_json(self) -> dict[str, Any]:
        return self.inferences.fill(self.outline())

    def has_judged(self, kind: Kind) -> bool:
        return any(check.kind is kind for check, _ in self._checks.values())

    def _awaited(self, asked_for: int | None) -> str:
        """A log that is cut between two inferences shows only against what was awaited."""
        if asked_for is not None:
            return f"{asked_for:,} were asked for" * (self.count < asked_for)
        for twin in (each for each in self.twins if not each.failure):
            if len(self.twins) > 1 and not twin.turns:
                return f"none is of {twin.workload.name}"
            for what, sets in (
                ("inputs", twin.feed.given),
                ("expected outputs", twin.feed.expected),
            ):
                if len(sets) > max(1, twin.turns):
                    return f"{twin.workload.name} has {what} for {len(sets)}"
        return ""

    def _summed_checks(self) -> Iterator[Finding]:
        """Each passes if it does for every inference, and otherwise tells of its first failure."""
        for name, (check, found) in self._checks.items():
            where = f"inference {found.number:,} (line {found.logged.line:,})"
            if self.count == 1:
                yield check
            elif check.passed:
                is_particular = check.kind is Kind.CYCLES
                yield replace(check, detail=f"{where}: " * is_particular + check.detail)
            else:
                others = and_more(self._failures[name] - 1)
                yield replace(check, detail=f"{where}{others}: {check.detail}")

    def _summed_others(self) -> Iterator[Finding]:
        for finding, times in self._others.items():
            is_partial = finding.severity is Severity.UNCHECKED and times < self.count
            share = f"in {times:,} of {self.count:,} inferences, " * is_partial
            yield replace(finding, detail=share + finding.detail)

    def _log_check(self, awaited: str) -> Finding:
        read = counted(self.count, "inference")
        ended = f"; listening ended because {self.ending}" * bool(self.ending)
        if self.ending is Ending.LOST:
            fix = "check the cable, close any terminal on this port, and listen again"
            return verdict(Kind.LOG, False, f"cut short: it has {read}{ended}", fix)
        if not self.count:
            why, fix = _why_no_inference(self.capture)
            return verdict(Kind.LOG, False, f"nothing to compare: {why}{ended}", fix)
        if awaited:
            return verdict(Kind.LOG, False, f"cut short: it has {read}, but {awaited}{ended}")
        if not (self._with_evidence or self.failed):
            detail = (
                f"{read}{self._progress()}, but nothing to compare: no outputs and no NPU counts"
            )
            return verdict(Kind.LOG, False, detail + ended, "make the firmware print its outputs")
        if not self.failed:
            bare = self.count - self._with_evidence
            read += f", {bare:,} with nothing to compare" * bool(bare)
            skipped = (what for kind, what in _SUBJECTS.items() if not self.has_judged(kind))
            read += "".join(f"; the {what} not compared" for what in skipped)
        return verdict(Kind.LOG, True, read + ended)

    def _progress(self) -> str:
        """What the driver's own lines show of the first inference."""
        logged = self.listed[0].logged
        said = ", which finished" * bool(logged.streams_finished)
        if logged.npu.macs and logged.npu.macs == logged.compiled_for.macs:
            said += ", on an NPU that matches the model"
        return said

    def _unknown_errors(self) -> Iterator[Finding]:
        if self.count and self.capture.unknown_error and not self.diagnoses:
            said = self.capture.unknown_error
            yield note(Kind.FIRMWARE, f'the log has an error that npusim does not know: "{said}"')


def _why_no_inference(capture: Capture) -> tuple[str, str]:
    """The reason, and the fix."""
    if not capture.size_bytes:
        return "the log is empty", "check the port and the cable, and reset the board"
    if capture.is_garbled:
        return "the text is garbled", "check the baud rate, and that this is a log"
    if capture.unknown_error:
        return f'no inference is in it, and the board says "{capture.unknown_error}"', ""
    if capture.lines_understood:
        fix = "capture it for longer, and raise the firmware's log level if it prints no result"
        return "the firmware starts, but no inference is in the log", fix
    return "the text is clean, but its format is not known", f"print one of these: {_FORMATS}"
