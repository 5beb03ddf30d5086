"""Integer FULLY_CONNECTED, which LiteRT would round in floating point, and integer SVDF."""

from collections.abc import Callable

import numpy as np

from firmware_model.runtime.arithmetic import Multiplier, round_half_away, saturate, wrap_int32
from firmware_model.runtime.node import Kernel, Node, require
from firmware_model.runtime.tensor import Quantization
from firmware_model.tflm.schema import INT32_TYPE
from npusim.arrays import Array

# ActivationFunctionType in the TFLite schema: RELU, RELU_N1_TO_1 and RELU6.
_ACTIVATION_RANGES = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}


def projection(
    given: Quantization, node: Node, weights_index: int, bias: Array, scale: float, wide: bool
) -> Callable[[Array], Array]:
    """Return a function that computes rows @ weights.T + bias, in steps of `scale`.

    If `wide` is true, the sum has 64 bits.
    """
    weights, stored = node.inputs[weights_index], node.input_quantization(weights_index)
    require(weights.ndim == 2 and weights.dtype == np.int8, "its weights are not an int8 matrix")
    require(len(stored.scales) in (1, len(weights)), "its weights have a wrong number of scales")
    require(bias.size in (0, len(weights)), "its bias and its weights differ in length")
    if len(stored.scales) > 1:
        multiplier, weight_zero = Multiplier.of(given.scale * np.array(stored.scales) / scale), 0
    else:
        product = float(np.float32(given.scale) * np.float32(stored.scale))
        multiplier, weight_zero = Multiplier.of(product / scale), stored.zero_point
    rescale = multiplier.round_once if wide else multiplier.round_twice

    def project(rows: Array) -> Array:
        # float64 is exact, as a product has at most 26 bits and a row fewer than 2 ** 27 terms.
        centred = rows.astype(np.float64) - given.zero_point
        sums = (centred @ (weights.astype(np.float64) - weight_zero).T).astype(np.int64)
        return rescale(sums + bias.reshape(-1) if bias.size else sums)

    return project


def fully_connected(node: Node) -> Kernel:
    (source, weights, *optional), (output,) = node.inputs, node.outputs
    bias, options = optional[0] if optional else np.empty(0), node.operator.options
    narrow = bias.dtype == np.int32 or (options and options.quantizedBiasType == INT32_TYPE)
    wide = source.dtype == np.int16 and not narrow
    to = node.output_quantization()
    project = projection(node.input_quantization(), node, 1, bias, to.scale, wide)
    rows = source.reshape(-1, weights.shape[1])
    results = output.reshape(len(rows), len(weights))
    low, high = activation_range(node)

    def kernel() -> None:
        results[...] = np.clip(project(rows) + to.zero_point, low, high)

    return kernel


def svdf(node: Node) -> Kernel:
    """As in TFLite Micro, the integer form has no activation."""
    (source, features, time_weights, bias, state), (output,) = node.inputs, node.outputs
    given, featured, timed, kept = (node.input_quantization(index) for index in (0, 1, 2, 4))
    to = node.output_quantization()
    to_state = _multiplier(given, featured, kept)
    to_output = _multiplier(kept, timed, to)
    history = state.reshape(len(source), *time_weights.shape)
    by_unit = (*output.shape, node.operator.options.rank)

    def kernel() -> None:
        newest = to_state.round_twice((source.astype(np.int64) - given.zero_point) @ features.T)
        history[..., :-1] = history[..., 1:]
        history[..., -1] = saturate(newest, state.dtype) + kept.zero_point
        filtered = ((history.astype(np.int64) - kept.zero_point) * time_weights).sum(axis=-1)
        sums = filtered.reshape(by_unit).sum(axis=-1) + (bias if bias.size else 0)
        output[...] = saturate(to_output.round_twice(wrap_int32(sums)) + to.zero_point, np.int8)

    return kernel


def _multiplier(first: Quantization, second: Quantization, result: Quantization) -> Multiplier:
    return Multiplier.of(
        np.float32(first.scale) * np.float32(second.scale) / np.float32(result.scale)
    )


def activation_range(node: Node) -> list[int]:
    """Return the lowest and the highest output that the node's fused activation lets through."""
    options, to = node.operator.options, node.output_quantization()
    activation = options.fusedActivationFunction if options else 0
    reals = np.array(_ACTIVATION_RANGES.get(activation, (-np.inf, np.inf)), np.float32)
    steps = round_half_away(reals / np.float32(to.scale)) + to.zero_point
    return [int(step) for step in saturate(steps, node.outputs[0].dtype)]
