"""Lower the fixed-point layers: to builtins where the NPU is exact, else to the host's kernels."""

import numpy as np

from firmware_model.runtime.tensor import Quantization
from firmware_model.tflm.kernels import fixed_point
from npusim.config import layers
from npusim.network import operators, probes, shapes
from npusim.network.graph import Call, Graph, Value, per_tensor
from npusim.network.plan import Step
from npusim.network.probes import Probe
from npusim.network.weights import INT32_PEAK, Source, whole_steps

# Seeded weights take the largest probe this far, half of the output's range.
_SEEDED_PEAK_STEPS = 1 << 14


def q_format(fraction_bits: int) -> Quantization:
    return per_tensor(2.0**-fraction_bits)


def convolution(
    graph: Graph, source: Source, step: Step, layer: layers.FixedConv, value: Value
) -> Value:
    value = graph.rescale(f"{step.name}/rescale", value, q_format(layer.input_fraction))
    window = shapes.slides(layer, value.shape)
    pool = shapes.fused_pool_slides(layer, value.shape)
    weights, bias, sums = _parameters(source, step.name, layer, value)
    real = (sums + bias) * 2.0**-layer.accumulator_fraction
    if layer.activation == "relu":
        real = np.maximum(real, 0)
    on_npu = layer.weight_bits == 8
    constants = [
        graph.constant(
            f"{step.name}/weights",
            weights.astype(np.int8 if on_npu else np.int16),
            q_format(layer.accumulator_fraction - layer.input_fraction),
        ),
        graph.constant(
            f"{step.name}/bias",
            bias.astype(np.int64 if on_npu else np.int32),
            q_format(layer.accumulator_fraction),
        ),
    ]
    output = q_format(layer.output_fraction)
    if not on_npu:
        settings = fixed_point.Convolution(
            shift=layer.accumulator_fraction - layer.output_fraction,
            stride=layer.stride,
            padding=((window[0].before, window[0].after), (window[1].before, window[1].after)),
            relu=layer.activation == "relu",
            pool=layer.pool,
            pool_stride=layer.pool_stride or layer.pool,
        )
        inputs = [value.index, *constants]
        call = Call(fixed_point.CONVOLUTION, inputs, None, fixed_point.encode(settings))
        return graph.emit(step.name, call, step.shape, probes.pool(real, pool, True), output)
    # With a 64-bit bias, CONV_2D rounds once and half up, which is this layer's rule.
    value, padding = operators.padded_for(graph, step.name, value, window)
    call = operators.convolution("CONV_2D", [value.index, *constants], window, padding)
    call.options.fusedActivationFunction = operators.FUSED[layer.activation]
    if all(axis.kernel == axis.stride == 1 for axis in pool):
        return graph.emit(step.name, call, step.shape, real, output)
    shape = (pool[0].size, pool[1].size, layer.filters)
    value = graph.emit(f"{step.name}/conv", call, shape, real, output)
    return operators.pool(graph, step.name, value, pool, maximum=True)


def normalisation(graph: Graph, step: Step, layer: layers.FixedLrn, value: Value) -> Value:
    value = graph.rescale(f"{step.name}/rescale", value, q_format(layer.input_fraction))
    settings = fixed_point.Normalisation(
        layer.input_fraction,
        layer.accumulator_fraction,
        layer.output_fraction,
        layer.size,
        layer.alpha,
        layer.beta,
        layer.k,
    )
    output = q_format(layer.output_fraction)
    real = fixed_point.normalise(value.steps.astype(np.int16), settings) * output.scale
    call = Call(fixed_point.NORMALISATION, [value.index], None, fixed_point.encode(settings))
    return graph.emit(step.name, call, step.shape, real, output)


def _parameters(
    source: Source, name: str, layer: layers.FixedConv, value: Value
) -> tuple[Probe, Probe, Probe]:
    """The weights, the bias, and the probe of the sums without the bias."""
    shape = (layer.filters, *layer.kernel, value.shape[-1])
    window = shapes.slides(layer, value.shape)
    peak = (1 << layer.weight_bits - 1) - 1
    if layer.weights is None:
        # The formats fix the scales, so it is the size of the weights that sets the result's.
        trial = source.draw(name, shape, layer.sparsity, peak / 4, peak)
        reach = np.abs(probes.convolve(value.steps, trial, window, depthwise=False)).max()
        wanted = _SEEDED_PEAK_STEPS << layer.accumulator_fraction - layer.output_fraction
        spread = peak / 4 * min(1.0, wanted / max(reach, 1))
        weights = source.draw(name, shape, layer.sparsity, spread, peak)
    else:
        weight_step = 2.0 ** (layer.input_fraction - layer.accumulator_fraction)
        given = source.shaped(layer.weights, "weights", shape)
        weights = whole_steps(given, weight_step, "weights", peak)
    sums = probes.convolve(value.steps, weights, window, depthwise=False)
    if not isinstance(layer.bias, bool):
        given = source.shaped(layer.bias, "bias", shape[:1])
        bias = whole_steps(given, 2.0**-layer.accumulator_fraction, "bias", INT32_PEAK)
    elif layer.bias and layer.weights is None:
        bias = np.clip(source.seeded_bias(name, sums, layer.activation), -INT32_PEAK, INT32_PEAK)
    else:
        bias = np.zeros(layer.filters)
    return weights, bias, sums
