"""The terminal, and the one style of table. Nothing that is printed is read as markup."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

from rich import box
from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from npusim.findings import Finding
from npusim.report.cells import plain

_NARROWEST, _IN_A_PIPE, _WIDEST = 20, 80, 100


def terminal() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not os.environ.get("COLUMNS", "").isdigit():
        console.width = min(console.width, _WIDEST) if console.is_terminal else _IN_A_PIPE
    console.width = max(console.width, _NARROWEST)
    console.push_render_hook(_Trimmer())
    return console


class _Trimmed(NamedTuple):
    """A table or a paragraph, without the spaces with which rich fills its lines."""

    content: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in Segment.split_lines(console.render(self.content, options)):
            while line and not line[-1].text.strip():
                line.pop()
            yield from line[:-1]
            yield from (Segment(last.text.rstrip(), last.style) for last in line[-1:])
            yield Segment.line()


class _Trimmer(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return list(map(_Trimmed, renderables))


@contextmanager
def answer_first(console: Console, answer: str, passed: bool) -> Iterator[None]:
    """Print the answer above the details, and again below them if it has left the screen."""
    text = Text(plain(answer), style="bold" if passed else "bold red")
    console.record = console.is_terminal
    console.print(text)
    console.print()
    yield
    if console.record and console.export_text().count("\n") >= console.height:
        console.print(text)


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A header that ends in ">" makes a column of figures. With no headers, a list of facts."""
    result = Table(
        title=Text(plain(title), style="bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD if headers else None,
        show_header=bool(headers),
        show_edge=False,
        pad_edge=False,
        padding=(0, 0, 0, 1) if headers else (0, 1),
        min_width=len(title),
    )
    for header in headers:
        is_figure = header.endswith(">")
        name = Text(plain(header.removesuffix(">")))
        result.add_column(
            name, justify="right" if is_figure else "left", no_wrap=is_figure, overflow="fold"
        )
    if not headers:
        result.add_column(style="bold", no_wrap=True)
        result.add_column(overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    return result


def table_without(
    hidden: Sequence[str], title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]
) -> Table:
    kept = [number for number, header in enumerate(headers) if header not in hidden]
    return table(title, [headers[n] for n in kept], ([row[n] for n in kept] for row in rows))


def show(console: Console, *tables: Table) -> None:
    for each in tables:
        if each.row_count:
            heading, lines = _split(each, console.width) or (each, [])
            console.print(heading)
            console.out("\n".join([*lines, ""]))


def _split(table: Table, width: int) -> tuple[Table, list[str]] | None:
    """Return a table's heading, and its rows as lines, unless a cell needs a style or wrapping.

    rich takes as long to lay out the layers of a small model as the simulator takes to time them.
    """
    heading, padded = copy(table), []
    heading.columns, heading.rows = [column.copy() for column in table.columns], []
    for column, head in zip(table.columns, heading.columns, strict=True):
        if not all(map(_is_plain, column.cells)) or column.max_width:
            return None
        header, *cells = map(str, (column.header, *column.cells))
        head.width = max(map(len, (header, *cells)))
        justify = str.rjust if column.justify == "right" else str.ljust
        padded.append([justify(cell, head.width) for cell in cells])
    lines = list(map("  ".join, zip(*padded, strict=True)))
    fits = table.show_header and (table.min_width or 0) <= len(lines[0]) <= width
    return (heading, lines) if fits and all(_is_plain(c.header) for c in table.columns) else None


def _is_plain(cell: object) -> bool:
    is_unstyled = isinstance(cell, Text) and not (cell.style or cell.spans)
    text = str(cell)
    return is_unstyled and text.isascii() and text.isprintable() and not text.endswith(" ")


def checks_table(checks: Iterable[Finding]) -> Table:
    verdicts = {True: Text("pass", style="green"), False: Text("FAIL", style="bold red")}
    rows = ((check.name, verdicts[check.passed], check.detail) for check in checks)
    result = table("Checks", ("check", "result", "detail"), rows)
    result.columns[1].no_wrap = True
    return result


def print_fixes(console: Console, checks: Iterable[Finding]) -> None:
    for check in (each for each in checks if each.fix):
        heading = "To do for" if check.passed else "To fix"
        console.print(plain(f"{heading} {check.name}: {check.fix}"))
        # Unwrapped, so that they can be copied.
        console.out(plain("".join(f"  {line}\n" for line in check.commands)))
