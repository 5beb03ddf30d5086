"""A chip with firmware on it: one runtime for each model, and the driver."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from firmware_model.apps import job as app
from firmware_model.driver.ethosu import CachePolicy, Driver, Failure, Hooks
from firmware_model.hal import Task
from firmware_model.runtime.evaluator import Evaluator, TimingOnly
from firmware_model.runtime.runner import Runner
from npusim.arch.areas import Area
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.errors import FirmwareFailure, blaming
from npusim.host.cpu import on_the_wire
from npusim.host.host import Host
from npusim.host.timeline import Timeline
from npusim.models.needs import excess_bytes, memory_use, needs_of
from npusim.models.workload import Workload
from npusim.result import accounting
from npusim.result.energy import energy_uj
from npusim.result.outputs import sha256_of
from npusim.result.records import Inference
from npusim.simulator.scores import Scores, scores_of
from npusim.soc.chip import Chip
from npusim.soc.prepared import EngineFor, Prepared, no_engine
from npusim.soc.spec import chip_spec

if TYPE_CHECKING:
    from firmware_model.apps.program import Program


class Outcome(NamedTuple):
    inference: Inference
    failure: str | None  # why the firmware failed
    notes: list[str]  # about the paths that were timed


def _program(workload: Workload) -> "Program | None":
    if workload.file.kind != "pte":
        return None
    from firmware_model.apps.program import Program
    from firmware_model.executorch.method import Method

    model = workload.model
    return Program(workload.binary, model) if isinstance(model, Method) else None


class Board:
    def __init__(
        self,
        platform: Platform,
        workloads: Sequence[Workload],
        prepared: Prepared,
        limits: Limits,
        engine_for: EngineFor,
        *,
        shares_arena: bool = False,
        evaluator: Evaluator | None = None,
    ) -> None:
        """With `no_engine` the board only keeps time, and its host computes no tensor either."""
        self.platform, self.workloads = platform, workloads
        self._computes = engine_for is not no_engine
        for workload in workloads:
            workload.require_whole(computes=self._computes)
        usual = Evaluator if self._computes else TimingOnly
        self._evaluator = evaluator or usual(limits.loop_iterations)
        chip = Chip(chip_spec(platform, limits), prepared, engine_for)
        self.host = Host(chip, platform, limits, [Area.ARENA] * shares_arena)
        self._arena_address = chip.spec.memories[platform.memory_of(Area.ARENA)].base_address
        self.npu = npu = chip.npus[0] if chip.npus else None
        fast_bytes = platform.fast_memory_bytes
        cache = CachePolicy(platform.driver.cache == "regions", not platform.driver.write_through)
        self._driver = None
        if npu:
            self._driver = Driver(self.host, npu.unit.base_address, npu.unit.irq, fast_bytes, cache)
        self._runtimes = [self._allocate(n + 1, shares_arena) for n in range(len(workloads))]

    def runtime(self, number: int = 0) -> Runner:
        runtime = self._runtimes[number]
        if isinstance(runtime, str):
            raise FirmwareFailure(f"{self.workloads[number].name}: {runtime}")
        return runtime

    def reset(self) -> None:
        for runtime in self._runtimes:
            if not isinstance(runtime, str):
                runtime.reset()

    def infer(self, inputs: Sequence[Array]) -> list[Array]:
        """Run the first model, and return views of its outputs that the next run overwrites."""
        if failure := self.invoke(inputs):
            raise FirmwareFailure(f"{self.workloads[0].name}: {failure}")
        return [slot.array for slot in self.runtime().outputs]

    def invoke(self, inputs: Sequence[Array]) -> str | None:
        """Run the first model, and return why the firmware failed, if it did."""
        runtime = self.runtime()
        for slot, array in zip(runtime.inputs, inputs, strict=True):
            slot.array[...] = array
        failure = self.host.run_untimed(runtime.invoke(Hooks()))
        return self._explained(failure, self.workloads[0]) if failure else None

    def task(
        self, number: int, job: app.InferenceJob, dialect: app.Dialect
    ) -> Task[app.Invocation | Failure]:
        parts = self.runtime(number), self._driver, self.host
        return app.run_inference(
            self._with_program(number, job), dialect, *parts, self._arena_bytes(number)
        )

    def opening(self, number: int, job: app.InferenceJob, dialect: app.Dialect) -> str:
        """What the application prints before the inference, as if this were its only model."""
        used_bytes = None if isinstance(self._runtimes[number], str) else self._arena_bytes(number)
        startup = app.Startup(self.workloads[number].model, self._arena_address, used_bytes)
        return on_the_wire(dialect.opening(self._with_program(number, job), startup))

    def run_alone(self, number: int, job: app.InferenceJob, dialect: app.Dialect) -> Outcome:
        workload, runtime = self.workloads[number], self._runtimes[number]
        dialect = dialect if self._computes else dialect.without_report()
        opening = self.opening(number, job, dialect)
        if isinstance(runtime, str):
            refusal = dialect.allocation_failed(self._with_program(number, job))
            timeline = Timeline(uart=opening + on_the_wire(refusal))
            return Outcome(self._inference(workload, job, None, timeline), runtime, [])
        task = self.task(number, job, dialect)
        with blaming(workload.source):
            invoked, timeline = self.host.run_timed(workload.name, task)
        timeline, notes = replace(timeline, uart=opening + timeline.uart), list(runtime.notes)
        if any(span.execution.guessed for span in timeline.npu):
            notes.append(
                "the command stream branches on data, which a timing-only run does not have: "
                "no conditional branch was taken"
            )
        if isinstance(invoked, Failure):
            failure = self._explained(invoked, workload)
            return Outcome(self._inference(workload, job, None, timeline), failure, notes)
        return Outcome(self._inference(workload, job, invoked, timeline), None, notes)

    def _with_program(self, number: int, job: app.InferenceJob) -> app.InferenceJob:
        return replace(job, program=self.workloads[number].once(_program))

    def _arena_bytes(self, number: int) -> int:
        return needs_of(self.workloads[number], self.platform.has_helium)[Area.ARENA].used_bytes

    def _allocate(self, count: int, shares_arena: bool) -> Runner | str:
        """Start the runtime of the last of the first `count` models, or say why it has no room."""
        platform, workload = self.platform, self.workloads[count - 1]
        uses = memory_use(self.workloads[:count], platform, shares_arena=shares_arena)
        # A fast scratch that is too large is for the driver to refuse.
        if Area.FAST_SCRATCH in uses and platform.fast_memory_bytes:
            fast = uses[Area.FAST_SCRATCH]
            if fast.needed_bytes > fast.size_bytes:
                del uses[Area.FAST_SCRATCH]
        for name in dict.fromkeys(use.memory for use in uses.values()):
            if platform.enforce_sizes and excess_bytes(uses, name, platform) > 0:
                there = [use for use in uses.values() if use.memory == name]
                needs = " and ".join(f"{use.needed_bytes:,} bytes of {use.area}" for use in there)
                size_bytes = platform.memories[name].size_bytes
                return f"{needs} do not fit in {name}, which has {size_bytes:,}"
        with blaming(workload.source):
            return workload.runtime.start(workload.model, self.host, self._driver, self._evaluator)

    def _explained(self, failure: Failure, workload: Workload) -> str:
        if failure.kind == "npu" and self.npu and (fault := self.npu.fault):
            kind = str(fault.status.name).lower().replace("_", " ")
            return f"{kind} at offset {fault.offset} of the command stream: {fault.reason}"
        line = failure.line
        if workload.compiled_for in (None, self.platform.npu):
            return line
        return (
            f"{line}; the model is compiled for {workload.compiled_for}, not {self.platform.npu}: "
            "choose that NPU, or give the uncompiled model"
        )

    def _inference(
        self,
        workload: Workload,
        job: app.InferenceJob,
        invoked: app.Invocation | None,
        timeline: Timeline,
    ) -> Inference:
        platform, outputs = self.platform, invoked.outputs if invoked and self._computes else ()
        npu_cycles = invoked.monitor.cycles if invoked and invoked.monitor else 0
        inference = Inference(
            name=workload.name,
            input_notes=(),
            output_tensors=workload.model.outputs,
            are_scores=[each >= Scores.POSSIBLE for each in workload.once(scores_of)],
            outputs=[slot.array.copy() for slot in outputs],
            latency_ms=None,
            npu=accounting.npu_totals(timeline, platform, npu_cycles),
            host=accounting.host_totals(timeline, platform),
            layers=accounting.layers(timeline, workload, platform),
            uart=timeline.uart,
            timeline=timeline,
            model_sha256=workload.file.sha256,
            inputs_sha256=sha256_of(job.inputs) if self._computes else None,
            platform=platform,
        )
        if not invoked:
            return inference
        latency_ms = timeline.work_end_ps / 1e9
        npu_ms = sum(span.end_ps - span.start_ps for span in timeline.npu) / 1e9
        energy = energy_uj(platform, npu_ms, latency_ms - npu_ms, latency_ms)
        return replace(inference, latency_ms=latency_ms, energy_uj=energy)
