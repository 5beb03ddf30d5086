"""The figures behind the page of `npusim eval`."""

from collections.abc import Callable
from typing import Any

from npusim.report.evaluation import summary
from npusim.report.page import page
from npusim.studies.evaluate.answer import Answer
from npusim.studies.evaluate.records import Evaluated

_MOST_ROWS = 2000


class ShownSamples:
    """Keeps the first wrong samples and the first others, and hands every sample on."""

    def __init__(self, then: Callable[[dict[str, Any], Answer], None]) -> None:
        self.wrong: list[dict[str, Any]] = []
        self.others: list[dict[str, Any]] = []
        self._then = then

    def add(self, sample: dict[str, Any], answer: Answer) -> None:
        is_judged = sample["label"] is not None and sample["top_classes"]
        is_wrong = is_judged and sample["top_classes"][0] != sample["label"]
        if len(kept := self.wrong if is_wrong else self.others) < _MOST_ROWS:
            kept.append(sample)
        self._then(sample, answer)


def evaluation_page(evaluated: Evaluated, shown: ShownSamples) -> str:
    document = evaluated.outline()
    figures = document | {
        "summary": list(summary(evaluated)),
        "samples": [*shown.wrong, *shown.others],
        "mistakes": document["mistakes"][:_MOST_ROWS],
    }
    if baseline := document["baseline"]:
        changed = baseline["changed"]
        figures["baseline"] = baseline | {
            "changed": changed[:_MOST_ROWS],
            "all_changed": len(changed),
        }
    return page(figures, "evaluation")
