"""What each of TFLite Micro's kernels asks of the arena, on a 32-bit target with CMSIS-NN."""

import struct
from contextlib import suppress
from dataclasses import replace

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.validation import FAULTS, MAX_TENSOR_BYTES
from firmware_model.tflm.requests import cmsis_nn, portable, signal
from firmware_model.tflm.requests.request import Layer, Request
from firmware_model.tflm.requests.structs import OPTIONS_BYTES, STATE_BYTES

_KERNELS = cmsis_nn.KERNELS | portable.KERNELS | signal.KERNELS


def options_bytes(operator: Operator) -> int:
    return OPTIONS_BYTES.get(operator.name, 0)


def request_of(operator: Operator, subgraph: Subgraph, *, helium: bool) -> Request:
    """Return what a kernel allocates. An unknown or malformed operator gets only its state."""
    layer = Layer(operator, subgraph, helium)
    asked = Request(opened=layer.operands)
    if operator.name in _KERNELS:
        with suppress(struct.error, AssertionError, RecursionError, *FAULTS):
            found = _KERNELS[operator.name](layer)
            if min(found.at_init + found.at_prepare + found.scratch, default=0) >= 0:
                # The planner counts in 64 bits.
                scratch = tuple(min(size_bytes, MAX_TENSOR_BYTES) for size_bytes in found.scratch)
                asked = replace(found, scratch=scratch)
    if operator.name in STATE_BYTES:
        asked = replace(asked, at_init=(STATE_BYTES[operator.name], *asked.at_init))
    return asked
