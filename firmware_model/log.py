"""How lines are logged by Arm's `ethosu_log.h`, by TFLite Micro and by the evaluation kit."""

from collections.abc import Callable
from typing import TypeAlias

ErrorStyle: TypeAlias = Callable[[str, str, int], str]


def location_last(text: str, file: str, line: int) -> str:
    """Format an error as releases from 21.11 to 25.02 print it."""
    return f"E: {text} ({file}:{line})\n"


def location_first(text: str, file: str, line: int) -> str:
    """Format an error as releases after 25.02 print it."""
    return f"E: {file}:{line}: {text}\n"


def plain_line(text: str) -> str:
    """An error of TFLite Micro, where the application adds nothing to it."""
    return f"{text}\r\n"


def kit_info(*lines: str) -> str:
    return "".join(f"INFO - {line}\n" for line in lines)
