"""Built models, run by TFLite Micro, against the real-number meaning of their layers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from firmware_model.tflm.flatbuffer import read_tflite
from npusim.config.layers import Network
from npusim.network import save_tflite
from tests.support.random_networks import build, random_inputs, random_network, with_every_output
from tests.support.reference import run_tflm

RANDOM = np.random.RandomState(0)
SHAPE = [9, 14, 4]
FILTERS = RANDOM.normal(size=(5, 3, 2, 4))
DEPTHWISE = RANDOM.normal(size=(3, 3, 8))
DENSE = RANDOM.normal(size=(30, 9 * 14 * 4))
BIAS = RANDOM.normal(size=5)
GAINS = RANDOM.normal(size=4)
CONV = {"type": "conv", "filters": 5, "kernel": [3, 2], "weights": FILTERS, "bias": BIAS}
POOL = {"type": "average_pool", "kernel": 3, "stride": 1, "padding": "same"}


def real(values, tensor):
    return (values[0].astype(float) - tensor.quantization.zero_point) * tensor.quantization.scale


def windows(x, size, rows=(0, 0), columns=(0, 0), fill=0.0):
    padded = np.pad(x, (rows, columns, (0, 0)), constant_values=fill)
    return sliding_window_view(padded, size, (0, 1))


def conv(patches):
    return np.einsum("yxcij,oijc->yxo", patches, FILTERS) + BIAS


def depthwise(x):
    return np.einsum("yxcij,ijc->yxc", windows(x.repeat(2, -1), (3, 3)), DEPTHWISE)


def transposed_conv(x):
    result = np.zeros((19, 28, 5))
    for i, j in np.ndindex(3, 2):
        result[i : i + 18 : 2, j::2] += x @ FILTERS[:, i, j].T
    return result + BIAS


MEANINGS = {
    "same": (CONV, lambda x: conv(windows(x, (3, 2), (1, 1), (0, 1)))),
    "explicit padding": (
        {**CONV, "padding": [2, 1], "stride": [2, 1], "activation": "relu"},
        lambda x: conv(windows(x, (3, 2), (2, 2), (1, 1))[::2]).clip(0),
    ),
    "dilated": (
        {**CONV, "padding": "valid", "dilation": [2, 3]},
        lambda x: conv(windows(x, (5, 4))[..., ::2, ::3]),
    ),
    "transposed": (
        {**CONV, "type": "transposed_conv", "stride": 2, "padding": "valid"},
        transposed_conv,
    ),
    "depthwise": (
        {"type": "depthwise", "kernel": 3, "multiplier": 2, "padding": 0, "weights": DEPTHWISE},
        depthwise,
    ),
    "fully connected": (
        {"type": "fully_connected", "units": 30, "weights": DENSE},
        lambda x: DENSE @ x.ravel(),
    ),
    "max pool": (
        {"type": "max_pool", "kernel": [3, 2]},
        lambda x: windows(x, (3, 2))[::3, ::2].max((3, 4)),
    ),
    "padding left out": (
        POOL,
        lambda x: np.nanmean(windows(x, (3, 3), (1, 1), (1, 1), np.nan), (3, 4)),
    ),
    "padding counted": (
        {**POOL, "count_padding": True},
        lambda x: windows(x, (3, 3), (1, 1), (1, 1)).mean((3, 4)),
    ),
    "add": ({"type": "add", "input": ["input", "input"]}, lambda x: 2 * x),
    "sub": ({"type": "sub", "constant": 0.5}, lambda x: x - 0.5),
    "mul": (
        {"type": "mul", "constant": GAINS, "activation": "tanh"},
        lambda x: np.tanh(x * GAINS),
    ),
    "concat": (
        {"type": "concat", "input": ["input", "input"], "axis": 1},
        lambda x: np.concatenate([x, x], 1),
    ),
    "pad": (
        {"type": "pad", "height": [1, 2], "channels": 1},
        lambda x: np.pad(x, ((1, 2), (0, 0), (1, 1))),
    ),
    "mean": ({"type": "mean", "axes": 0, "keep_dims": False}, lambda x: x.mean(0)),
    "resize": ({"type": "resize", "factor": [2, 3]}, lambda x: x.repeat(2, 0).repeat(3, 1)),
    "reshape": ({"type": "reshape", "shape": [-1, 7]}, lambda x: x.reshape(-1, 7)),
    "relu": ({"type": "relu"}, lambda x: x.clip(0)),
    "relu6, rescaled": ({"type": "relu6", "scale": 0.01}, lambda x: x.clip(0, 6)),
    "leaky relu": ({"type": "leaky_relu", "alpha": 0.3}, lambda x: np.maximum(x, 0.3 * x)),
    "sigmoid": ({"type": "sigmoid"}, lambda x: 1 / (1 + np.exp(-x))),
    "softmax": ({"type": "softmax"}, lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("case", MEANINGS)
def test_a_layer_computes_what_its_name_says(case, dtype):
    layer, meaning = MEANINGS[case]
    data = build({"input": SHAPE, "dtype": dtype, "layers": [layer]})
    model, inputs = read_tflite(data), random_inputs(data)
    (output,) = run_tflm(data, inputs)
    expected = meaning(real(inputs[0], model.inputs[0]))
    assert (inputs[0].dtype, output.dtype, output.shape) == (dtype, dtype, (1, *expected.shape))
    assert np.abs(real(output, model.outputs[0]) - expected).max() < 0.02 * np.ptp(expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_exposing_every_tensor_leaves_a_random_networks_result_alone(dtype):
    for seed in range(15):
        network = random_network(seed, dtype)
        plain, exposed = build(network), build(with_every_output(network))
        inputs = random_inputs(plain)
        assert np.array_equal(run_tflm(plain, inputs)[0], run_tflm(exposed, inputs)[-1])


def test_several_inputs_and_outputs_keep_their_order_names_and_scales():
    model = read_tflite(
        build({
            "dtype": "uint8",
            "input": [
                {"name": "left", "shape": [1, 4, 4, 2], "scale": 0.5, "zero_point": 3},
                {"name": "right", "shape": 2},
            ],
            "layers": [
                {"type": "add", "name": "sum", "input": ["left", "right"], "scale": 0.25},
                {"type": "max_pool", "name": "peak"},
            ],
            "output": ["peak", "sum"],
        })
    )  # fmt: skip
    assert [
        (t.name, t.shape, t.quantization.scale, t.quantization.zero_point)
        for t in model.inputs + model.outputs
    ] == [
        ("left", (1, 4, 4, 2), 0.5, 3),
        ("right", (1, 2), 1 / 128, 128),
        ("peak/uint8", (1, 1, 1, 2), 0.25, 128),
        ("sum/uint8", (1, 4, 4, 2), 0.25, 128),
    ]


def operators(*layers):
    graph = read_tflite(build({"input": SHAPE, "layers": layers})).subgraphs[0]
    return [(op.name, graph.tensors[op.outputs[0]].name) for op in graph.operators]


def test_counting_the_padding_lowers_to_a_pad_and_a_pool():
    assert operators({**POOL, "name": "p"}) == [("AVERAGE_POOL_2D", "p")]
    assert operators({**POOL, "name": "p", "count_padding": True}) == [
        ("PAD", "p/pad"),
        ("AVERAGE_POOL_2D", "p"),
    ]


def test_concatenated_layers_share_a_scale_where_they_can():
    grow = [
        {"type": "conv", "filters": 4, "kernel": 3, "activation": "relu"},
        {"type": "concat", "input": ["block_input", "previous"]},
    ]
    dense = operators(CONV, {"type": "repeat", "times": 3, "layers": grow})
    assert {name for name, _ in dense} == {"CONV_2D", "CONCATENATION"}
    with_input = operators(CONV, {"type": "concat", "input": ["input", "conv1"]})
    assert [name for name, _ in with_input] == ["CONV_2D", "QUANTIZE", "CONCATENATION"]


def test_a_saved_network_is_the_built_one(tmp_path):
    network = Network(input=SHAPE, layers=[CONV])
    save_tflite(network, tmp_path / "net.tflite")
    assert (tmp_path / "net.tflite").read_bytes() == build(network)
