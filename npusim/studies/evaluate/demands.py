"""The accuracy that the user demands of an evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass

from npusim.errors import BadInput
from npusim.findings import Finding, Kind, verdict
from npusim.studies.evaluate.baseline import Baseline
from npusim.studies.evaluate.run import Evaluation


@dataclass(frozen=True)
class Demands:
    """What the accuracy must reach."""

    min_top1: float | None = None
    min_auc: float | None = None
    baseline: Baseline | None = None

    def check_possible(self, evaluation: Evaluation) -> None:
        """Refuse a demand that could not be judged, before any sample is run."""
        truth, reading = evaluation.truth, evaluation.truth.reading
        if self == Demands():
            return
        if not truth.labels or not reading:
            reason = "no accuracy: the data set has no labels; give them with --labels"
            raise BadInput(truth.findings[0].detail if truth.findings else reason)
        if self.min_top1 is not None and not reading.gives_classes:
            raise BadInput("no top-1: the model gives a score and no class; give --cutoff")
        if self.min_auc is not None and not reading.classes == len(set(truth.labels)) == 2:
            raise BadInput("--min-auc needs a model of two classes, and samples of both")
        if self.baseline:
            self.baseline.check_samples(evaluation)

    def checks(self, top1: float | None, auc: float | None) -> Iterator[Finding]:
        for name, least, found in ("top-1", self.min_top1, top1), ("AUC", self.min_auc, auc):
            if least is not None:
                passed = found is not None and found >= least
                figure = "unknown" if found is None else f"{found:.6g}"
                detail = f"{figure}, where at least {least:g} is needed"
                yield verdict(Kind.ACCURACY, passed, detail, item=name)
        if self.baseline:
            yield self.baseline.check(top1, auc)
