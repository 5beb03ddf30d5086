from pathlib import Path

import numpy as np
import pytest

from npusim.config.layers import MAX_NESTING, TYPES, Network
from npusim.errors import BadInput

CONV = {"type": "conv", "filters": 4, "kernel": 3}
FIXED = {
    **CONV,
    "type": "fixed_conv",
    "input_fraction": 8,
    "accumulator_fraction": 16,
    "output_fraction": 8,
}


def network(*layers, **settings):
    return Network(**{"input": [8, 8, 3], "layers": list(layers), **settings})


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({**CONV, "type": "conv2d"}, "unknown layer type 'conv2d'; did you mean 'conv'"),
        ({"type": "Dense"}, "did you mean 'fully_connected'"),
        ({"filters": 4}, "needs a type"),
        ({**CONV, "strides": 2}, "unknown key 'strides'; did you mean 'stride'"),
        ({"type": "repeat", "layers": [{**CONV, "kernal": 1}]}, "did you mean 'kernel'"),
        ({"type": "conv", "kernel": 3}, "filters"),
        ({**CONV, "stride": 0}, "stride"),
        ({**CONV, "padding": "full"}, "'full' is not 'same', 'valid' or a number"),
        ({**CONV, "zero_point": 3}, "needs a scale"),
        ({**CONV, "scale": float("nan")}, "scale"),
        ({"type": "resize"}, "either factor or size"),
        ({**FIXED, "centre": 3}, "outside the kernel"),
        ({**FIXED, "centre": 0, "padding": "valid"}, "no effect"),
        ({**FIXED, "output_fraction": 17}, "accumulator_fraction is below"),
        ("conv", "layers.0"),
    ],
)
def test_a_faulty_layer_is_refused_with_its_cause(layer, message):
    with pytest.raises(BadInput, match=f"^network: .*{message}"):
        network(layer)


def test_short_forms_equal_long_ones():
    short = network({**CONV, "type": "Conv", "activation": "ReLU", "padding": "SAME"})
    long = network(
        {**CONV, "kernel": [3, 3], "activation": "relu", "input": ["previous"]},
        input=[{"name": "input", "shape": [8, 8, 3]}],
    )
    assert short == long


def test_python_values_stand_for_their_toml_forms():
    weights = np.arange(4).reshape(4, 1)
    python = network({**CONV, "kernel": np.int64(3), "weights": weights, "bias": Path("b.npy")})
    assert python == network({**CONV, "weights": [[0], [1], [2], [3]], "bias": "b.npy"})


def test_a_network_survives_being_dumped():
    original = network({"type": "repeat", "times": 2, "layers": [CONV, FIXED]}, dtype="int16")
    assert Network.model_validate(original.model_dump()) == original
    assert Network.model_validate_json(original.model_dump_json()) == original


def test_nesting_is_refused_only_past_the_limit():
    def nested(depth):
        layer = CONV
        for _ in range(depth):
            layer = {"type": "repeat", "layers": [layer]}
        return layer

    assert network(nested(MAX_NESTING)).layers[0].type == "repeat"
    for depth in (MAX_NESTING + 1, 5000):
        with pytest.raises(BadInput, match="nested more than"):
            network(nested(depth))


def test_the_manual_names_every_layer_type():
    manual = (Path(__file__).parents[2] / "docs" / "layers.md").read_text("utf-8")
    assert [kind for kind in TYPES if f"`{kind}`" not in manual] == []
