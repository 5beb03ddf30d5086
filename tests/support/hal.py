"""A host with memory and no NPU, for running the interpreter without the simulator."""

import numpy as np

from firmware_model.driver.ethosu import Hooks
from firmware_model.hal import Buffer
from firmware_model.runtime.evaluator import Evaluator, TimingOnly
from firmware_model.tflm.interpreter import Interpreter
from npusim.errors import BadInput


class PlainHal:
    has_io_apart = False

    def __init__(self, area_bytes=1 << 28):
        self._area_bytes = area_bytes
        self._next_address = 0x1000

    def allocate(self, area, size_bytes):
        if size_bytes > self._area_bytes:
            raise BadInput("too large for this host")
        buffer = Buffer(self._next_address, np.zeros(size_bytes, np.uint8))
        self._next_address += size_bytes + -size_bytes % 16
        return buffer

    def cpu_cycles(self):
        return 0


def host_interpreter(model, *, computes=True, loop_limit=100):
    evaluator = (Evaluator if computes else TimingOnly)(loop_limit)
    return Interpreter(model, PlainHal(), None, evaluator)


def infer(interpreter, inputs):
    """The outputs of one inference."""
    for slot, array in zip(interpreter.inputs, inputs, strict=True):
        slot.array[...] = array
    list(interpreter.invoke(Hooks()))
    return [slot.array.copy() for slot in interpreter.outputs]
