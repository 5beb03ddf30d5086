from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from firmware_model.driver.ethosu import Hooks
from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from npusim.errors import BadInput, NpusimError
from tests.firmware_model.tflm.graphs import (
    branch,
    constant,
    counting_loop,
    delay_line,
    options,
    side_by_side,
    single,
    tensor,
)
from tests.firmware_model.tflm.operators import Cases
from tests.support.hal import host_interpreter

REAL, STEPS, BYTES = tensor((4,), "float32"), tensor((4,), "int8", 0.5), tensor((16,), "uint8")
STREAM = constant([0] * 16, "uint8")


def run(model_bytes, computes=True):
    return list(host_interpreter(read_tflite(model_bytes), computes=computes).invoke(Hooks()))


def damaged_copies(model_bytes, count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        data = bytearray(model_bytes)
        for at in rng.integers(len(data), size=rng.integers(1, 4)):
            data[at] ^= 1 << rng.integers(8)
        yield bytes(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (single("QUANTIZE", [REAL], [tensor((4,), "int8")]), "QUANTIZE.*has no scale"),
        (single("QUANTIZE", [REAL, REAL], [STEPS]), "QUANTIZE"),
        (single("QUANTIZE", [REAL], [tensor((4,), "int8", np.nan)]), "not finite"),
        (single("DEQUANTIZE", [STEPS], [tensor((5,), "float32")]), "differ in size"),
        (single("PAD", [STEPS, constant([[1, 1]])], [STEPS]), "PAD.*output's shape"),
        (single("FULLY_CONNECTED", [STEPS], [STEPS]), "FULLY_CONNECTED.*missing"),
        (single("MAX_POOL_2D", [tensor((1, 2, 2, 1), "int8")], [STEPS]), "MAX_POOL_2D.*options"),
        (single("ADD", [REAL, tensor((3,), "float32")], [REAL], options("Add")), "ADD"),
        (single("NEG", [REAL], [tensor((9,), "float32")]), r"NEG.*\[4\].*\[9\]"),
        (single("NEG", [tensor((1 << 30,) * 3, "int8")], [REAL]), "impossible shape"),
        (single("ethos-u", [STREAM, STREAM, BYTES], [STEPS]), "ethos-u.*lacks"),
        (single("ethos-u", [BYTES] * 5, [STEPS]), "not a constant"),
        (single("IF", [REAL], [REAL], options("If", thenSubgraphIndex=4)), "does not exist"),
        (single("IF", [REAL], [REAL], options("If")), "call themselves"),
    ],
)
def test_an_inconsistent_model_is_refused_in_one_line(model, message):
    with pytest.raises(BadInput, match=message) as refusal:
        run(write_tflite(model))
    assert "\n" not in str(refusal.value)


def test_a_subgraph_must_take_what_its_caller_gives():
    main, then, otherwise = branch().subgraphs
    with pytest.raises(BadInput, match=r"IF.*differ from those of its subgraph"):
        host_interpreter(Model((main, replace(then, inputs=()), otherwise)))


def own_kernels():
    models = Cases("int8", 0).models()
    names = ("QUANTIZE to int16", "DEQUANTIZE", "PAD", "RESHAPE", "CUMSUM", "RELU6", "SVDF")
    return side_by_side(models[name]() for name in names)


def detection():
    return Cases("float32", 0).detect(regular=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "count", "computes"),
    [
        (own_kernels, 300, True),
        (delay_line, 300, True),
        (branch, 25, True),
        (counting_loop, 300, False),
        (detection, 300, False),
    ],
)
def test_a_damaged_file_runs_or_is_refused(model, count, computes):
    survivors = 0
    for data in damaged_copies(write_tflite(model()), count):
        with suppress(NpusimError):
            run(data, computes)
            survivors += 1
    assert 0 < survivors < count
