"""What each of TFLite Micro's kernels asks of the arena, on a 32-bit target with CMSIS-NN."""

import struct
from contextlib import suppress
from dataclasses import replace

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.validation import FAULTS, MAX_TENSOR_BYTES
from firmware_model.tflm.requests import cmsis_nn, portable, signal
from firmware_model.tflm.requests.request import WORD_BYTES, Layer, Request, elements
from firmware_model.tflm.requests.structs import OPTIONS_BYTES, STATE_BYTES

_KERNELS = cmsis_nn.KERNELS | portable.KERNELS | signal.KERNELS


def options_bytes(operator: Operator) -> int:
    return OPTIONS_BYTES.get(operator.name, 0)


def request_of(
    operator: Operator, subgraph: Subgraph, *, helium: bool, is_portable: bool = False
) -> Request:
    """Return what a kernel allocates. An unknown or malformed operator gets only its state."""
    layer = Layer(operator, subgraph, helium and not is_portable)
    asked = Request(opened=layer.operands)
    if operator.name in _KERNELS:
        with suppress(struct.error, AssertionError, RecursionError, *FAULTS):
            found = _KERNELS[operator.name](layer)
            if is_portable and operator.name in cmsis_nn.KERNELS:
                found = replace(found, scratch=_portable_scratch(layer, found.scratch))
            if min(found.at_init + found.at_prepare + found.scratch, default=0) >= 0:
                # The planner counts in 64 bits.
                scratch = tuple(min(size_bytes, MAX_TENSOR_BYTES) for size_bytes in found.scratch)
                asked = replace(found, scratch=scratch)
    if operator.name in STATE_BYTES:
        asked = replace(asked, at_init=(STATE_BYTES[operator.name], *asked.at_init))
    return asked


def _portable_scratch(layer: Layer, in_library: tuple[int, ...]) -> tuple[int, ...]:
    """The scratch of the portable kernel, for an operator that CMSIS-NN also has."""
    match layer.operator.name:
        case "TRANSPOSE_CONV" if layer.output.dtype == "int8":
            return (WORD_BYTES * elements(layer.output),)
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return in_library[:1] * 4
        case "SVDF" | "TRANSPOSE_CONV":
            return in_library
    return ()
