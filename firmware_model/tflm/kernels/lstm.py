"""The integer UNIDIRECTIONAL_SEQUENCE_LSTM of TFLite Micro.

Gates are summed in Q3.12 and leave their activation in Q0.15. The cell's scale is a power of two.
"""

from collections.abc import Callable
from functools import cache
from math import log2

import numpy as np

from firmware_model.runtime.arithmetic import Multiplier, saturate
from firmware_model.runtime.node import Kernel, Node, require
from firmware_model.tflm.kernels.dense import projection
from npusim.arrays import Array

# Each group of inputs has one for the input, forget, cell and output gate.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = 1, 5, 12
_HIDDEN, _CELL = 18, 19
_PLAIN_INPUTS = {*range(9), *range(_BIASES, _BIASES + 4), _HIDDEN, _CELL}
_GATE_SCALE, _UNIT_SCALE = 2.0**-12, 2.0**-15


def is_plain(node: Node) -> bool:
    """Return whether this is an LSTM of the kind that TFLite Micro has.

    That kind has no peepholes, projection, layer normalisation or coupled gates.
    """
    given = {at for at, index in enumerate(node.operator.inputs) if index >= 0}
    return node.operator.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and given == _PLAIN_INPUTS


def lstm(node: Node) -> Kernel:
    options, source, (output,) = node.operator.options, node.inputs[0], node.outputs
    if not options.timeMajor:
        source, output = source.swapaxes(0, 1), output.swapaxes(0, 1)
    hidden, cell = (node.inputs[index].reshape(output.shape[1:]) for index in (_HIDDEN, _CELL))
    require(cell.dtype == np.int16, "its cell state is not int16")
    gates = [_gate(node, gate) for gate in range(4)]
    to_hidden, cell_scale = node.input_quantization(_HIDDEN), node.input_quantization(_CELL).scale
    forget_product = Multiplier.of(_UNIT_SCALE)
    input_product = Multiplier.of(_UNIT_SCALE**2 / cell_scale)
    output_product = Multiplier.of(_UNIT_SCALE**2 / to_hidden.scale)
    cell_shift = 12 + round(log2(cell_scale))
    clip = int(min(options.cellClip / cell_scale, 32767)) if options.cellClip > 0 else None

    def kernel() -> None:
        for rows, result in zip(source, output, strict=True):
            admit, forget, candidate, expose = (gate(rows, hidden) for gate in gates)
            kept = _int16(forget_product.round_twice(_sigmoid(forget) * cell))
            added = _int16(input_product.round_twice(_sigmoid(admit) * _tanh(candidate, 0)))
            cell[...] = _int16(kept + added) if clip is None else np.clip(kept + added, -clip, clip)
            exposed = _tanh(cell.astype(np.int64), cell_shift) * _sigmoid(expose)
            steps = output_product.round_twice(exposed) + to_hidden.zero_point
            result[...] = hidden[...] = saturate(steps, hidden.dtype)

    return kernel


def _gate(node: Node, gate: int) -> Callable[[Array, Array], Array]:
    wide = node.inputs[0].dtype == np.int16
    given, kept = node.input_quantization(), node.input_quantization(_HIDDEN)
    bias, no_bias = node.inputs[_BIASES + gate], np.empty(0)
    direct = projection(given, node, _INPUT_WEIGHTS + gate, bias, _GATE_SCALE, wide)
    recurrent = projection(kept, node, _RECURRENT_WEIGHTS + gate, no_bias, _GATE_SCALE, wide)
    return lambda rows, hidden: _int16(_int16(direct(rows)) + _int16(recurrent(hidden)))


def _int16(values: Array) -> Array:
    return saturate(values, np.int16)


def _sigmoid(values: Array) -> Array:
    level = _interpolate(np.abs(3 * values), 9, 0x7FFF << 10)
    return np.where(values >= 0, (level + 512) >> 10, ((1 << 25) - level + 511) >> 10)


def _tanh(values: Array, shift: int) -> Array:
    """tanh(x) = 2 * sigmoid(2 * x) - 1, of values that a left shift brings to Q3.12."""
    steps = 3 * values << shift if shift >= 0 else (3 * values + (1 << -shift - 1)) >> -shift
    level = _interpolate(np.abs(steps), 8, 0xFFFF << 8) - (1 << 23)
    return np.where(steps >= 0, (level + 128) >> 8, (127 - level) >> 8)


def _interpolate(position: Array, fraction_bits: int, beyond: int) -> Array:
    table, entry = _sigmoid_table(), np.minimum(position >> fraction_bits, 254)
    fraction = position & ((1 << fraction_bits) - 1)
    level = (table[entry] << fraction_bits) + fraction * (table[entry + 1] - table[entry])
    return np.where(position >> fraction_bits < 255, level, beyond)


@cache
def _sigmoid_table() -> Array:
    """sigmoid(i / 24) in Q0.16, each raised by half the sag of the chord that follows it."""
    curve = 65536 / (1 + np.exp(-np.arange(513) / 48))
    starts, middles, ends = curve[:-1:2], curve[1::2], curve[2::2]
    table: Array = np.round(starts + (middles - (starts + ends) / 2) / 2).astype(np.int64)
    table[-1] = 0xFFFF
    return table
