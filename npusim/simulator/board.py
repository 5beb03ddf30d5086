"""A chip with firmware on it: one interpreter for each model, and the driver."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from firmware_model.apps import job as app
from firmware_model.driver.ethosu import Driver
from firmware_model.errors import FirmwareFailure, blaming
from firmware_model.hal import Area, Array, Task
from firmware_model.tflm.interpreter import Interpreter
from firmware_model.tflm.memory import OutOfMemory
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.result import accounting
from npusim.result.records import Inference, MemoryUse, sha256_of
from npusim.soc.chip import Chip, Thread, Timeline
from npusim.soc.cpu import on_the_wire
from npusim.soc.npu import Prepared
from npusim.workload.loader import Workload


class Outcome(NamedTuple):
    inference: Inference
    failure: str | None  # why the firmware failed
    notes: list[str]


class _NoRoom(NamedTuple):
    error: OutOfMemory
    free_bytes: int  # that the area could have had
    reason: str


class Board:
    """With `computes` false, it keeps time and works out no tensor."""

    def __init__(
        self,
        platform: Platform,
        workloads: Sequence[Workload],
        prepared: Prepared,
        limits: Limits,
        *,
        computes: bool,
        shared: Collection[Area] = (),
    ) -> None:
        self.platform, self.workloads, self._computes = platform, workloads, computes
        self.chip = Chip(platform, prepared, limits, computes=computes, shared=shared)
        self._driver = Driver(self.chip) if self.chip.npu else None
        self._interpreters = [self._allocate(workload, limits) for workload in workloads]

    def interpreter(self, number: int = 0) -> Interpreter:
        interpreter = self._interpreters[number]
        if isinstance(interpreter, _NoRoom):
            raise FirmwareFailure(f"{self.workloads[number].name}: {interpreter.reason}")
        return interpreter

    def reset(self) -> None:
        for interpreter in self._interpreters:
            if isinstance(interpreter, Interpreter):
                interpreter.reset()

    def infer(self, inputs: Sequence[Array]) -> list[Array]:
        """The first model's outputs, as views that the next inference overwrites."""
        interpreter = self.interpreter()
        for slot, array in zip(interpreter.inputs, inputs, strict=True):
            slot.array[...] = array
        if self._driver:
            self._driver.monitor = None
        succeeded, uart = self.chip.run_untimed(interpreter.invoke())
        if not succeeded:
            raise FirmwareFailure(
                f"{self.workloads[0].name}: {self._failure(self.workloads[0], uart)}"
            )
        return [slot.array for slot in interpreter.outputs]

    def task(
        self, number: int, job: app.InferenceJob, dialect: app.Dialect
    ) -> Task[app.Inference | None]:
        return app.run_inference(job, dialect, self.interpreter(number), self._driver, self.chip)

    def run_alone(self, number: int, job: app.InferenceJob, dialect: app.Dialect) -> Outcome:
        workload, interpreter = self.workloads[number], self._interpreters[number]
        if isinstance(interpreter, _NoRoom):
            error, free_bytes, reason = interpreter
            log = app.out_of_memory_log(job, dialect, workload.model, error, free_bytes)
            timeline = Timeline(uart=on_the_wire(log))
            return Outcome(self._inference(workload, job, None, timeline), reason, [])
        task = self.task(number, job, dialect if self._computes else dialect.without_report())
        with blaming(workload.source):
            [invoked], timeline = self.chip.run_timed([Thread(workload.name, 0, task)])
        notes = [*filter(None, [workload.note]), *interpreter.notes]
        if any(span.execution.guessed for span in timeline.npu):
            notes.append(
                "the command stream branches on data, which a timing-only run does not have: "
                "no conditional branch was taken"
            )
        failure = None if invoked else self._failure(workload, timeline.uart)
        return Outcome(self._inference(workload, job, invoked, timeline), failure, notes)

    def memory_use(self) -> list[MemoryUse]:
        memory, platform = self.chip.memory, self.platform
        names = {area: platform.memory_of(area) for area in Area if memory.used_bytes[area]}
        return [
            MemoryUse(
                area.value,
                name,
                memory.used_bytes[area],
                1024 * platform.memories[name].size_kib,
                not memory.overflows(name),
            )
            for area, name in names.items()
        ]

    def _allocate(self, workload: Workload, limits: Limits) -> Interpreter | _NoRoom:
        try:
            with blaming(workload.source):
                return Interpreter(
                    workload.model,
                    self.chip,
                    self._driver,
                    computes=self._computes,
                    loop_limit=limits.loop_iterations,
                )
        except OutOfMemory as error:
            full = [use for use in self.memory_use() if not use.fits]
            needs = " and ".join(f"{use.used_bytes:,} bytes of {use.area}" for use in full)
            reason = f"{needs} do not fit in {full[0].memory}, which has {full[0].size_bytes:,}"
            others = sum(use.used_bytes for use in full if use.area != error.area.value)
            return _NoRoom(error, max(0, full[0].size_bytes - others), reason)

    def _failure(self, workload: Workload, uart: str) -> str:
        npu = self.chip.npu
        if "occured" in uart and npu and npu.fault:
            fault = npu.fault
            kind = str(fault.status.name).lower().replace("_", " ")
            return f"{kind} at offset {fault.offset} of the command stream: {fault.reason}"
        line = next((line for line in uart.splitlines() if "E: " in line), "Invoke failed")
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
        invoked: app.Inference | None,
        timeline: Timeline,
    ) -> Inference:
        platform, has_outputs = self.platform, invoked and self._computes
        npu_cycles = invoked.monitor.cycles if invoked and invoked.monitor else 0
        inference = Inference(
            name=workload.name,
            input_notes=(),
            output_tensors=workload.model.outputs,
            outputs=[slot.array.copy() for slot in invoked.outputs]
            if invoked and has_outputs
            else [],
            latency_ms=None,
            npu=accounting.npu_totals(timeline, platform, npu_cycles),
            host=accounting.host_totals(timeline, platform),
            layers=accounting.layers(timeline, workload, platform),
            uart=timeline.uart,
            timeline=timeline,
            model_sha256=workload.file.sha256,
            inputs_sha256=sha256_of(job.inputs) if self._computes else None,
        )
        return replace(inference, latency_ms=timeline.work_end_ps / 1e9) if invoked else inference
