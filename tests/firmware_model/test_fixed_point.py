"""The fixed-point layers, from their description to their bytes, against naive loops."""

from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import floor

import numpy as np
import pytest

from firmware_model.runtime.node import Node
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.kernels import fixed_point
from tests.support.random_networks import build, random_inputs
from tests.support.reference import run_tflm

FRACTIONS = [(8, 16, 8), (15, 29, 10), (0, 0, 0), (4, 5, 4), (12, 31, 0)]
GEOMETRIES = [
    ((1, 1, 1), {"kernel": (1, 1)}),
    ((5, 7, 2), {"kernel": (3, 3), "activation": "relu"}),
    ((6, 5, 3), {"kernel": (2, 4)}),
    ((6, 5, 3), {"kernel": (3, 2), "centre": (0, 1), "activation": "relu"}),
    ((2, 3, 2), {"kernel": (5, 5), "centre": (4, 0)}),
    ((9, 8, 1), {"kernel": (3, 3), "padding": "valid", "pool": (2, 2)}),
    ((9, 9, 2), {"kernel": (3, 1), "pool": (3, 2), "pool_stride": (2, 1), "activation": "relu"}),
]
STRIDES = [(1, 1), (2, 2), (1, 3)]


def described(shape, kind, fractions, **keys):
    names = ("input_fraction", "accumulator_fraction", "output_fraction")
    layer = {"type": kind, **dict(zip(names, fractions, strict=True)), **keys}
    return build({"input": shape, "dtype": "int16", "layers": [layer]})


def node_of(data, x):
    graph = read_tflite(data).subgraphs[0]
    (operator,) = graph.operators
    constants = [graph.tensors[index] for index in operator.inputs[1:]]
    arrays = [np.frombuffer(t.data, t.dtype).reshape(t.shape) for t in constants]
    output = np.zeros(graph.tensors[operator.outputs[0]].shape, np.int16)
    return Node(operator, graph, (x, *arrays), (output,))


def run_on_host(data, inputs):
    node = node_of(data, *inputs)
    fixed_point.KERNELS[node.operator.name](node)()
    return node.outputs


def to_int16(value):
    return max(-32768, min(32767, floor(Fraction(value) + Fraction(1, 2))))


def naive_convolution(x, weights, bias, shift, stride, kernel, **keys):
    if keys.get("padding") == "valid":
        centre, ends = (0, 0), [x.shape[n] - kernel[n] + 1 for n in (0, 1)]
    else:
        centre, ends = keys.get("centre", [(taps - 1) // 2 for taps in kernel]), x.shape
    rows, columns = (range(0, ends[n], stride[n]) for n in (0, 1))
    result = np.zeros((len(rows), len(columns), len(weights)), int)
    for row, column, out in np.ndindex(result.shape):
        total = int(bias[out])
        for i, j, channel in np.ndindex(weights.shape[1:]):
            down, across = rows[row] + i - centre[0], columns[column] + j - centre[1]
            if 0 <= down < x.shape[0] and 0 <= across < x.shape[1]:
                total += int(x[down, across, channel]) * int(weights[out, i, j, channel])
        value = to_int16(Fraction(total, 2**shift))
        result[row, column, out] = max(value, 0) if "activation" in keys else value
    height, width = keys.get("pool", (1, 1))
    step = keys.get("pool_stride", (height, width))
    return [
        [
            result[top : top + height, left : left + width].max((0, 1)).tolist()
            for left in range(0, len(columns) - width + 1, step[1])
        ]
        for top in range(0, len(rows) - height + 1, step[0])
    ]


@pytest.mark.parametrize(("bits", "run"), [(16, run_on_host), (8, run_tflm)])
@pytest.mark.parametrize("fractions", FRACTIONS)
def test_convolution_equals_a_naive_loop(fractions, bits, run):
    random, shift = np.random.RandomState(0), fractions[1] - fractions[2]
    for (shape, keys), stride, loud in product(GEOMETRIES, STRIDES, [False, True]):
        # Loud values saturate; the others stay in range, where the rounding shows.
        weight_peak = 1 << (bits - 1 if loud else min(bits - 1, shift + 2))
        peak = 1 << (15 if loud else min(15, shift + 12 - weight_peak.bit_length()))
        x = random.randint(-peak, peak, (1, *shape)).astype(np.int16)
        weights = random.randint(-weight_peak, weight_peak, (3, *keys["kernel"], shape[2]))
        bias = random.randint(-peak * weight_peak, peak * weight_peak, 3)
        given = {"weights": weights, "bias": bias, "weight_bits": bits, "stride": stride}
        data = described(shape, "fixed_conv", fractions, filters=3, **given, **keys)
        expected = naive_convolution(x[0], weights, bias, shift, stride, **keys)
        assert run(data, [x])[0][0].tolist() == expected


def test_real_weights_take_the_accumulators_fraction_bits_less_the_inputs():
    keys = {"filters": 1, "kernel": 1, "weights": [1.5], "bias": [-0.25]}
    data = described([1, 1, 1], "fixed_conv", (4, 10, 2), **keys)
    assert run_on_host(data, [np.full((1, 1, 1, 1), 3 * 16, np.int16)])[0].item() == 4.25 * 4


def test_seeded_weights_use_the_outputs_range():
    data = described([12, 12, 8], "fixed_conv", (12, 24, 10), filters=8, kernel=3)
    assert 4096 < np.abs(run_on_host(data, random_inputs(data))[0].astype(int)).max() < 32767


@pytest.mark.parametrize("fractions", [*FRACTIONS, (10, 3, 14)])
@pytest.mark.parametrize(("alpha", "beta", "k"), [(1e-4, 0.75, 2), (0.5, 0.5, 1), (0, 1, 2)])
def test_normalisation_equals_a_naive_loop(fractions, alpha, beta, k):
    bits_in, bits_sum, bits_out = fractions
    for shape, size in product([(2, 3, 7), (1, 1, 1), (2, 3), (12,)], [1, 2, 5]):
        data = described(shape, "fixed_lrn", fractions, size=size, alpha=alpha, beta=beta, k=k)
        (x,) = random_inputs(data)
        expected = np.zeros_like(x)
        for *at, channel in np.ndindex(x.shape):
            window = x[*at][max(0, channel - (size - 1) // 2) : channel + size // 2 + 1]
            exact = sum(Fraction(int(value), 2**bits_in) ** 2 for value in window)
            total = floor(exact * 2**bits_sum + Fraction(1, 2)) / 2**bits_sum
            real = int(x[*at, channel]) / 2**bits_in / (k + alpha * total) ** beta
            expected[*at, channel] = to_int16(real * 2**bits_out)
        assert np.array_equal(run_on_host(data, [x])[0], expected)


def test_macs_are_counted_before_the_pool():
    data = described([8, 8, 3], "fixed_conv", (8, 16, 8), filters=4, kernel=3, pool=2)
    assert fixed_point.macs(node_of(data, *random_inputs(data))) == 8 * 8 * 4 * 3 * 3 * 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"{", b"["),
        (b"shift", b"shaft"),
        (b":8", b":99"),
        (b"[2,2]", b"[0,2]"),
        (b"[2,2]", b"[3,3]"),
    ],
)
def test_damaged_options_are_refused(old, new):
    data = described([8, 8, 3], "fixed_conv", (8, 16, 8), filters=4, kernel=3, pool=2)
    node = node_of(data, *random_inputs(data))
    operator = replace(node.operator, custom_options=node.operator.custom_options.replace(old, new))
    with pytest.raises(ValueError, match=r"damaged|wrong types or shapes"):
        fixed_point.KERNELS[operator.name](replace(node, operator=operator))
