"""Against TFLite Micro on the uncompiled model. docs/bit-exactness.md says where Vela differs."""

import numpy as np
import pytest

from firmware_model.tflm.flatbuffer import read_tflite
from npusim import Network
from npusim.arch.spec import NPUS
from tests.support.engines import design_of, infer_on_both
from tests.support.random_networks import build, random_inputs, random_network, with_every_output
from tests.support.reference import run_tflm

ONE_STEP_OFF = {"int8": {"LOGISTIC", "TANH"}, "int16": {"SOFTMAX", "MUL", "LEAKY_RELU", "RELU"}}


def compare(network, npu, tmp_path, **settings):
    """Each output with its operator, ours and TFLite Micro's, in the order they are computed."""
    model = build(network)
    (tmp_path / "model.tflite").write_bytes(model)
    inputs = random_inputs(model, network.seed)
    ours = infer_on_both(design_of(tmp_path / "model.tflite", npu, settings), inputs)
    graph = read_tflite(model).subgraphs[0]
    pairs = dict(zip(graph.outputs, zip(ours, run_tflm(model, inputs), strict=True), strict=True))
    return [(op.name, *pairs[op.outputs[0]]) for op in graph.operators if op.outputs[0] in pairs]


@pytest.mark.parametrize("seed", range(88))
def test_every_tensor_equals_tflite_micros(seed, tmp_path):
    npu, dtype = list(NPUS)[seed % 11], ("int8", "int16")[seed % 2]
    strategy = ("Performance", "Size")[seed // 2 % 2]
    network = with_every_output(random_network(seed, dtype))
    # Vela folds a PAD into the next layer and never writes it, even if it is an output.
    *inner, last = network.output
    network = network.replace(
        output=(*(name for name in inner if not name.startswith("pad")), last)
    )
    tensors = compare(network, npu, tmp_path, **{"platform.optimise": strategy})
    assert tensors
    for operator, ours, theirs in tensors:
        difference = np.abs(ours.astype(int) - theirs.reshape(ours.shape)).max()
        assert difference <= (operator in ONE_STEP_OFF[dtype]), operator
        if difference:
            return  # what follows starts from other values


@pytest.mark.parametrize("npu", ["ethos-u55-32", "ethos-u65-512", "ethos-u85-512"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_layers_cascaded_through_rolling_buffers_equal_tflite_micros(npu, dtype, tmp_path):
    layers = [
        {"type": "conv", "filters": 40, "kernel": 3, "activation": "relu"},
        {"type": "depthwise", "kernel": 5, "dilation": 2},
        {"type": "average_pool", "kernel": 3, "stride": 1, "padding": "same"},
        {"type": "conv", "filters": 5, "kernel": 3, "stride": 2},
    ]
    network = Network(input=[61, 47, 3], layers=layers, dtype=dtype)
    [(_, ours, theirs)] = compare(network, npu, tmp_path, **{"platform.optimise": "Size"})
    np.testing.assert_array_equal(ours, theirs)
    assert len(np.unique(ours)) > 50


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize("scale", [2**-12, 2**-10, 0.003])
def test_int16_tanh_and_sigmoid_equal_tflite_micros_on_every_input(npu, scale, tmp_path):
    layers = [{"type": name, "name": name, "input": "input"} for name in ("tanh", "sigmoid")]
    described = {"shape": [64, 64, 16], "scale": scale, "zero_point": 0}
    model = build(
        Network(input=described, layers=layers, output=["tanh", "sigmoid"], dtype="int16")
    )
    (tmp_path / "model.tflite").write_bytes(model)
    inputs = [np.arange(-32768, 32768, dtype=np.int16).reshape(1, 64, 64, 16)]
    ours = infer_on_both(design_of(tmp_path / "model.tflite", npu), inputs)
    np.testing.assert_array_equal(ours, run_tflm(model, inputs))
