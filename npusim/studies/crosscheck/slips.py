"""The usual mistakes in how firmware prepares an input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Values

CLEAN = "clean the data cache before Invoke, and check that the NPU can reach the arena"


@dataclass(frozen=True)
class Slip:
    """A mistake in how an input is prepared. `apply` gives None where it cannot be made."""

    name: str
    diagnosis: Diagnosis
    apply: Callable[[Array, Tensor], Array | None]


def slipped(twin: Twin, inputs: Values, slips: Sequence[Slip], only: int | None = None) -> Values:
    arrays = list(inputs.arrays)
    for index, tensor in enumerate(twin.simulator.inputs):
        for slip in slips if only in (None, index) else ():
            if (changed := slip.apply(arrays[index], tensor)) is not None:
                arrays[index] = changed
    return Values(arrays)


def _zero_points(array: Array, tensor: Tensor) -> Array | None:
    if not tensor.quantization or array.dtype.kind not in "iu":
        return None
    return np.full(array.shape, tensor.quantization.zero_point).astype(array.dtype)


def _other_sign(array: Array, _: Tensor) -> Array | None:
    is_bytes = array.dtype.name in ("int8", "uint8")
    return (array.view(np.uint8) ^ 0x80).view(array.dtype) if is_bytes else None


def _red_for_blue(array: Array, _: Tensor) -> Array | None:
    for axis in (-1, -3) if array.ndim >= 3 else ():
        if array.shape[axis] in (3, 4):
            return np.take(array, [2, 1, 0, 3][: array.shape[axis]], axis)
    return None


def _relaid(channels_last: bool, is_undone: bool, advice: str) -> Slip:
    def apply(array: Array, _: Tensor) -> Array | None:
        if array.ndim < 3 or not array.size:
            return None
        image = prod(array.shape[-3:])
        columns = array.shape[-1] if channels_last else image // array.shape[-3]
        matrix = array.reshape(-1, image // columns, columns)
        matrix = matrix.reshape(-1, columns, image // columns) if is_undone else matrix
        return matrix.swapaxes(1, 2).reshape(array.shape)

    return Slip("NCHW and NHWC", Diagnosis(Cause.LAYOUT, advice), apply)


ZEROS = (
    Slip(
        "an input of zeros",
        Diagnosis(
            Cause.ZERO_INPUT,
            "The board's outputs are those of an input of zero bytes, so yours never reached the "
            f"network. Write the input tensor after AllocateTensors; {CLEAN}.",
        ),
        lambda array, _: np.zeros_like(array),
    ),
    Slip(
        "an input of zeros",
        Diagnosis(
            Cause.ZERO_INPUT,
            "The board's outputs are those of an input that is all zero point: real zeros, such "
            "as silence or a black frame. Check the sensor and what feeds the quantiser.",
        ),
        _zero_points,
    ),
)
_AS_NCHW = "The board's outputs are those of the input written as NCHW, where the tensor is NHWC."
_AS_NHWC = "The board's outputs are those of the input written as NHWC, where the tensor is NCHW."
_ONCE_MORE = (
    "The board's outputs are those of the input reordered from {}. Either the board reorders it "
    "once too often, or the input given here still needs that."
)
PREPARATION = (
    Slip(
        "uint8 for int8",
        Diagnosis(
            Cause.UINT8_INPUT,
            "The board's outputs are those of the input with every byte 128 off: uint8 given as "
            "int8, or the reverse. Subtract 128 from each uint8 value for an int8 tensor, once.",
        ),
        _other_sign,
    ),
    Slip(
        "RGB and BGR",
        Diagnosis(
            Cause.CHANNEL_ORDER,
            "The board's outputs are those of the input with red and blue exchanged (BGR for "
            "RGB). Swap the first and third channels of each pixel.",
        ),
        _red_for_blue,
    ),
    _relaid(True, False, f"{_AS_NCHW} Interleave the channels."),
    _relaid(False, False, f"{_AS_NHWC} Write each channel as a plane."),
    _relaid(True, True, _ONCE_MORE.format("NCHW to NHWC")),
    _relaid(False, True, _ONCE_MORE.format("NHWC to NCHW")),
)
SLIPS = (*ZEROS, *PREPARATION)
