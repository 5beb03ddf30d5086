"""Decide whether an inference lacks its end, from the marks that its lines awaited and left."""

from collections.abc import Set

from npusim.logs.records import Gap

# These lines close a report whose every line stands by itself, and some firmware has none of them.
_OPTIONAL = {"profile_end", "pmu_end", "measured_end", "runtime", "totals", "program_end"}
_OPTIONAL |= {"job_end", "stream_end"}


def gap_before_next(pending: Set[str], *, lacks_result: bool) -> Gap | None:
    """For an inference after which the log goes on to another, or the program ends."""
    return Gap.UNFINISHED if lacks_result or pending - _OPTIONAL else None


def gap_at_end(
    pending: Set[str], unprinted: Set[str], *, has_result: bool, goes_on: bool
) -> Gap | None:
    """For a log's last inference.

    `unprinted` is what earlier inferences went on without. `goes_on` says that lines of no known
    format follow, so that the capture did not stop here.
    """
    if pending - _OPTIONAL:
        return Gap.CUT
    if not has_result:
        return Gap.UNFINISHED if goes_on else Gap.STALLED
    return Gap.CUT if pending - unprinted and not goes_on else None
