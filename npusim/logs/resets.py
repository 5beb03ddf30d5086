"""The lines with which firmware starts. In the middle of a log, they show a reset."""

from npusim.logs.rules import Match, rule
from npusim.logs.state import Log


def _driver_starts(log: Log, _: Match) -> None:
    """Firmware that powers the NPU down starts the driver for each job, but never during one."""
    draft = log.draft
    if "stream_end" in draft.awaited - draft.marks and not draft.has_result:
        draft.awaited.add("the end of the stream")
        log.next_inference()


def _boots(log: Log, match: Match) -> None:
    _driver_starts(log, match)
    log.next_inference()
    log.has_booted = True


RULES = (
    rule(None, "NPU", "Initializing NPU", _driver_starts),
    rule(None, "Booting ", "Booting (?:Zephyr|nRF Connect)", _boots),
    rule(None, "internal clock", "Processor internal clock: ", _boots),  # the evaluation kits
)
