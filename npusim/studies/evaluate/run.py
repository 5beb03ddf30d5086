"""Open a data set for a model, and give each sample's outputs in order."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import ceil
from pathlib import Path
from typing import NamedTuple

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.errors import BadInput, FailedCheck, NpusimError, blaming
from npusim.findings import Finding
from npusim.inputs.fit import Change, Input, fit
from npusim.inputs.formats import Wanted, read_file
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.parallel import Progress, Task, Workers
from npusim.result.records import crc32_of
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, build, settle
from npusim.simulator.scores import Scores, scores_of
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.evaluate.dataset import Dataset, File, Sample, check_count
from npusim.studies.evaluate.folders import open_folder
from npusim.studies.evaluate.scoring import best_classes
from npusim.studies.evaluate.stacks import open_stack
from npusim.studies.evaluate.truth import Labeller, Truth
from npusim.studies.workers import compile_all

_BATCH_SAMPLES = 32
_BATCH_BYTES = 1 << 18  # of tensors; large samples are slow enough to travel alone


class Answer(NamedTuple):
    outputs: list[Array]
    crc32: list[str]
    top_classes: list[int]  # empty if no output is a row of scores
    input_notes: list[str]
    changes: set[Change]  # that were made to the inputs


@dataclass(frozen=True)
class LoadedModel:
    """A target's first job, ready to send to workers."""

    setup: Setup
    built: Mapping[Build, Compiled]
    name: str
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    scores: Sequence[Scores]  # for each output
    findings: Sequence[Finding]  # what is known of it on this platform before it runs


@dataclass(frozen=True)
class Evaluation:
    model: LoadedModel
    path: Path
    dataset: Dataset
    truth: Truth

    def answers(self, workers: Workers, progress: Progress) -> Iterator[Answer]:
        """The first bad sample ends it, whichever worker meets one first."""
        tensors = *self.model.inputs, *self.model.outputs
        sample_bytes = sum(tensor.size_bytes for tensor in tensors) or 1
        size = max(1, min(_BATCH_SAMPLES, _BATCH_BYTES // sample_bytes))
        count, samples = ceil(self.dataset.count / size), self.dataset.samples()
        start = partial(_answerer, self.model.setup, self.model.built, self.truth.output)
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


def load_model(target: Target, workers: Workers) -> LoadedModel:
    target.scenario()  # so that a mistake in any job is reported
    first = {**target.table["jobs"][0], "input": (), "expected": ()}
    cache = Cache()
    setup = settle(replace(target, table={**target.table, "jobs": [first]}), cache)
    built, [file] = {}, setup.files
    for each, outcome in compile_all(workers, [file.build] if file.build else []):
        if isinstance(outcome, NpusimError):
            with blaming(file.source):
                raise outcome
        built[each] = outcome
    simulator = Simulator(build(setup, cache, built))
    [workload] = simulator.workloads
    if not workload.model.inputs:
        raise BadInput(f"{file.source}: the model has no input for a data set to feed")
    ends = workload.model.inputs, workload.model.outputs
    return LoadedModel(setup, built, workload.name, *ends, scores_of(workload), simulator.findings)


@contextmanager
def open_evaluation(
    model: LoadedModel,
    path: Path,
    labels_path: Path | None,
    classes_path: Path | None,
    others: Collection[Path],
) -> Iterator[Evaluation]:
    """`others` are files that are no samples, even if they lie among them."""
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
        labeller = Labeller(path, dataset, model.outputs, model.scores, limits)
        yield Evaluation(model, path, dataset, labeller.truth(labels_path, classes_path))


def _answerer(
    setup: Setup, built: Mapping[Build, Compiled], scores: int | None
) -> Callable[[list[Sample]], list[Answer | NpusimError]]:
    # A model that overflows a memory has failed its check, and its outputs are still of use.
    roomy = replace(setup, platform=setup.platform.model_copy(update={"enforce_sizes": False}))
    simulator, limits = Simulator(build(roomy, Cache(), built)), setup.scenario.limits

    def answer(sample: Sample) -> Answer | NpusimError:
        try:
            inputs = list(_inputs(sample, simulator.inputs, limits))
            simulator.reset()
            # The evaluation carries these checks itself.
            with warnings.catch_warnings(action="ignore", category=FailedCheck):
                outputs = simulator.infer([each.array for each in inputs])
        except NpusimError as error:
            return error
        top = [] if scores is None else best_classes(outputs[scores], simulator.outputs[scores])
        crcs = list(map(crc32_of, outputs))
        changes = {change for each in inputs for change in each.changes}
        return Answer(outputs, crcs, top, [each.note for each in inputs], changes)

    return lambda batch: list(map(answer, batch))


def _inputs(sample: Sample, tensors: Sequence[Tensor], limits: Limits) -> Iterator[Input]:
    for index, part in enumerate(sample):
        wanted = Wanted(tensors, [index] if len(sample) > 1 else range(len(tensors)), "input")
        if isinstance(part, File):
            yield from read_file(part.data, part.suffix, wanted, limits)
        else:
            yield fit(part, wanted.only())
