"""Load a model for a data set, and list the ways in which its outputs could be read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

from firmware_model.runtime.tensor import Tensor
from npusim.config.base import Settings
from npusim.config.limits import Limits
from npusim.config.platform import NO_NPU
from npusim.errors import BadInput, NpusimError, blaming
from npusim.findings import Finding
from npusim.inputs.fit import describe, long_axes, real_range, usable_quantization
from npusim.models.fitting import Build
from npusim.models.vela import Compiled
from npusim.parallel import Workers
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Setup, build, read_model, settle
from npusim.simulator.scores import Scores, scores_of, sigmoids_of
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.evaluate.reading import Form, Reading
from npusim.studies.workers import builds_of, compile_all


@dataclass(frozen=True)
class LoadedModel:
    """A target's first job, ready to send to workers."""

    setup: Setup
    built: Mapping[Build, Compiled]
    name: str
    inputs: Sequence[Tensor]  # those that the data set feeds
    outputs: Sequence[Tensor]
    scores: Sequence[Scores]  # for each output
    sigmoids: Sequence[bool]  # for each output
    has_state: bool
    findings: Sequence[Finding]  # what is known of it on this platform before it runs
    state: Mapping[int, int] = field(default_factory=dict)  # inputs, and the outputs that feed them

    def with_state(self, pairs: Sequence[tuple[int, int]]) -> "LoadedModel":
        """In each pair, an output becomes an input of the next step."""
        state: dict[int, int] = {}
        for output, index in pairs:
            with blaming(f"--state {output}:{index}"):
                if output >= len(self.outputs) or index >= len(self.inputs):
                    raise BadInput(
                        f"{self.name} has outputs 0 to {len(self.outputs) - 1}, "
                        f"and inputs 0 to {len(self.inputs) - 1}"
                    )
                ends = self.outputs[output], self.inputs[index]
                if prod(ends[0].shape) != prod(ends[1].shape):
                    raise BadInput(", but ".join(map(describe, ends)))
                if state.setdefault(index, output) != output:
                    raise BadInput("another output feeds that input already")
        if not (fed := [each for index, each in enumerate(self.inputs) if index not in state]):
            raise BadInput("--state leaves no input for the data set to feed")
        return replace(self, inputs=fed, state=state)

    def readings(self, only: int | None = None) -> list[Reading]:
        """List the ways to read the outputs, or `only` that one, with the likeliest first."""
        if only is not None and only >= len(self.outputs):
            last = len(self.outputs) - 1
            raise BadInput(f"--scores-output {only}: {self.name} has outputs 0 to {last}")
        outputs = [n for n in range(len(self.outputs)) if n not in self.state.values()]
        found = (each for n in (outputs if only is None else [only]) for each in self._readings(n))
        order = Form.SIGMOID, Form.CLASSES, Form.VALUE, Form.ERROR
        return sorted(
            found,
            key=lambda r: (not r.are_probabilities, order.index(r.form), -self.scores[r.output]),
        )

    def _readings(self, output: int) -> Iterator[Reading]:
        tensor, scores = self.outputs[output], self.scores[output]
        size, quantization = prod(tensor.shape), usable_quantization(tensor)
        if scores is not Scores.NO:
            yield Reading(Form.CLASSES, output, size, scores is Scores.PROBABILITIES)
        if self.sigmoids[output]:
            yield Reading(Form.SIGMOID, output, cutoff=0.5)
        elif size == 1 and (quantization or tensor.dtype.kind == "f"):
            can_be_logit = not quantization or real_range(quantization, tensor.dtype)[0] < 0
            yield Reading(Form.VALUE, output, cutoff=0.0 if can_be_logit else None)
        elif size > 1 and scores is not Scores.PROBABILITIES:
            for index, each in enumerate(self.inputs):
                axes = long_axes(each.shape), long_axes(tensor.shape)
                if prod(each.shape) == size and (axes[0] == axes[1] or [size] in axes):
                    yield Reading(Form.ERROR, output, input=index)


def load_model(target: Target, workers: Workers) -> LoadedModel:
    target.scenario()  # so that a mistake in any job is reported
    cache = Cache()
    setup = settle(first_job(target), cache)
    built, [file] = {}, setup.files
    for each, outcome in compile_all(workers, builds_of([file])):
        if isinstance(outcome, NpusimError):
            with blaming(file.source):
                raise outcome
        built[each] = outcome
    return loaded(setup, built, cache)


def load_reference(source: Path | Settings, limits: Limits, workers: Workers) -> LoadedModel:
    """A source model runs on the CPU, so that Vela has no part in what it gives."""
    target = Target.of(source).with_settings({"limits": limits.model_dump(exclude_unset=True)})
    scenario = target.scenario()
    target.check_paths(scenario)
    given = read_model(scenario.jobs[0], target, limits, Cache())
    if given.file.kind == "tflite" and not given.programs and not scenario.cores:
        target = target.on(None, NO_NPU, None, None)
    return load_model(target, workers)


def first_job(target: Target) -> Target:
    """Keep only the first job, which then follows no other and has no inputs of its own."""
    first = {**target.table["jobs"][0], "input": (), "expected": (), "after": None, "every": 1}
    return replace(target, table={**target.table, "jobs": [first]})


def loaded(setup: Setup, built: Mapping[Build, Compiled], cache: Cache) -> LoadedModel:
    simulator = Simulator(build(setup, cache, built))
    [workload] = simulator.workloads
    if not workload.model.inputs:
        raise BadInput(f"{workload.source}: the model has no input for a data set to feed")
    ends = workload.model.inputs, workload.model.outputs
    judged = scores_of(workload), sigmoids_of(workload)
    known = (workload.file.model or workload.model).has_state, simulator.findings
    return LoadedModel(setup, built, workload.name, *ends, *judged, *known)
