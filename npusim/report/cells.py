"""A value as text that is safe in a terminal, a table's cell or a CSV's."""

import json


def plain(value: object) -> str:
    """Escape the control characters by which a file's text could command a terminal."""
    if (text := str(value)).isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def cell_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def csv_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return "" if value is None else "'" * is_formula + cell_text(value)
