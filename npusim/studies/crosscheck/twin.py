"""The simulated twin of one job on the board: its state, its outputs and its timing."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary

from npusim.config.platform import SRAM_ONLY
from npusim.errors import FailedCheck, FirmwareFailure
from npusim.findings import Finding, Kind, unchecked
from npusim.inputs import Source
from npusim.logs import LoggedInference
from npusim.program.operations import Branch
from npusim.result.records import Result
from npusim.simulator.board import Board
from npusim.simulator.simulator import Simulator
from npusim.soc.prepared import Prepared
from npusim.studies.crosscheck.feed import Feed
from npusim.studies.crosscheck.scores import with_meaning
from npusim.studies.crosscheck.values import Turn, Values

_HISTORY_INFERENCES, _HISTORY_BYTES = 256, 32 << 20  # that a replay of state may run again
_LARGEST_BUDGET_KIB = 1 << 22
_JOB_KEYS = ("name", "model", "network", "method", "tensors", "input", "expected")


class Twin:
    def __init__(
        self,
        simulator: Simulator,
        findings: Sequence[Finding],
        classes: Sequence[str],
        inputs: Sequence[Source],
        expected: Sequence[Source],
        *,
        keep_state: bool,
    ) -> None:
        """`findings` is what is known of this job, and of all jobs together, before they run."""
        self.simulator, self.workload = simulator, simulator.workloads[0]
        self.findings, self.classes = findings, classes
        self.has_state = self.workload.model.has_state
        self.keeps_state = keep_state and self.has_state
        self.feed, self.turns = Feed(simulator, inputs, expected), 0
        self._earlier: tuple[Values, ...] | None = ()
        self._outputs: WeakKeyDictionary[Values, Values] = WeakKeyDictionary()  # by their inputs
        self._timed: tuple[Values | None, Result] | None = None

    @cached_property
    def failure(self) -> str | None:
        """Why the simulated firmware cannot run the model, if it cannot."""
        check = next(check for check in self._estimate.checks if check.kind is Kind.FIRMWARE)
        return None if check.passed else check.detail

    @property
    def has_clock(self) -> bool:
        """Whether the user has named the board or its clock, on which a time depends."""
        return bool({"preset", "npu_mhz"} & self.simulator.scenario.platform.keys())

    @cached_property
    def output_addresses(self) -> list[int]:
        return [slot.address for slot in self.simulator.board.runtime().outputs]

    def reading_of(self, logged: LoggedInference) -> LoggedInference:
        """The inference with what the log leaves to the model: sizes, scales and classes."""
        outputs = self.simulator.outputs
        sized = logged.with_output_sizes([tensor.size_bytes for tensor in outputs])
        return with_meaning(sized, outputs, self.classes)

    def first_outputs(self, inputs: Values) -> Values:
        """Return the outputs of an inference that follows a reset."""
        if inputs not in self._outputs:
            self._outputs[inputs] = self.replay([inputs])
        return self._outputs[inputs]

    def runs_in(self, logged: LoggedInference) -> int:
        """How many inferences shape the outputs. ExecuTorch's runner prints those of its last."""
        repeats = self.has_state and logged.dialect == "executorch"
        return min(max(logged.inferences, 1), _HISTORY_INFERENCES) if repeats else 1

    def outputs_after(self, inputs: Values, runs: int) -> Values:
        return self.first_outputs(inputs) if runs == 1 else self.replay([inputs] * runs)

    def forget(self) -> None:
        """The board was reset, so the model's state starts afresh."""
        if self.keeps_state:
            self.simulator.reset()
        self._earlier = ()

    def take_turn(self, inputs: Values, runs: int) -> Turn:
        if self.keeps_state:
            for _ in range(runs):
                outputs = _infer(self.simulator, inputs)
        else:
            outputs = self.outputs_after(inputs, runs)
        turn = Turn(inputs, outputs, self._earlier)
        self.turns += 1
        if self.has_state and self._earlier is not None:
            count = len(self._earlier) + 1
            size_bytes = count * sum(map(len, inputs.data))
            fits = count <= _HISTORY_INFERENCES and size_bytes <= _HISTORY_BYTES
            self._earlier = (*self._earlier, inputs) if fits else None
        return turn

    def history(self, turn: Turn) -> Sequence[Values] | None:
        """Return the earlier inputs that shaped a turn's state, or None if they were not kept."""
        return turn.earlier if self.keeps_state else ()

    def replay(self, sequence: Sequence[Values]) -> Values:
        """The last outputs of these inferences after a reset. The twin's own state is untouched."""
        self._spare.reset()
        for inputs in sequence:
            outputs = _infer(self._spare, inputs)
        return outputs

    def leftovers(self, inputs: Values) -> Values:
        """What the inputs' place in the arena holds after an inference, which reuses it."""
        self.replay([inputs])
        return Values([slot.array.copy() for slot in self._spare.board.runtime().inputs])

    def unwritten_outputs(self, inputs: Values, before: Values | None) -> Values:
        """What the outputs' place holds once the inputs are written, as the CPU last saw it."""
        interpreter = self._spare.board.runtime()
        for index, slot in enumerate(interpreter.outputs):
            if slot.tensor.data is None:
                slot.array[...] = before.arrays[index] if before else 0
        for slot, array in zip(interpreter.inputs, inputs.arrays, strict=True):
            slot.array[...] = array
        return Values([slot.array.copy() for slot in interpreter.outputs])

    def without_npu(self, sequence: Sequence[Values]) -> Iterator[Values]:
        """Each inference's outputs, if the host's operators never see what the NPU writes."""
        simulator = self.simulator
        limits = simulator.scenario.limits
        board = Board(simulator.platform, simulator.workloads, Prepared(), limits, lambda _: None)
        with suppress(FirmwareFailure):  # such as an index out of range
            for inputs in sequence:
                yield Values([array.copy() for array in board.infer(inputs.arrays)])

    def timing(self, inputs: Values) -> Result:
        if not self._branches:
            return self._estimate
        if self._timed is None or self._timed[0] is not inputs:
            self._spare.reset()
            self._timed = inputs, self._spare.run(list(inputs.arrays) or None)
        return self._timed[1]

    @cached_property
    def on_second_port(self) -> "Twin | None":
        """The twin that reads a model in SRAM through port 1, if the user has left the port open.

        The driver's build chooses the port, and a model's file does not say which it is.
        """
        platform, stated = self.simulator.platform, self.simulator.scenario.platform
        if platform.memory_mode != SRAM_ONLY or {"preset", "sram_only_port"} & stated.keys():
            return None
        other = self.simulator.with_settings({"platform.sram_only_port": 1})
        return Twin(other, (), (), (), (), keep_state=False)

    @cached_property
    def _estimate(self) -> Result:
        return self.simulator.estimate()

    @cached_property
    def _branches(self) -> bool:
        programs = filter(None, self.workload.programs)
        return len(self.workload.model.subgraphs) > 1 or any(
            isinstance(operation, Branch) for each in programs for operation in each.operations()
        )

    @cached_property
    def _spare(self) -> Simulator:
        return self.simulator.with_settings({}) if self.keeps_state else self.simulator


def twins_of(
    simulator: Simulator,
    classes: Sequence[str],
    inputs: Sequence[Source],
    expected: Sequence[Source],
    *,
    keep_state: bool,
) -> list[Twin]:
    """Make a twin for each job, alone on the platform, as a log does not say when they overlapped.

    `inputs` and `expected` take the place of the first job's own.
    """
    twins: list[Twin] = []
    scenario, known = simulator.scenario, list(simulator.findings)
    if scenario.threshold_ms is not None or any(job.deadline_ms for job in scenario.jobs):
        detail = "the scenario's threshold and deadlines were not held against the board"
        known.append(unchecked(Kind.THRESHOLD, detail, "judge them with npusim run"))
    for number, (job, workload) in enumerate(zip(scenario.jobs, simulator.workloads, strict=True)):
        npu = simulator.platforms[number].npu
        table = {key: getattr(job, key) for key in _JOB_KEYS} | {"name": workload.name}
        settings: dict[str, object] = {"jobs": [table], "platform.npu": npu}
        # The board may have more room than its preset, so the sizes must not stop the comparison.
        settings["platform.enforce_sizes"] = False
        if workload.came_compiled:
            settings["platform.sram_budget_kib"] = _LARGEST_BUDGET_KIB
        own = [finding for finding in known if finding.job in ("", workload.name)]
        alone = simulator.with_target(simulator.target.on_own_core(number).with_settings(settings))
        sources = inputs or job.input, expected or job.expected
        twins.append(Twin(alone, own, classes, *sources, keep_state=keep_state))
        inputs = expected = ()
    return twins


def _infer(simulator: Simulator, inputs: Values) -> Values:
    with warnings.catch_warnings(action="ignore", category=FailedCheck):  # the report has them
        return Values(simulator.infer(inputs.arrays))
