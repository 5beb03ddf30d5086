import functools
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.writer import write_tflite


def network(reuses_input):
    """difference = a - b; result = difference * weights + (a, or else weights)."""

    def tensor(name, scale, data=None):
        return Tensor(name, (1, 4, 5, 3), np.dtype("int8"), Quantization((scale,), (3,)), data)

    weights = np.random.default_rng(0).bytes(60)
    tensors = (
        *(tensor("a", 0.02), tensor("b", 0.03), tensor("weights", 0.01, weights)),
        *(tensor("difference", 0.05), tensor("product", 0.04), tensor("result", 0.06)),
    )
    operators = (
        Operator("SUB", (0, 1), (3,), schema.SubOptionsT()),
        Operator("MUL", (3, 2), (4,), schema.MulOptionsT()),
        Operator("ADD", (4, 0 if reuses_input else 2), (5,), schema.AddOptionsT()),
    )
    return write_tflite(Model((Subgraph(tensors, operators, (0, 1), (5, 3)),)))


@pytest.fixture(scope="session")
def vela(tmp_path_factory):
    """Compile a model (by default, `network`) with the options given, and return its path."""

    @functools.cache
    def compile_(options="", source=None, reuses_input=False):
        folder = tmp_path_factory.mktemp("vela")
        if source is None:
            source = folder / "model.tflite"
            source.write_bytes(network(reuses_input))
        command = [sys.executable, "-m", "ethosu.vela", source, "--output-dir", folder]
        command += ["--accelerator-config", "ethos-u55-128", *options.split()]
        subprocess.run(command, check=True, capture_output=True)
        return next(folder.glob("*_vela.*"))

    return compile_


@pytest.fixture(scope="session")
def raw(vela):
    """The arrays of `network`'s raw output."""
    with np.load(vela("--output-format raw")) as arrays:
        return {key: arrays[key] for key in arrays.files if "quantization" not in key}
