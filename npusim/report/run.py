"""What `npusim run` prints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from npusim.findings import Kind, Severity
from npusim.report.advice import changes_table
from npusim.report.cells import plain
from npusim.report.console import answer_first, checks_table, print_fixes, show, table
from npusim.report.layers import layers_table
from npusim.report.memory import memory_table
from npusim.report.run_summary import summary
from npusim.report.wording import milliseconds, names_of, shape_text, shortened
from npusim.result.outputs import dequantise, top_classes
from npusim.result.records import Inference, Result
from npusim.studies.advice.records import Advice

if TYPE_CHECKING:
    from npusim.studies.baseline import BaselineChanges


_UART_LINES = 80
_LAYERS_OF_A_JOB = 5
_MOST_OUTPUTS = 24
_VALUES_SHOWN = 4


def print_result(
    console: Console,
    result: Result,
    *,
    with_uart: bool,
    advice: Advice | None = None,
    comparison: "BaselineChanges | None" = None,
) -> None:
    """Say whether it works and fits, then how fast it is, and then where the time goes."""
    with answer_first(console, _answer(result), result.passed):
        _print_verdicts(console, result)
        show(console, table("Summary", (), summary(result, advice)))
        if advice and advice.is_thorough:
            show(console, changes_table(advice))
        if comparison:
            from npusim.report.baseline import change_tables

            show(console, *change_tables(comparison, console.width // 4))
        show(console, memory_table(result.cores))
        _print_inferences(console, result.inferences)
        if with_uart and result.uart:
            _print_uart(console, result.uart)


def _answer(result: Result) -> str:
    count = len(result.inferences)
    who = result.name if count == 1 else f"The scenario of {count} jobs"
    board = " and ".join(dict.fromkeys(core.platform.name for core in result.cores))
    if failed := names_of(result.findings, Severity.FAIL):
        return f"{who} fails on {board}.\nFailed: {failed}."
    fits = all(c.platform.enforce_sizes and use.fits for c in result.cores for use in c.memory)
    lines = [f"{who} runs{' and fits' * fits} on {board}"]
    if any(job.deadline_ms for job in result.jobs):
        lines.append("Every deadline is met")
    if count == 1 and result.latency_ms is not None and result.latency_range_ms:
        latency, low, high = map(milliseconds, (result.latency_ms, *result.latency_range_ms))
        lines.append(f"An inference takes {latency} ms. On a board, expect {low} to {high} ms")
    if close := [each.name for each in result.findings if each.is_close]:
        lines.append(f"Too close to call: {', '.join(dict.fromkeys(close))}")
    if unchecked := names_of(result.findings, Severity.UNCHECKED):
        lines.append(f"Not checked: {unchecked}")
    return "\n".join(f"{line}." for line in lines)


def _print_verdicts(console: Console, result: Result) -> None:
    if result.jobs:
        from npusim.report.schedule import schedule_tables

        show(console, *schedule_tables(result.jobs, console.width))
    checks = [c for c in result.checks if not c.passed or c.kind is not Kind.FIRMWARE]
    show(console, checks_table(sorted(checks, key=lambda check: check.passed)))
    print_fixes(console, (check for check in checks if not check.passed))


def _print_inferences(console: Console, inferences: Sequence[Inference]) -> None:
    has_several = len(inferences) > 1
    for each in inferences:
        whose = f" of {each.name}" * has_several
        shown = _LAYERS_OF_A_JOB if has_several else None
        show(console, layers_table(each.layers, each.latency_ms, whose, console.width, shown))
        show(console, _outputs(each, whose, console.width // 4))


def _print_uart(console: Console, uart: str) -> None:
    lines = uart.replace("\r", "").expandtabs().splitlines()
    if len(lines) > _UART_LINES:
        cut = f"... {len(lines) - _UART_LINES:,} more lines; --uart FILE saves them all ..."
        lines[_UART_LINES // 2 : -_UART_LINES // 2] = [cut]
    console.print("UART", style="bold")
    console.out(plain("\n".join(lines)) + "\n")


def _outputs(inference: Inference, whose: str, name_width: int) -> Table:
    rows, tensors, crcs = [], inference.output_tensors, inference.crc32
    if len(tensors) > _MOST_OUTPUTS:
        whose += f": the first {_MOST_OUTPUTS} of {len(tensors):,}; --json has all"
    for index, tensor in enumerate(tensors[:_MOST_OUTPUTS]):
        described = shortened(tensor.name, name_width), shape_text(tensor.shape), tensor.dtype
        if inference.outputs:
            rows.append((*described, crcs[index], values_text(inference, index)))
        else:
            rows.append((*described, "", "not computed"))
    return table(f"Outputs{whose}", ("output", "shape>", "type>", "crc32>", "values"), rows)


def values_text(inference: Inference, number: int) -> str:
    output, tensor = inference.outputs[number], inference.output_tensors[number]
    if top := top_classes(inference, number, 3):
        return "top: " + ", ".join(f"#{index} {score:.3g}" for index, score in top)
    first = dequantise(output, tensor).ravel()[:_VALUES_SHOWN].tolist()
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in first]
    return ", ".join(texts) + (", ..." if output.size > _VALUES_SHOWN else "")
