"""The classes and scores that applications print in place of their output tensor."""

from dataclasses import replace

from npusim.logs.rules import END, NAME, Handler, Match, rule
from npusim.logs.state import Log
from npusim.logs.tensor_records import LoggedScore, ScoreUnit

# At the very end of a log, only the six decimals of printf's %f are known to be all of them.
_REAL = r"-?(?:\d{1,40}+\.(?:\d{1,12}+(?!\0)|\d{6}(?=\0))|nan|inf)"
_WHOLE = r"\d{1,9}+"
_SCORE = rf"(?P<score>{_REAL})"
_WINDOW = rf"For timestamp: {_REAL} \(inference #: (?P<window>{_WHOLE})\); "
# A pasted log often lacks its last line end, but only 10 can be the start of a longer percentage.
_END_OF_PERCENT = rf"(?:{END}|(?<=\d\d)(?<!:10)\0)"


def _scores(log: Log) -> list[LoggedScore]:
    return log.draft.windows.setdefault(log.draft.window, [])


def _score(text: str, unit: ScoreUnit = ScoreUnit.REAL) -> LoggedScore:
    _, point, decimals = text.partition(".")
    return LoggedScore(float(text), unit, decimals=len(decimals) if point else 6)


def _numbered(log: Log, match: Match) -> None:
    rank = int(match.groupdict().get("rank", 0))
    if rank < len(_scores(log)):
        log.next_inference()
    _scores(log).append(replace(_score(match["score"]), rank=rank, index=int(match["index"])))


def _window(log: Log, match: Match) -> None:
    """Keyword spotting slides along a clip, and then reports on all of its inferences."""
    if {"profile", "scores_before_profile"} <= log.draft.marks:
        log.next_inference()
    draft = log.draft
    draft.window = int(match["window"])
    # In 21.03 each window has a profile of its own, and Alif times each. Both then list the
    # earlier windows again, so this draft is the last window's alone.
    if not draft.marks.isdisjoint(("profile", "time")):
        draft.windows = {draft.window: draft.windows.get(draft.window, [])}
    if "profile" not in draft.marks:
        draft.marks.add("scores_before_profile")


def _labelled(unit: ScoreUnit) -> Handler:
    def handler(log: Log, match: Match) -> None:
        if "window" in match.groupdict():
            _window(log, match)
        scores = _scores(log)
        scores.append(replace(_score(match["score"], unit), rank=len(scores), label=match["label"]))

    return handler


def _no_keyword(log: Log, match: Match) -> None:
    _window(log, match)
    _scores(log).append(replace(_score(match["score"]), rank=0, is_ceiling=True))


def _person(unit: ScoreUnit) -> Handler:
    def handler(log: Log, match: Match) -> None:
        if _scores(log):
            log.next_inference()
        texts = match["nobody"], match["person"]
        _scores(log).extend(replace(_score(text, unit), index=n) for n, text in enumerate(texts))

    return handler


RULES = (
    # The evaluation kit's classifiers, and its keyword spotting in each spelling.
    rule(
        "mlek",
        ") -> ",
        rf"(?<!\d)(?P<rank>{_WHOLE})\) (?P<index>{_WHOLE}) \({_SCORE}\) -> ",
        _numbered,
        marks="scores",
        after="",
        is_result=True,
    ),
    *(
        rule("mlek", key, pattern, handler, marks="scores", is_result=True)
        for key, pattern, handler in (
            (
                "For timestamp",
                rf"{_WINDOW}label: (?P<label>{NAME}), score: {_SCORE}",
                _labelled(ScoreUnit.REAL),
            ),
            ("For timestamp", rf"{_WINDOW}label: <none>; threshold: {_SCORE}", _no_keyword),
            (
                "label @ ",
                rf"label @ {_WHOLE}: (?P<label>{NAME}), score: {_SCORE}",
                _labelled(ScoreUnit.REAL),
            ),
        )
    ),
    rule(None, "For timestamp", f"{_WINDOW}threshold: ", _window),
    # Arm's samples of 2021, around the core software.
    rule(
        "core", "Confidence", rf"ID: (?P<index>{_WHOLE}) {{1,4}}: Confidence: {_SCORE}", _numbered
    ),
    rule(
        "core",
        "Confidence",
        rf"No Person Confidence = (?P<nobody>{_REAL}) \| Person Confidence = (?P<person>{_REAL})",
        _person(ScoreUnit.REAL),
    ),
    rule(
        "tflm",
        "person score",
        rf"person score:(?P<person>-?{_WHOLE}) no person score (?P<nobody>-?{_WHOLE}){END}",
        _person(ScoreUnit.STEPS),
        marks="scores",
        is_result=True,
    ),
    rule(
        "nxp",
        "Detected: ",
        rf"Detected: (?P<label>{NAME}), confidence:(?P<score>{_WHOLE}){_END_OF_PERCENT}",
        _labelled(ScoreUnit.PERCENT),
        is_result=True,
    ),
)
