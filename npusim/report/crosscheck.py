"""The tables of `npusim crosscheck`."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from npusim.counts import and_more, counted
from npusim.findings import Finding, Kind, Severity, notes_of
from npusim.report.cells import plain
from npusim.report.console import answer_first, checks_table, print_fixes, show, table
from npusim.report.wording import names_of, shortened
from npusim.studies.crosscheck.records import Cause, Figure, JudgedInference, crc_text
from npusim.studies.crosscheck.summary import Summary

_MOST_FIGURES = 40
_CRCS_SHOWN = 3
_COMPARISONS = (Kind.OUTPUTS, Kind.CYCLES, Kind.INPUTS, Kind.SIMULATION)
_QUIET_CHECKS = (Kind.COMPLETE, Kind.CAPTURE, Kind.FIRMWARE)  # worth a row only if they fail


def print_crosscheck(console: Console, summary: Summary) -> None:
    failing = [found for found in summary.listed if not found.passed]
    detailed = (failing or summary.listed)[:1]
    with answer_first(console, _answer(summary), summary.passed):
        _print_diagnoses(console, summary)
        checks = (c for c in summary.checks if not c.passed or c.kind not in _QUIET_CHECKS)
        show(console, checks_table(checks))
        print_fixes(console, (check for check in summary.checks if not check.passed))
        show(console, table("Summary", (), _facts(summary, detailed)))
        if summary.count > 1:
            show(console, _inferences(summary))
        show(console, *(_figures(found, bool(summary.twins)) for found in detailed))


def _print_diagnoses(console: Console, summary: Summary) -> None:
    if summary.diagnoses or summary.ruled_out:
        console.print("Diagnosis", style="bold")
    for diagnosis, (found, count) in summary.diagnoses.items():
        where = f" (inference {found.number:,}{and_more(count - 1)})" * (summary.count > 1)
        prose, *commands = plain(diagnosis.detail).split("\n")
        console.print(Text.assemble((diagnosis.cause, "bold"), f"{where}: {prose}"))
        for command in commands:
            console.out(f"    {command}")  # never wrapped, so that it can be pasted
        console.print()
    if summary.ruled_out:
        is_likely = any(each.cause is Cause.CMSIS_NN for each in summary.diagnoses)
        heading = "Ruled out" if is_likely else "Unexplained outputs. Ruled out"
        console.print(f"{heading}: {'; '.join(summary.ruled_out)}.\n")


def _is_gap(finding: Finding) -> bool:
    """Whether it is a comparison with the board that was not made."""
    return finding.severity is Severity.UNCHECKED and finding.kind in _COMPARISONS


def _answer(summary: Summary) -> str:
    failed = names_of(summary.checks, Severity.FAIL)
    gaps = notes_of(filter(_is_gap, summary.findings))
    answer = f"Verdict: {_verdict(summary.passed)}" + f": {failed}" * bool(failed)
    if gaps:
        answer += (". Also, " if failed else ", but ") + ".\nAlso, ".join(gaps)
    return f"{answer}."


def _verdict(passed: bool | None) -> Text:
    if passed is None:
        return Text("not judged", style="dim")
    return Text("pass", style="green") if passed else Text("FAIL", style="bold red")


def _number(value: int | str | None) -> str:
    return f"{value:,}" if isinstance(value, int) else value or ""


def _inferences(summary: Summary) -> Table:
    rows = []
    for found in summary.listed:
        logged = found.logged
        crcs = [crc_text(tensor.crc32) or "-" for tensor in logged.outputs[:_CRCS_SHOWN]]
        failures = ", ".join(check.name for check in found.checks if not check.passed)
        rows.append(
            (
                _number(found.number),
                _number(logged.line),
                shortened(logged.job or "", 16),
                " ".join(crcs) + " ..." * (len(logged.outputs) > _CRCS_SHOWN),
                _number(logged.npu_active_cycles),
                _verdict(found.passed if failures or found.has_evidence else None)
                + Text(f": {failures}" * bool(failures)),
            )
        )
    title = "Inferences"
    if len(rows) < summary.count:
        title += f" ({len(rows)} of {summary.count:,}; --json has them all)"
    return table(title, ("number>", "line>", "job", "crc32", "NPU active>", "result"), rows)


def _figures(found: JudgedInference, is_compared: bool) -> Table:
    title, figures = f"Inference {found.number:,}, from line {found.logged.line:,}", found.figures
    if len(figures) > _MOST_FIGURES:
        title += f" ({_MOST_FIGURES} of {len(figures):,} figures; --json has them all)"
        figures = sorted(figures, key=lambda figure: figure.passed is not False)[:_MOST_FIGURES]
    if not is_compared:
        return table(title, ("figure", "board>"), ((f.name, _number(f.board)) for f in figures))
    headers = "figure", "board>", "simulated>", "gap>", "allowed>", "result"
    return table(title, headers, map(_figure_row, figures))


def _figure_row(figure: Figure) -> tuple[object, ...]:
    board, ours = figure.board, figure.simulated
    gap = f"{board - ours:+,}" if isinstance(board, int) and isinstance(ours, int) else ""
    numbers = _number(board), _number(ours), gap, _number(figure.allowed)
    return figure.name, *numbers, _verdict(figure.passed)


def _facts(summary: Summary, detailed: Sequence[JudgedInference]) -> Iterator[tuple[str, str]]:
    if dialects := dict.fromkeys(found.logged.dialect for found in summary.listed):
        failed = f", {summary.failed:,} failing" * bool(summary.failed)
        inferences = counted(summary.count, "inference")
        yield "log", f"{inferences} in the format {' and '.join(dialects)}{failed}"
    for found in detailed:
        npu = found.logged.npu
        if parts := [part for part in (npu.product, npu.macs and f"{npu.macs} MACs") if part]:
            yield "board", ", ".join(parts)
    if twins := summary.twins:
        platform = twins[0].simulator.platform
        npu_text = f"{platform.npu}, {platform.memory_mode}" if platform.spec else "no NPU"
        yield "platform", f"{platform.name}: {npu_text}"
    for twin in twins:
        state = "kept" if twin.keeps_state else "reset"
        remarks = ", compiled here" * twin.workload.is_compiled_here
        remarks += f"; its state is {state} between inferences" * twin.has_state
        yield "model", twin.workload.name + remarks
    yield from (("input", found.input_note) for found in detailed if found.input_note)
    notes = notes_of(each for each in summary.findings if not _is_gap(each))
    yield from (("note", note) for note in notes)
