"""A JSON value as the text of a table's cell, or of a CSV's."""

import json


def cell_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def csv_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return "" if value is None else "'" * is_formula + cell_text(value)
