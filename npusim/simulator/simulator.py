"""The library's front door."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.job import InferenceJob
from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.base import Settings
from npusim.config.scenario import with_program
from npusim.config.vela_words import with_vela_options
from npusim.errors import BadInput, FailedCheck
from npusim.findings import Finding, Severity
from npusim.inputs import Input, Source, fit_array, load_expected, load_inputs
from npusim.models import weight_cache
from npusim.result import checks
from npusim.result.checks import Tolerance, tolerance_of
from npusim.result.records import Result
from npusim.simulator.board import Board, Outcome
from npusim.simulator.boards import Boarded, boards_of
from npusim.simulator.cache import Cache
from npusim.simulator.findings.build import of_workload
from npusim.simulator.findings.known import known_findings
from npusim.simulator.loader import Design, build, settle
from npusim.simulator.occupancy import Occupied, occupied
from npusim.simulator.results import result_of, with_verdicts
from npusim.simulator.target import Target
from npusim.soc.prepared import EngineFor, no_engine


class _Request(NamedTuple):
    """A job's inference, with what its outputs are held against."""

    job: InferenceJob
    input_notes: list[str]
    expected: list[Input]
    tolerances: list[Tolerance]

    def verdicts(self, outputs: Sequence[Array]) -> list[Finding]:
        rows = zip(outputs, self.expected, self.tolerances, strict=False)
        return [
            checks.expected_check(index, output, wanted.array, tolerance, wanted.clipped)
            for index, (output, wanted, tolerance) in enumerate(rows)
        ]


class Simulator:
    """A model, a described `Network` or a scenario, on a platform.

    `settings` overrides scenario keys, as in `{"platform.npu_mhz": 400}`. State such as an
    LSTM's is kept from one inference to the next, until `reset`.
    """

    def __init__(
        self,
        target: "str | PathLike[str] | Settings | Target | Design",
        platform: "str | PathLike[str] | None" = None,
        npu: str | None = None,
        memory_mode: str | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        method: str | None = None,
        tensors: "str | PathLike[str] | None" = None,
        vela_options: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(design := target, Design):
            settings = with_program(with_vela_options(settings, vela_options), method, tensors)
            chosen, cache = Target.of(design).on(platform, npu, memory_mode, settings), Cache()
            design = build(settle(chosen, cache), cache)
        self._setup, self._cache, self.workloads = design.setup, design.cache, design.workloads
        self.target, self.scenario = self._setup.target, self._setup.scenario
        self.platform, self.platforms = self._setup.platform, self._setup.platforms
        self.inputs: list[Tensor] = self.workloads[0].model.inputs
        self.outputs: list[Tensor] = self.workloads[0].model.outputs

    def with_settings(self, settings: Mapping[str, Any]) -> "Simulator":
        """Another simulator that reuses what this one has compiled, decoded and timed."""
        return self.with_target(self.target.with_settings(settings))

    def with_target(self, target: Target) -> "Simulator":
        return Simulator(build(settle(target, self._cache), self._cache))

    def with_model(self, number: int, tflite: bytes) -> "Simulator":
        """Another simulator, in which a job's source model is replaced and built as that was."""
        files = list(self._setup.files)
        wanted = files[number].build
        assert wanted
        files[number] = files[number]._replace(data=tflite, build=wanted._replace(source=tflite))
        return Simulator(build(replace(self._setup, files=tuple(files)), self._cache))

    @property
    def names_platform(self) -> bool:
        return self._setup.names_platform

    @property
    def occupancy(self) -> list[Occupied]:
        """Each memory that is in use, with all that it holds."""
        return occupied(self.workloads, self._setup)

    def infer(self, inputs: Sequence[Any], out: Sequence[Array] | None = None) -> list[Array]:
        """The outputs alone, with no timing: the fast path. They go into `out` if it is given."""
        if len(inputs := _listed(inputs)) != len(self.inputs):
            raise BadInput(f"the model has {len(self.inputs)} inputs, and got {len(inputs)}")
        _check_out(out, self.outputs)
        outputs = self.board.infer(list(map(fit_array, inputs, self.inputs)))
        self._weights.save()
        while self._unsaid_failures:
            failed = self._unsaid_failures.pop(0)
            warnings.warn(f"{failed.name} failed: {failed.text}", FailedCheck, stacklevel=2)
        return _deliver(outputs, out)

    def run(
        self,
        inputs: Sequence[Source] | None = None,
        expected: Sequence[Source] | None = None,
        out: Sequence[Array] | None = None,
    ) -> Result:
        """Outputs, timing and the UART's text. What is given replaces the first job's own."""
        _check_out(out, self.outputs)
        for name, given, tensors in (
            ("inputs", inputs, self.inputs),
            ("expected", expected, self.outputs),
        ):
            if isinstance(given, list | tuple) and tensors and not given:
                raise BadInput(f"{name} is empty; give one for each tensor, or leave it out")
        requests = [self._request(0, inputs, expected)]
        requests += map(self._request, range(1, len(self.workloads)))
        outcomes, verdicts = [], []
        for number, request in enumerate(requests):
            board, place = self._boards[number]
            outcome = board.run_alone(place, request.job, dialect_of(self.scenario.log_format))
            inference = replace(outcome.inference, input_notes=request.input_notes)
            outcomes.append(outcome._replace(inference=inference))
            verdicts += self._of(number, request.verdicts(inference.outputs))
        self._weights.save()
        result = self._result(outcomes, verdicts)
        if out is None or not result.outputs:
            return result
        return replace(result, outputs=_deliver(result.outputs, out))

    def estimate(self) -> Result:
        """Timing alone: no tensor is computed."""
        dialect = dialect_of(self.scenario.log_format)
        outcomes = [
            board.run_alone(place, InferenceJob(board.workloads[place].name), dialect)
            for board, place in self._new_boards(no_engine)
        ]
        left_out = [
            finding
            for number, job in enumerate(self.scenario.jobs)
            for finding in self._of(number, list(map(checks.not_compared, job.expected)))
        ]
        return self._result(outcomes, left_out)

    def inputs_of(self, number: int, given: Sequence[Source] | None = None) -> list[Array]:
        """The arrays that `run` gives to a job."""
        return list(self._request(number, given).job.inputs)

    def reset(self) -> None:
        """Put the state that is kept between inferences back to its start."""
        for board, _ in self._boards:
            board.reset()

    @cached_property
    def findings(self) -> list[Finding]:
        """What is wrong or doubtful about this design, as far as is known before it runs."""
        return [each for each in self._known if each.severity is not Severity.PASS]

    @property
    def build_settings(self) -> list[Finding]:
        """The kernels to link and the pools' sizes, which even a run of ExecuTorch's shows."""
        if not any(workload.file.kind == "pte" for workload in self.workloads):
            return []
        passed = (each for each in self._known if each.severity is Severity.PASS)
        return [replace(each, severity=Severity.NOTE) for each in passed if each.commands]

    @cached_property
    def _known(self) -> list[Finding]:
        return known_findings(self.workloads, self._setup)

    @property
    def has_expected(self) -> bool:
        """Whether `run` compares any output, with a file or with a bundle's test vector."""
        pairs = zip(self.scenario.jobs, self.workloads, strict=True)
        return any(job.expected or (each.model.bundled and not job.input) for job, each in pairs)

    @cached_property
    def _unsaid_failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]

    @cached_property
    def board(self) -> Board:
        """The first job's."""
        return self._boards[0].board

    @cached_property
    def _boards(self) -> list[Boarded]:
        self._weights.load()
        return self._new_boards(self._cache.prepared.engines())

    @cached_property
    def _weights(self) -> weight_cache.WeightCache:
        return weight_cache.WeightCache(self.workloads, self._cache.prepared.weights)

    def _new_boards(self, engine_for: EngineFor) -> list[Boarded]:
        return boards_of(self._setup, self.workloads, self._cache.prepared, engine_for)

    def _request(
        self,
        number: int,
        inputs: Sequence[Source] | None = None,
        expected: Sequence[Source] | None = None,
    ) -> _Request:
        job, workload = self.scenario.jobs[number], self.workloads[number]
        model, limits = workload.model, self.scenario.limits
        sources, folder = self.target.sources(job.input, inputs)
        bundled = None if len(sources) else model.bundled
        loaded = load_inputs(bundled.inputs if bundled else sources, model.inputs, folder, limits)
        sources, folder = self.target.sources(job.expected, expected)
        if bundled and bundled.inputs:
            loaded = [replace(each, note="the bundled test vector") for each in loaded]
        own = bundled.expected if bundled and not len(sources) else ()
        wanted = load_expected(own or sources, model.outputs, folder, limits)
        allowed = [tolerance_of(self.scenario, t, is_bundled=bool(own)) for t in model.outputs]
        arrays = [each.array for each in loaded]
        in_firmware = [each.array.tobytes() for each in wanted]
        inference = InferenceJob(workload.name, arrays, in_firmware, self.scenario.print_bytes)
        return _Request(inference, [each.note for each in loaded], wanted, allowed)

    def _result(self, outcomes: list[Outcome], verdicts: list[Finding]) -> Result:
        result = result_of(outcomes, [*self.findings, *verdicts], self.workloads, self._setup)
        if self.scenario.is_scheduled and not any(outcome.failure for outcome in outcomes):
            from npusim.simulator.schedule.releases import scheduled

            result = scheduled(result, self._new_boards(no_engine), self._setup)
        return with_verdicts(result, outcomes, self.workloads, self._setup)

    def _of(self, number: int, findings: list[Finding]) -> list[Finding]:
        return of_workload(self.workloads[number], self._setup, findings)


def _listed(inputs: Sequence[Any]) -> Sequence[Any]:
    """A bare array is one input, not a list of its rows."""
    is_one = isinstance(inputs, np.ndarray | bytes | Mapping) or not isinstance(inputs, Collection)
    return [inputs] if is_one else inputs


def _check_out(out: Sequence[Array] | None, tensors: Sequence[Tensor]) -> None:
    if out is None:
        return
    if len(out := _listed(out)) != len(tensors):
        raise BadInput(f"the model has {len(tensors)} outputs, and out has {len(out)}")
    for index, (array, tensor) in enumerate(zip(out, tensors, strict=True)):
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise BadInput(f"out[{index}] must be a writeable numpy array")
        axes = [[size for size in shape if size != 1] for shape in (array.shape, tensor.shape)]
        is_flat = array.shape == (tensor.size_bytes // tensor.dtype.itemsize,)
        if array.dtype != tensor.dtype or not (axes[0] == axes[1] or is_flat):
            given = f"{array.dtype} {list(array.shape)}"
            needed = f"{tensor.dtype} {list(tensor.shape)}"
            raise BadInput(f"out[{index}] is {given}, but output '{tensor.name}' is {needed}")


def _deliver(outputs: list[Array], out: Sequence[Array] | None) -> list[Array]:
    if out is None:
        return [output.copy() for output in outputs]
    for array, output in zip(out := _listed(out), outputs, strict=True):
        array[...] = output.reshape(array.shape)
    return list(out)
