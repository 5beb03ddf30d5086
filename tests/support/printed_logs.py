"""Logs in the formats that we print, of made-up inferences."""

import numpy as np

from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.job import InferenceJob, Invocation, Startup
from firmware_model.driver.pmu import PmuMonitor
from firmware_model.runtime.model import Model, Subgraph
from firmware_model.runtime.runner import ProfilerEvent
from firmware_model.runtime.tensor import Slot, Tensor
from npusim.arch.spec import GENERATIONS

ACTIVE, IDLE, ARENA_BYTES, CPU_CYCLES = 123_456, 789, 4321, 130_500
EVENTS = (ProfilerEvent("ethos-u", 125_000), ProfilerEvent("SOFTMAX", 5500))


def noise(*shape, dtype=np.int8):
    return np.random.default_rng(shape).integers(-128, 128, shape).astype(dtype)


def inference_of(outputs, log_format="core-22.02", *, product=0, **job):
    slots, address = [], 0x31000000
    for array in outputs:
        slots.append(Slot(Tensor("output", array.shape, array.dtype), address, array))
        address += array.nbytes
    monitor = None
    if product is not None:
        events = dialect_of(log_format).pmu_events.get(GENERATIONS[product], ())
        monitor = PmuMonitor(None, 0, GENERATIONS[product], events)
        known = {"NPU_ACTIVE": ACTIVE, "NPU_IDLE": IDLE}
        monitor.counts.update({name: known.get(name, 1000 + n) for n, name in enumerate(events)})
        monitor.cycles, monitor.invocations = ACTIVE + IDLE, 1
    return Invocation(InferenceJob("kws", **job), slots, ARENA_BYTES, EVENTS, CPU_CYCLES, monitor)


def uart(text):
    return text.replace("\n", "\r\n").encode()


def printed(log_format, outputs, **settings):
    dialect, invocation = dialect_of(log_format), inference_of(outputs, log_format, **settings)
    inputs = [Tensor("input", array.shape, array.dtype) for array in invocation.job.inputs]
    tensors = (*inputs, *(slot.tensor for slot in invocation.outputs))
    indices = tuple(range(len(tensors)))
    model = Model((Subgraph(tensors, (), indices[: len(inputs)], indices[len(inputs) :]),))
    opening = dialect.opening(invocation.job, Startup(model, 0x31000000, ARENA_BYTES))
    return uart(opening + dialect.report(invocation))
