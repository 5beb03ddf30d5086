"""The requests of the kernels that call CMSIS-NN, as GCC builds them for speed.

The formulas are those of the kernels' Prepare and of CMSIS-NN's `*_get_buffer_size` functions.
"""

from collections.abc import Callable
from math import fmod
from typing import NamedTuple

from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.requests.request import (
    EVAL_TENSOR_BYTES,
    WORD_BYTES,
    Layer,
    Request,
    elements,
    shape_bytes,
)
from firmware_model.tflm.schema import SAME

_DEPTHWISE_BLOCK_CHANNELS = 124  # CH_IN_BLOCK_MVE
_FEWEST_CHANNELS_TO_REVERSE = 17  # above REVERSE_TCOL_EFFICIENT_THRESHOLD
_SOFTMAX_TABLE_BYTES = 2 * 513
_MATMUL_QUANTIZATION_BYTES = 28
_LSTM_GATES = 4
_LSTM_HIDDEN, _LSTM_CELL = 18, 19


class _Axis(NamedTuple):
    """A convolution along its height or its width."""

    size: int
    taps: int
    outputs: int
    stride: int
    dilation: int
    padding: int  # before the first element


def _axes(layer: Layer) -> tuple[_Axis, _Axis]:
    options = layer.options

    def axis(at: int, stride: int, dilation: int) -> _Axis:
        size, taps = layer.input().shape[at], layer.input(1).shape[at]
        reach = (-(-size // stride) - 1) * stride + (taps - 1) * dilation + 1
        padding = max(reach - size, 0) // 2 if options.padding == SAME else 0
        return _Axis(size, taps, layer.output.shape[at], stride, dilation, padding)

    return (
        axis(1, options.strideH, options.dilationHFactor),
        axis(2, options.strideW, options.dilationWFactor),
    )


def _rounded(value: int, multiple: int) -> int:
    return value + -value % multiple


def _if_any(size_bytes: int) -> tuple[int, ...]:
    return (size_bytes,) if size_bytes else ()


def _multipliers_and_shifts(channels: int) -> tuple[int, int]:
    return WORD_BYTES * channels, WORD_BYTES * channels


def _columns_bytes(depth: int, helium: bool) -> int:
    """An int8 convolution unrolls four columns of bytes, or two of halfwords."""
    return 4 * _rounded(depth, 16 if helium else 4)


def _int8_conv_bytes(y: _Axis, x: _Axis, channels: int, helium: bool) -> int:
    if y.taps == x.taps == y.dilation == x.dilation == 1 and not (y.padding or x.padding):
        return 0
    if helium and y.size == y.taps == x.dilation == 1 and not x.stride * channels % 4:
        # A single row is unrolled only at its padded ends. The remainder keeps its sign, as in C.
        odd = int(fmod((x.outputs - 1) * x.stride + x.taps - x.size, 2))
        left = -(-x.padding // x.stride)
        right = max(1, -(-(x.padding + odd) // x.stride)) if x.padding + odd else 0
        if left + right <= x.outputs:
            return channels * max(x.taps + x.padding, x.taps - 1 + (right if odd else x.padding))
    return _columns_bytes(channels * y.taps * x.taps, helium)


def _conv(layer: Layer) -> Request:
    source, weights = layer.input(), layer.input(1)
    opened = source, weights, layer.output, *layer.operands
    if source.dtype not in ("int8", "int16"):
        return Request(opened=opened)
    (y, x), channels = _axes(layer), source.shape[3]
    if source.dtype == "int8":
        size_bytes = _int8_conv_bytes(y, x, channels, layer.helium)
    else:
        depth = channels * y.taps * x.taps
        size_bytes = 8 * _rounded(depth, 8) if layer.helium else 4 * depth
    kept = _multipliers_and_shifts(weights.shape[0])
    return Request(at_prepare=kept, scratch=_if_any(size_bytes), opened=opened)


def _depthwise_bytes(layer: Layer) -> int:
    (y, x), (batches, _, _, channels) = _axes(layer), layer.input().shape
    weights, outputs = layer.input(1), layer.output.shape[3]
    is_int4 = weights.stored_as == "int4"
    if layer.helium and not is_int4 and channels == 1 < outputs:
        # The layer runs as an ordinary convolution, on a transposed copy of the weights.
        return _int8_conv_bytes(y, x, channels, helium=True) + elements(weights)
    if channels != outputs or not batches == y.dilation == x.dilation == 1:
        return 0
    if layer.helium:
        return 4 * _DEPTHWISE_BLOCK_CHANNELS * y.taps * x.taps
    if not is_int4 and y.taps == x.taps == 3 and max(y.padding, x.padding) <= 1:
        return 0
    return 2 * channels * y.taps * x.taps


def _depthwise(layer: Layer) -> Request:
    source, weights = layer.input(), layer.input(1)
    opened = source, weights, layer.output, *layer.operands
    if source.dtype not in ("int8", "int16"):
        return Request(opened=opened)
    scratch = _if_any(_depthwise_bytes(layer)) if source.dtype == "int8" else ()
    kept = _multipliers_and_shifts(weights.shape[3])
    return Request(at_prepare=kept, scratch=scratch, opened=opened)


def _transpose_conv(layer: Layer) -> Request:
    weights, source, output = layer.input(1), layer.input(2), layer.output
    outputs, height, width, channels = weights.shape
    stride_y, stride_x = layer.options.strideH, layer.options.strideW
    opened: tuple[Tensor, ...] = output, source, weights
    if source.dtype != "float32":
        opened += (*layer.inputs(1, 2, 3), output)
    scratch: tuple[int, ...] = ()
    if source.dtype == "int16":
        narrow = [bias for bias in layer.inputs(3) if bias.dtype == "int16"]
        scratch = tuple(8 * elements(each) for each in (output, *narrow))
    elif source.dtype == "int8":
        if max(stride_y, stride_x) <= 2 and channels >= _FEWEST_CHANNELS_TO_REVERSE:
            scratch = _columns_bytes(channels * height * width, layer.helium), elements(weights)
        else:
            # CMSIS-NN does use the vertical stride for the width.
            row = (source.shape[2] - 1) * stride_x + max(width, stride_y)
            scratch = WORD_BYTES * row * outputs * max(height, stride_y), 0
    return Request(at_prepare=_multipliers_and_shifts(outputs), scratch=scratch, opened=opened)


def _fully_connected(layer: Layer) -> Request:
    source, weights, shape = layer.input(), layer.input(1), layer.output.shape
    scales = len(weights.quantization.scales) if weights.quantization else 1
    per_channel = scales > 1 and source.dtype != "float32"
    kept: tuple[int, ...] = _multipliers_and_shifts(scales) if per_channel else ()
    scratch: tuple[int, ...] = ()
    if source.dtype == "int8" and weights.stored_as != "int4":
        if len(shape) > 2 and not weights.shape[-1] % 4:
            # The layer runs as a 1x1 convolution, with a multiplier and a shift for each channel.
            scratch = () if per_channel else (2 * WORD_BYTES * shape[-1],)
        elif layer.helium and all(each.data is not None for each in layer.inputs(1, 2)):
            kept += (WORD_BYTES * shape[-1],)  # the sums of the weights
        elif layer.helium:
            scratch = (WORD_BYTES * shape[-1],)
    return Request(at_prepare=kept, scratch=scratch, opened=layer.operands)


def _transposed_copy(tensor: Tensor) -> tuple[int, ...]:
    return EVAL_TENSOR_BYTES, shape_bytes(tensor), tensor.size_bytes


def _batch_matmul(layer: Layer) -> Request:
    left, right, output = layer.input(), layer.input(1), layer.output
    kept: tuple[int, ...] = (shape_bytes(output),)
    if getattr(layer.options, "adjX", False):
        kept += _transposed_copy(left)
    if not getattr(layer.options, "adjY", False):
        kept += _transposed_copy(right)
    if left.dtype != "float32":
        kept += (_MATMUL_QUANTIZATION_BYTES,)
    scratch = (WORD_BYTES * output.shape[-1],) if layer.helium and left.dtype == "int8" else ()
    return Request(at_prepare=kept, scratch=scratch, opened=layer.operands)


def _average_pool(layer: Layer) -> Request:
    source = layer.input()
    has_sums = source.dtype in ("int8", "int16") and not layer.helium
    scratch = (WORD_BYTES * source.shape[3],) if has_sums else ()
    return Request(scratch=scratch, opened=layer.operands * 2)


def _softmax(layer: Layer) -> Request:
    tables = (_SOFTMAX_TABLE_BYTES,) * 2 if layer.input().dtype == "int16" else ()
    return Request(at_prepare=tables, opened=layer.operands)


def _svdf(layer: Layer) -> Request:
    source, filters = layer.input(), layer.input(1).shape[0]
    row_bytes = WORD_BYTES * source.shape[0]
    if source.dtype != "int8":
        return Request(scratch=(row_bytes * filters,), opened=layer.operands)
    return Request(
        at_prepare=(WORD_BYTES * filters,) if layer.helium else (),
        scratch=(row_bytes * filters, row_bytes * (filters // layer.options.rank)),
        opened=layer.operands,
    )


def _lstm(layer: Layer) -> Request:
    source, cell = layer.input(), layer.input(_LSTM_CELL)
    batches = source.shape[1 if layer.options.timeMajor else 0]
    units = layer.input(_LSTM_HIDDEN).shape[1]
    buffer_bytes = batches * units * cell.dtype.itemsize
    if cell.dtype != "int16":
        return Request(scratch=(buffer_bytes,) * 4, opened=layer.operands)
    # Each gate keeps the sums of its direct and of its recurrent weights.
    sums = (WORD_BYTES * source.dtype.itemsize * units,) * 2 * _LSTM_GATES
    return Request(at_prepare=sums, scratch=(buffer_bytes,) * 3, opened=layer.operands)


KERNELS: dict[str, Callable[[Layer], Request]] = {
    "AVERAGE_POOL_2D": _average_pool,
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    "SOFTMAX": _softmax,
    "SVDF": _svdf,
    "TRANSPOSE_CONV": _transpose_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
