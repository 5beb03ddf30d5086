"""Open a data set for a model, and give each sample's outputs in order."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import ceil
from pathlib import Path

from npusim.errors import BadInput, NpusimError, blaming
from npusim.parallel import Progress, Task, Workers
from npusim.studies.evaluate.answer import Answer, Answerer, Judge
from npusim.studies.evaluate.dataset import Clips, Dataset, check_count
from npusim.studies.evaluate.folders import open_folder
from npusim.studies.evaluate.model import LoadedModel
from npusim.studies.evaluate.reading import ClipScore, Form, Reading
from npusim.studies.evaluate.stacks import open_stack
from npusim.studies.evaluate.truth import Labeller, Truth

_BATCH_SAMPLES = 32
_BATCH_BYTES = 1 << 21  # of tensors; a worker waits between batches, so few should be short


@dataclass(frozen=True)
class Request:
    """A data set, and how the user wants it read and scored."""

    path: Path
    labels: Path | None = None
    classes: Path | None = None
    stream: bool = False
    clip_score: ClipScore | None = None
    cutoff: float | None = None
    scores_output: int | None = None


@dataclass(frozen=True)
class Evaluation:
    model: LoadedModel
    path: Path
    dataset: Dataset
    truth: Truth
    reference: Judge | None = None

    def answers(self, workers: Workers, progress: Progress) -> Iterator[Answer]:
        """The first bad sample ends it, whichever worker meets one first."""
        size = self._batch_samples()
        count, samples = ceil(self.dataset.count / size), self.dataset.samples()
        judge = Judge(self.model, self.truth.reading)
        start = partial(Answerer, judge, self.reference, self.dataset.clips, self.dataset.count)
        tasks = (Task(number, start, list(islice(samples, size))) for number in range(count))
        early, due = {}, 0
        for number, batch in workers.run(tasks, count):
            early[number] = batch
            while due in early:
                for sample, answer in enumerate(early.pop(due), due * size):
                    if isinstance(answer, NpusimError):
                        with blaming(f"{self.path}: sample {self.dataset.name(sample)}"):
                            raise answer
                    progress("samples", sample + 1, self.dataset.count)
                    yield answer
                due += 1

    def _batch_samples(self) -> int:
        """A clip is never split, as its state lies in one worker."""
        if self.dataset.clips is not Clips.NONE:
            return self.dataset.count if self.dataset.clips is Clips.ONE else 1
        tensors = *self.model.inputs, *self.model.outputs
        sample_bytes = sum(tensor.size_bytes for tensor in tensors) or 1
        return max(1, min(_BATCH_SAMPLES, _BATCH_BYTES // sample_bytes))


@contextmanager
def open_evaluation(
    model: LoadedModel,
    request: Request,
    others: Collection[Path],
    reference: LoadedModel | None = None,
) -> Iterator[Evaluation]:
    """`others` are files that are no samples, even if they lie among them."""
    limits, path = model.setup.scenario.limits, request.path
    if sum(tensor.size_bytes for tensor in model.inputs) > limits.memory_bytes:
        raise limits.exceeded("memory_mib", "the model's inputs")
    with ExitStack() as stack:
        if path.is_dir():
            own = *others, request.labels, request.classes, Path(model.setup.files[0].source)
            dataset = open_folder(path, len(model.inputs), limits, list(filter(None, own)))
            dataset = replace(dataset, clips=Clips.EACH if request.stream else Clips.NONE)
        else:
            opened = open_stack(path, model.inputs, limits, stream=request.stream)
            dataset = stack.enter_context(opened)
        check_count(dataset.count, path, limits)
        labeller = Labeller(path, dataset, model, model.readings(request.scores_output), limits)
        truth = labeller.truth(request.labels, request.classes)
        truth = replace(truth, reading=_as_asked(truth.reading, request))
        other = Judge(reference, _like(truth.reading, reference)) if reference else None
        yield Evaluation(model, path, dataset, truth, other)


def _as_asked(reading: Reading | None, request: Request) -> Reading | None:
    if request.cutoff is not None:
        if reading is None or reading.form is Form.CLASSES:
            raise BadInput(
                "--cutoff is for a single score, or for an autoencoder with labels of two classes"
            )
        reading = replace(reading, cutoff=request.cutoff)
    return reading and replace(reading, along_clip=request.clip_score)


def _like(reading: Reading | None, reference: LoadedModel) -> Reading | None:
    """The reference's output of the same kind. A converter may have changed their order."""
    if reading is None:
        return None
    forms = {Form.SIGMOID, Form.VALUE}
    forms = forms if reading.form in forms else {reading.form}
    alike = [r for r in reference.readings() if r.form in forms and r.classes == reading.classes]
    if not alike:
        raise BadInput(
            f"--reference: {reference.name} has no output that scores the same "
            f"{reading.classes:,} classes"
        )
    best = min(alike, key=lambda each: each.output != reading.output)
    cutoff = reading.cutoff if best.form is reading.form else best.cutoff
    return replace(best, cutoff=cutoff, along_clip=reading.along_clip)
