"""Small, varied networks that both Vela and TFLite Micro accept."""

from pathlib import Path
from random import Random

import numpy as np

from firmware_model.tflm.flatbuffer import read_tflite
from npusim.config.layers import Network
from npusim.config.limits import Limits
from npusim.network import build_tflite
from npusim.network.plan import plan_network

MAX_ELEMENTS = 20_000


def random_network(seed, dtype="int8", kinds=None):
    """`kinds` narrows the choice to some of `KINDS`."""
    random = Random(f"{seed} {dtype}")
    shape = [random.randint(3, 24), random.randint(3, 24), random.choice([1, 3, 4, 8, 13, 17, 32])]
    settings = {"input": shape, "dtype": dtype, "seed": seed}
    settings["sparsity"] = random.choice([0, 0, 0.3, 0.8])
    layers = []
    for number in range(random.randint(2, 6)):
        more = KINDS[random.choice(kinds or _WEIGHTED_KINDS)](random, shape, dtype, f"fork{number}")
        grown = plan_network(Network(**settings, layers=layers + more), Limits()).steps[-1].shape
        if np.prod(grown) <= MAX_ELEMENTS or not layers:
            layers, shape = layers + more, grown
    if kinds is None:
        if random.random() < 0.3:
            units = random.randint(2, 40)
            layers.append({"type": "fully_connected", "units": units, **_fused(random)})
        if random.random() < 0.2:
            layers.append({"type": "softmax"})
    return Network(**settings, layers=layers)


def with_every_output(network):
    """The same layers and weights, with each layer's result among the outputs."""
    return network.replace(output=tuple(s.name for s in plan_network(network, Limits()).steps))


def build(network):
    """The `.tflite` of a `Network`, or of the dictionary that describes one."""
    return build_tflite(Network.model_validate(network), Path(), Limits())


def random_inputs(model_bytes, seed=0):
    random = np.random.RandomState(seed)
    return [
        random.randint(np.iinfo(t.dtype).min, np.iinfo(t.dtype).max + 1, t.shape).astype(t.dtype)
        for t in read_tflite(model_bytes).inputs
    ]


def _fused(random):
    return {"activation": random.choice(["none", "relu", "relu6"])}


def _window(random, shape, sizes, dilations=(1,)):
    kernel = [random.choice(sizes) for _ in range(2)]
    dilation = [random.choice(dilations) for _ in range(2)]
    fits = all((k - 1) * d < n for k, d, n in zip(kernel, dilation, shape[:2], strict=True))
    window = {
        "kernel": kernel,
        "stride": [random.choice([1, 1, 1, 2, 2, 3]) for _ in range(2)],
        "padding": random.choice(["same", "valid"]) if fits else "same",
    }
    return window if dilation == [1, 1] else {**window, "dilation": dilation}


def _conv(random, shape, dtype, fork):
    window = _window(random, shape, [1, 1, 2, 3, 3, 4, 5, 7, 9, 11], [1, 1, 1, 2])
    return [{"type": "conv", "filters": random.randint(1, 40), **window, **_fused(random)}]


def _depthwise(random, shape, dtype, fork):
    window = _window(random, shape, [1, 2, 3, 3, 5, 9, 10], [1, 1, 1, 2])
    multiplier = random.randint(1, 9) if shape[2] == 1 else 1
    return [{"type": "depthwise", "multiplier": multiplier, **window, **_fused(random)}]


def _transposed_conv(random, shape, dtype, fork):
    layer = {"type": "transposed_conv", "filters": random.randint(1, 18), "stride": 2}
    kernel = [random.randint(2, 5) for _ in range(2)]
    return [{**layer, "kernel": kernel, "padding": random.choice(["same", "valid"])}]


def _max_pool(random, shape, dtype, fork):
    return [{"type": "max_pool", **_window(random, shape, [1, 2, 2, 3, 3, 5, 9])}]


def _average_pool(random, shape, dtype, fork):
    window = _window(random, shape, [2, 2, 3, 3, 5, 8])
    return [{"type": "average_pool", **window, "count_padding": random.random() < 0.3}]


def _branch(random, fork, filters):
    return [
        {"type": "conv", "name": fork, "filters": filters, "kernel": 1, **_fused(random)},
        {"type": "depthwise", "kernel": 3, **_fused(random)},
    ]


def _elementwise(random, shape, dtype, fork):
    layer = {"type": random.choice(["add", "sub", "mul"]), **_fused(random)}
    if random.random() < 0.3:
        values = [random.uniform(-1, 1) for _ in range(shape[2])]
        return [{**layer, "constant": random.choice([abs(values[0]), values])}]
    layers = _branch(random, fork, random.randint(1, 24))
    match random.choice(["same", "same", "height", "width", "both", "channels"]):
        case "height":
            layers.append({"type": "max_pool", "kernel": [shape[0], 1], "stride": 1})
        case "width":
            layers.append({"type": "max_pool", "kernel": [1, shape[1]], "stride": 1})
        case "both":
            layers.append({"type": "max_pool"})
        case "channels":
            layers.append({"type": "conv", "filters": 1, "kernel": 1})
    return [*layers, {**layer, "input": random.sample(["previous", fork], 2)}]


def _concat(random, shape, dtype, fork):
    join = {"type": "concat", "input": [fork, "previous"], "axis": random.choice([0, 1, 2, 2])}
    return [*_branch(random, fork, random.randint(1, 24)), join]


def _pad(random, shape, dtype, fork):
    axes = random.choice([["height", "width"], ["height"], ["channels"]])
    return [{"type": "pad", **{a: [random.randint(0, 2), random.randint(1, 3)] for a in axes}}]


def _mean(random, shape, dtype, fork):
    return [{"type": "mean", "axes": random.choice([[0, 1], [0], [1]])}]


def _resize(random, shape, dtype, fork):
    # TFLite Micro has no int16 bilinear kernel.
    method = random.choice(["nearest", "nearest" if dtype == "int16" else "bilinear"])
    return [{"type": "resize", "factor": random.choice([2, 2, 4]), "method": method}]


def _reshape(random, shape, dtype, fork):
    return [{"type": "reshape", "shape": random.sample(list(shape), 3)}]


def _activation(random, shape, dtype, fork):
    functions = ["relu", "relu6", "leaky_relu", "sigmoid", "tanh"]
    return [{"type": random.choice(functions + ["hard_swish"] * (dtype != "int16"))}]


KINDS = {
    "conv": _conv,
    "depthwise": _depthwise,
    "transposed_conv": _transposed_conv,
    "max_pool": _max_pool,
    "average_pool": _average_pool,
    "elementwise": _elementwise,
    "concat": _concat,
    "pad": _pad,
    "mean": _mean,
    "resize": _resize,
    "reshape": _reshape,
    "activation": _activation,
}
_WEIGHTED_KINDS = [*KINDS, "conv", "conv", "depthwise", "elementwise", "activation"]
