"""Open a data set for a model, and give each sample's outputs in order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import ceil
from pathlib import Path
from typing import NamedTuple

from firmware_model.errors import BadInput, NpusimError, blaming
from firmware_model.hal import Array
from firmware_model.tflm.model import Tensor
from npusim.config.limits import Limits
from npusim.result.records import crc32_of
from npusim.studies.engines import Engine, Task
from npusim.studies.engines.models import Bench, compile_all
from npusim.studies.evaluate.dataset import Dataset, File, Sample, check_count
from npusim.studies.evaluate.folders import LABELS_FILE, open_folder
from npusim.studies.evaluate.labels import read_classes, read_labels
from npusim.studies.evaluate.scoring import (
    assumed_numbering,
    best_classes,
    class_numbers,
    scores_among,
)
from npusim.studies.evaluate.stacks import open_stack
from npusim.workload.fitting import Build
from npusim.workload.inputs.fit import Input, fit
from npusim.workload.inputs.formats import Wanted, read_file
from npusim.workload.loader import Loader, Setup
from npusim.workload.target import Target
from npusim.workload.vela import Compiled

_BATCH_SAMPLES = 32
_BATCH_BYTES = 1 << 18  # of tensors; large samples are slow enough to travel alone


class Answer(NamedTuple):
    outputs: list[Array]
    crc32: list[str]
    top_classes: list[int]  # empty if no output is a row of scores
    input_notes: list[str]


@dataclass(frozen=True)
class Model:
    """A target's first job, ready to send to workers."""

    setup: Setup
    built: Mapping[Build, Compiled]
    name: str
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


@dataclass(frozen=True)
class Evaluation:
    model: Model
    path: Path
    dataset: Dataset
    labels: Sequence[int] = ()
    labels_source: str | None = None
    notes: Sequence[str] = ()

    def answers(self, engine: Engine) -> Iterator[Answer]:
        """The first bad sample ends it, whichever worker meets one first."""
        tensors = *self.model.inputs, *self.model.outputs
        sample_bytes = sum(tensor.size_bytes for tensor in tensors) or 1
        size = max(1, min(_BATCH_SAMPLES, _BATCH_BYTES // sample_bytes))
        count, samples = ceil(self.dataset.count / size), self.dataset.samples()
        start = partial(_answerer, self.model.setup, self.model.built)
        tasks = (Task(number, start, list(islice(samples, size))) for number in range(count))
        early, due = {}, 0
        for number, batch in engine.run(tasks, count):
            early[number] = batch
            while due in early:
                for sample, answer in enumerate(early.pop(due), due * size):
                    if isinstance(answer, NpusimError):
                        with blaming(f"{self.path}: sample {self.dataset.name(sample)}"):
                            raise answer
                    yield answer
                due += 1


def load_model(target: Target, engine: Engine) -> Model:
    scenario, loader = target.scenario(), Loader()
    scenario = scenario.replace(jobs=(scenario.jobs[0].replace(input=(), expected=()),))
    target.check_paths(scenario)
    setup = loader.settle(target, scenario)
    built, [file] = {}, setup.files
    for build, outcome in compile_all(engine, [file.build] if file.build else []):
        if isinstance(outcome, NpusimError):
            with blaming(file.source):
                raise outcome
        built[build] = outcome
    [workload] = loader.workloads(setup, built)
    if not workload.model.inputs:
        raise BadInput(f"{file.source}: the model has no input for a data set to feed")
    return Model(setup, built, workload.name, workload.model.inputs, workload.model.outputs)


@contextmanager
def open_evaluation(
    model: Model,
    path: Path,
    labels_path: Path | None,
    classes_path: Path | None,
    others: Collection[Path],
) -> Iterator[Evaluation]:
    """`others` are the files of the command, which are no samples even if they lie among them."""
    limits = model.setup.scenario.limits
    if sum(tensor.size_bytes for tensor in model.inputs) > limits.memory_bytes:
        raise limits.exceeded("memory_mib", "the model's inputs")
    with ExitStack() as stack:
        if path.is_dir():
            own = *others, labels_path, classes_path, Path(model.setup.files[0].source)
            dataset = open_folder(path, len(model.inputs), limits, list(filter(None, own)))
        else:
            dataset = stack.enter_context(open_stack(path, model.inputs, limits))
        check_count(dataset.count, path, limits)
        yield _labelled(Evaluation(model, path, dataset), labels_path, classes_path)


def _labelled(plain: Evaluation, labels_path: Path | None, classes_path: Path | None) -> Evaluation:
    dataset, limits = plain.dataset, plain.model.setup.scenario.limits
    has_scores = scores_among(plain.model.outputs) is not None
    is_asked_for = labels_path or classes_path or (dataset.labels and has_scores)
    names = read_classes(classes_path, limits) if classes_path else None
    if not labels_path and not dataset.folders and plain.path.is_dir():
        found = (each for each in plain.path.iterdir() if LABELS_FILE.fullmatch(each.name))
        labels_path = min((each for each in found if each != classes_path), default=None)
    try:
        given = read_labels(labels_path, dataset, limits) if labels_path else None
        if not (labels := given or dataset.labels or dataset.folders):
            hint = "no accuracy: if '{}' holds the labels, name it 'labels'"
            return replace(plain, notes=list(map(hint.format, dataset.unused[:1])))
        numbers = class_numbers(labels, dataset, plain.model.outputs, names)
    except BadInput as error:
        if is_asked_for:
            raise
        return replace(plain, notes=[f"no accuracy: {error}"])  # they may not be meant as labels
    notes = [] if names else assumed_numbering(labels, numbers)
    return replace(plain, labels=numbers, labels_source=labels.source, notes=notes)


def _answerer(
    setup: Setup, built: Mapping[Build, Compiled]
) -> Callable[[list[Sample]], list[Answer | NpusimError]]:
    simulator = Bench(setup.files, built).simulator(setup)
    scores, limits = scores_among(simulator.outputs), setup.scenario.limits

    def answer(sample: Sample) -> Answer | NpusimError:
        try:
            inputs = list(_inputs(sample, simulator.inputs, limits))
            simulator.reset()
            outputs = simulator.infer([each.array for each in inputs])
        except NpusimError as error:
            return error
        top = [] if scores is None else best_classes(outputs[scores], simulator.outputs[scores])
        crcs = list(map(crc32_of, outputs))
        return Answer(outputs, crcs, top, [each.note for each in inputs])

    return lambda batch: list(map(answer, batch))


def _inputs(sample: Sample, tensors: Sequence[Tensor], limits: Limits) -> Iterator[Input]:
    for index, part in enumerate(sample):
        wanted = Wanted(tensors, [index] if len(sample) > 1 else range(len(tensors)), "input")
        if isinstance(part, File):
            yield from read_file(part.data, part.suffix, wanted, limits)
        else:
            yield fit(part, wanted.only())
