"""Counts, as messages and reports write them."""


def counted(count: int, noun: str) -> str:
    """Return a text such as "1 layer" or "1,200 layers"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def and_more(left_out: int) -> str:
    """Return the words that end a list which is cut short, or nothing if it is whole."""
    return f" and {left_out:,} more" if left_out > 0 else ""
