"""Run a model, and perhaps a reference model, on one sample. This is what a worker does."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.errors import FailedCheck, NpusimError, blaming
from npusim.inputs.fit import Change, fit_array, usable_quantization
from npusim.result.outputs import crc32_of
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build
from npusim.simulator.simulator import Simulator
from npusim.studies.evaluate.dataset import Clips, Sample
from npusim.studies.evaluate.feed import Fed, feed
from npusim.studies.evaluate.model import LoadedModel
from npusim.studies.evaluate.reading import Form, Reading, real_values


class Judge(NamedTuple):
    """A model, and how to read its outputs if any of them tells classes apart."""

    model: LoadedModel
    reading: Reading | None


class Answer(NamedTuple):
    outputs: list[Array]  # of a clip's last step
    crc32: list[str]
    top_classes: list[int]  # empty if no output gives a class
    score: float | None  # of class 1, if there are two classes
    steps: int
    input_notes: list[str]
    changes: set[Change]  # that were made to the inputs
    reference: "Answer | None" = None


class Answerer:
    """Answers a batch of samples. A bad sample's answer is its error."""

    def __init__(self, judge: Judge, reference: Judge | None, clips: Clips, samples: int) -> None:
        """`samples` is the size of the data set, which decides whether kernels are compiled."""
        self._own = _Player(judge, clips, samples)
        self._reference = _Player(reference, clips, samples) if reference else None

    def __call__(self, batch: Sequence[Sample]) -> list[Answer | NpusimError]:
        # The evaluation carries these checks itself.
        with warnings.catch_warnings(action="ignore", category=FailedCheck):
            return list(map(self._answer, batch))

    def _answer(self, sample: Sample) -> Answer | NpusimError:
        try:
            fed = self._own.feed(sample)
            answer = self._own.play(fed)
            if not (other := self._reference):
                return answer
            with blaming("--reference"):
                return answer._replace(
                    reference=other.play(other.feed_like(fed) or other.feed(sample))
                )
        except NpusimError as error:
            return error


class _Player:
    """Holds one model's state from step to step."""

    def __init__(self, judge: Judge, clips: Clips, samples: int) -> None:
        self._model, self._reading = judge
        self._clips, setup = clips, judge.model.setup
        # A model that overflows a memory has failed its check, and its outputs are still of use.
        platform = setup.platform.model_copy(update={"enforce_sizes": False})
        roomy = replace(setup, seats=(setup.seats[0]._replace(platform=platform),))
        cache = Cache()
        cache.prepared.payback.announce(samples)
        self._simulator = Simulator(build(roomy, cache, judge.model.built))
        self._reset()

    def feed(self, sample: Sample) -> list[Fed]:
        limits = self._model.setup.scenario.limits
        return feed(sample, self._model.inputs, limits, is_clip=self._clips is Clips.EACH)

    def feed_like(self, others: Sequence[Fed]) -> list[Fed] | None:
        """The real values that another model got, as its integers mean nothing to this one."""
        tensors = self._model.inputs
        if [prod(t.shape) for t in tensors] != [prod(each.tensor.shape) for each in others]:
            return None
        fed = []
        for tensor, other in zip(tensors, others, strict=True):
            given = other.input.array
            if other.given is not None or usable_quantization(other.tensor):
                given = np.stack([other.real(step) for step in range(len(given))])
            steps = np.stack([fit_array(step, tensor) for step in given])
            real = given.reshape(steps.shape) if given.dtype.kind == "f" else None
            fed.append(Fed(tensor, replace(other.input, array=steps), real))
        return fed

    def play(self, fed: Sequence[Fed]) -> Answer:
        if self._clips is not Clips.ONE:
            self._reset()
        reading, values, count = self._reading, [], len(fed[0].input.array)
        for step in range(count):
            outputs = self._infer([each.input.array[step] for each in fed])
            if reading:
                real = real_values(outputs[reading.output], self._model.outputs[reading.output])
                if reading.form is Form.ERROR:
                    real = np.square(real.ravel() - fed[reading.input].real(step).ravel()).mean()
                values.append(real.ravel())
        top, score = reading.verdict(values) if reading else ([], None)
        notes = [each.input.note for each in fed]
        changes = {change for each in fed for change in each.input.changes}
        return Answer(outputs, list(map(crc32_of, outputs)), top, score, count, notes, changes)

    def _reset(self) -> None:
        self._simulator.reset()
        tensors = self._simulator.inputs
        self._state = {
            index: fit_array(np.zeros(tensors[index].shape), tensors[index])
            for index in sorted(self._model.state)
        }

    def _infer(self, inputs: list[Array]) -> list[Array]:
        for index, array in self._state.items():
            inputs.insert(index, array)
        outputs = self._simulator.infer(inputs)
        for index, output in self._model.state.items():
            ends = self._model.outputs[output], self._simulator.inputs[index]
            self._state[index] = _carried(outputs[output], *ends)
        return outputs


def _carried(array: Array, output: Tensor, into: Tensor) -> Array:
    """Converters often give the two ends of a state different scales."""
    real = real_values(array, output) if usable_quantization(output) else array
    return fit_array(real.reshape(into.shape), into)
