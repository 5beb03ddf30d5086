import numpy as np
import pytest

from firmware_model.tflm.flatbuffer import read_tflite
from npusim.config.layers import Network
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.network import build_tflite
from tests.support.random_networks import build, random_inputs, with_every_output
from tests.support.reference import run_tflm, run_tflm_many

CONV = {"type": "conv", "filters": 16, "kernel": 3, "activation": "relu"}
DENSE = {"type": "fully_connected", "units": 64, "activation": "relu"}


def weights_of(data, layer):
    tensors = read_tflite(data).subgraphs[0].tensors
    return next(np.frombuffer(t.data, t.dtype) for t in tensors if t.name == f"{layer}/weights")


def test_seeded_weights_have_the_stated_sparsity_and_spread():
    layers = [DENSE, {**DENSE, "sparsity": 0.75, "spread": 10}]
    data = build({"input": [100], "sparsity": 0.25, "layers": layers})
    for layer, sparsity, spread in [("fully_connected1", 0.25, 40), ("fully_connected2", 0.75, 10)]:
        weights = weights_of(data, layer)
        assert (weights == 0).mean() == sparsity
        assert weights[weights != 0].std() == pytest.approx(spread, rel=0.1)


def test_weights_follow_the_seed_and_the_layers_name_alone():
    network = {"input": [8, 8, 16], "layers": [{**CONV, "name": "a"}]}
    weights = weights_of(build(network), "a")
    assert build(network) == build(network)
    assert not np.array_equal(weights, weights_of(build({**network, "seed": 1}), "a"))
    longer = {**network, "layers": [CONV, *network["layers"]]}
    assert np.array_equal(weights, weights_of(build(longer), "a"))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ([64], [DENSE]),
        ([24, 24, 3], [CONV]),
        ([16, 16, 16], [{"type": "depthwise", "kernel": 3, "activation": "relu6"}, CONV]),
        ([8, 8, 16], [CONV, {"type": "add", "input": ["previous", "block_input"]}]),
    ],
)
def test_activations_neither_saturate_nor_vanish_in_a_deep_network(shape, block, dtype):
    layers = [{"type": "repeat", "times": 40, "layers": block}]
    data = build(with_every_output(Network(input=shape, dtype=dtype, layers=layers)))
    top = np.iinfo(dtype).max
    for one, other in zip(
        *run_tflm_many(data, [random_inputs(data, n) for n in (1, 2)]), strict=True
    ):
        assert (one == top).mean() < 0.05
        assert (one.astype(int) - other).std() > top / 25


def test_a_thousand_seeded_classes_have_a_visible_winner():
    layers = [CONV, {"type": "mean"}, {**DENSE, "units": 1000, "activation": "none"}]
    data = build({"input": [32, 32, 3], "layers": [*layers, {"type": "softmax"}]})
    runs = run_tflm_many(data, [random_inputs(data, seed) for seed in range(4)])
    assert min(outputs[0].max() for outputs in runs) > -128
    assert len({outputs[0].argmax() for outputs in runs}) > 1


def test_seeded_weights_fill_a_given_range():
    layer = {**CONV, "scale": 123.0, "zero_point": -128}
    data = build({"input": [12, 12, 3], "layers": [layer]})
    assert 0 < run_tflm(data, random_inputs(data))[0].max() < 127


def from_file(folder, **keys):
    layer = {"type": "fully_connected", "units": 2, "weights": "w.npy", "scale": 1.0, **keys}
    return build_tflite(Network(input={"shape": 3, "scale": 1.0}, layers=[layer]), folder, Limits())


@pytest.mark.parametrize("dtype", ["int8", ">i4", "int64", "float16", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_weights_are_read_from_any_kind_of_npy_file(tmp_path, dtype, order):
    np.save(tmp_path / "w.npy", np.array([[1, 2, 3], [-127, 0, 5]], dtype, order=order))
    data = from_file(tmp_path, bias=[10, 20])
    assert run_tflm(data, [np.int8([1, 2, 3])])[0].tolist() == [[24, -92]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "w.npy"),
        (b"1, 2, 3", "not a .npy file"),
        (b"\x93NUMPY\x01\x00\xff", "damaged"),
        (np.ones((3, 2)), r"the shape is \[3, 2\], and should be \[2, 3\]"),
        (np.full((2, 3), np.nan), "finite"),
        (np.full((2, 3), 200, np.uint8), "do not fit 8 signed bits"),
        (np.full((2, 3), None), "pickled"),
    ],
)
def test_a_bad_weights_file_is_refused_by_layer(tmp_path, content, message):
    if isinstance(content, bytes):
        (tmp_path / "w.npy").write_bytes(content)
    elif content is not None:
        np.save(tmp_path / "w.npy", content)
    with pytest.raises(BadInput, match=f"^layer 'fully_connected1': .*{message}"):
        from_file(tmp_path)
