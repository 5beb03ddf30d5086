"""Find the top-1 of a sweep's points on a data set, once for each build of their first job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from npusim.findings import Finding, Kind, note
from npusim.inputs.fit import Change
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.parallel import Progress, Workers
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, settle
from npusim.studies.evaluate.accuracy import Accuracy
from npusim.studies.evaluate.model import LoadedModel, first_job, loaded
from npusim.studies.evaluate.records import Demands, caveats
from npusim.studies.evaluate.run import Request, open_evaluation


@dataclass
class Scorer:
    request: Request
    min_top1: float | None
    others: list[Path]  # files that are no samples
    findings: dict[Finding, None] = field(default_factory=dict)
    _known: dict[object, float] = field(default_factory=dict)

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
            built = {file.build: compiled(file.build) for file in alone.files if file.build}
            self._known[key] = self._evaluate(loaded(alone, built, cache), workers, progress)
        return self._known[key]

    def _evaluate(self, model: LoadedModel, workers: Workers, progress: Progress) -> float:
        accuracy = Accuracy()
        with open_evaluation(model, self.request, self.others) as study:
            Demands(min_top1=0).check_possible(study)
            answers = study.answers(workers, progress)
            for label, answer in zip(study.truth.labels, answers, strict=True):
                accuracy.add(label, answer)
                changes = (
                    f"some samples {each.value}" for each in Change if each in answer.changes
                )
                self.findings |= dict.fromkeys(note(Kind.INPUTS, text) for text in changes)
            self.findings |= dict.fromkeys([*study.truth.findings, *caveats(study, accuracy)])
        return accuracy.top1 or 0
