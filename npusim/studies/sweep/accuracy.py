"""Find the top-1 of a sweep's points on a data set, once for each build of their first job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from npusim.errors import BadInput
from npusim.findings import Finding, Kind, note
from npusim.inputs.fit import Change, usable_quantization
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.parallel import Progress, Workers
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, settle
from npusim.studies.evaluate.accuracy import Accuracy
from npusim.studies.evaluate.demands import Demands
from npusim.studies.evaluate.model import LoadedModel, first_job, loaded
from npusim.studies.evaluate.run import Request, open_evaluation
from npusim.studies.evaluate.totals import caveats
from npusim.studies.workers import builds_of

_SCALED_TO_FIT = {Change.QUANTISED, Change.PIXELS, Change.SAMPLES}


@dataclass
class Scorer:
    request: Request
    min_top1: float | None
    others: list[Path]  # files that are no samples
    findings: dict[Finding, None] = field(default_factory=dict)
    _known: dict[object, float] = field(default_factory=dict)
    _scales: set[object] = field(default_factory=set)  # of each model's inputs
    _took_integers: bool = False

    def top1(
        self,
        setup: Setup,
        compiled: Callable[[Build], Compiled],
        workers: Workers,
        progress: Progress,
    ) -> float:
        """Clocks and memories change no output, but the host's kernels can."""
        platform = setup.platform
        key = setup.files[0], platform.npu, platform.cpu, platform.runtime
        if key not in self._known:
            alone = settle(first_job(setup.target), cache := Cache())
            built = {each: compiled(each) for each in builds_of(alone.files)}
            self._known[key] = self._evaluate(loaded(alone, built, cache), workers, progress)
        return self._known[key]

    def _evaluate(self, model: LoadedModel, workers: Workers, progress: Progress) -> float:
        accuracy, changes = Accuracy(), set[Change]()
        with open_evaluation(model, self.request, self.others) as study:
            Demands(min_top1=0).check_possible(study)
            answers = study.answers(workers, progress)
            for label, answer in zip(study.truth.labels, answers, strict=True):
                accuracy.add(label, answer)
                changes |= answer.changes
            self._check_comparable(model, changes)
            changed = (note(Kind.INPUTS, f"samples {c.value}") for c in Change if c in changes)
            found = *study.truth.findings, *caveats(study, accuracy), *changed
        self.findings |= dict.fromkeys(found)
        return accuracy.top1 or 0

    def _check_comparable(self, model: LoadedModel, changes: set[Change]) -> None:
        """Integers that were quantised for one model are other values to the next."""
        scales = [usable_quantization(tensor) for tensor in model.inputs]
        self._scales.add(tuple(each and (each.scales, each.zero_points) for each in scales))
        self._took_integers |= any(scales) and not changes & _SCALED_TO_FIT
        if self._took_integers and len(self._scales) > 1:
            raise BadInput(
                f"{self.request.path}: holds integers, and the models' inputs have different "
                "scales; give real values as floats, so that each model can quantise them"
            )
