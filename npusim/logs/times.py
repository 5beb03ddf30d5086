"""The times of an inference that firmware prints by its own clock, as Alif's applications do."""

from npusim.logs.rules import Match, rule
from npusim.logs.state import Draft, Log

# C++ streams print a number of more than six digits with an exponent.
REAL = r"\d{1,12}+(?>(?:\.\d{1,12}+)?)(?>(?:e[-+]\d\d)?)"
TIME = rf"(?P<time>{REAL}) ?(?P<unit>[mu\u00b5\u03bc]s)\b"


def set_time(draft: Draft, text: str, unit: str) -> None:
    digits, _, exponent = text.partition("e")
    unit_ms = 1.0 if unit == "ms" else 1e-3
    step = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    draft.facts |= {"latency_ms": float(text) * unit_ms, "latency_step_ms": step * unit_ms}


def timed(log: Log, match: Match) -> None:
    """Such a line may stand anywhere in another format's report, so only a second one parts it."""
    if "time" in log.draft.marks:
        log.next_inference()
    set_time(log.draft, match["time"], match["unit"])


def _prepared(log: Log, _: Match) -> None:
    """In Alif's loop, this line begins a job. Other firmware may print it anywhere."""
    if log.last_dialect == "alif":
        log.draft.line = log.draft.line or log.line
        log.draft.marks |= {"job", "prepared"}
        log.draft.speaks("alif")


RULES = (
    rule(
        None,
        "ing time = ",
        f"Preprocessing time = {TIME}",
        _prepared,
        after="prepared time profile scores",
    ),
    rule("alif", "nference", f"Inference time = {TIME}", timed, marks="time", is_result=True),
    rule(None, "ing time = ", f"Postprocessing time = {TIME}"),
)
