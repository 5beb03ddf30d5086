"""Names from debug files, written here as ExecuTorch 1.4 writes them."""

import json
import shutil

import numpy as np
import pytest

from npusim import Simulator
from tests.support.builds import saved, vela
from tests.support.pte import Pte, blob, flatbuffer

U55 = "ethos-u55-128"
MODULES = {"TRANSPOSE": "features.0", "ABS": "head"}


def record(operator, module):
    stack = {"self": ["", "Net"], "self_" + module: [module, "Layer"]}
    return {"tosa_info": {"operator_name": operator}, "torch_info": {"nn_module_stack": stack}}


def located_graph():
    """A graph with a location for each operator, by the field numbers of `tosa.fbs`."""
    shapes = {"x": [1, 3, 4, 5], "y": [1, 4, 5, 3], "z": [1, 4, 5, 3]}
    tensors = [{0: name, 1: np.int32(shape), 2: np.uint32(5)} for name, shape in shapes.items()]
    steps = (61, {0: np.int32([0, 2, 3, 1])}, "x", "y"), (32, {}, "y", "z")
    operators = [
        {0: np.uint32(code), 1: np.uint8(code), 2: attributes, 3: [given], 4: [result],
         5: {0: json.dumps(record(*module))}}
        for (code, attributes, given, result), module in zip(steps, MODULES.items(), strict=True)
    ]  # fmt: skip
    block = {0: "main", 1: operators, 2: tensors, 3: ["x"], 4: ["z"]}
    version = {0: np.int32(1), 1: np.int32(0), 2: np.int32(0), 3: np.uint8(0)}
    return flatbuffer({0: version, 1: [{0: "main", 1: [block]}]}, b"TOSA")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A U55 takes several kernels for this transpose, and Vela's database lists few of them."""
    folder = tmp_path_factory.mktemp("export")
    source = saved(folder, located_graph(), "graph.tosa")
    raw = vela(source, U55, "--output-format", "raw", "--enable-debug-db")
    (build := folder / "build" / "output").mkdir(parents=True)
    shutil.copy(raw, build / "out_vela.npz")
    shutil.copy(next(raw.parent.glob("*.xml")), build / "out_debug.xml")
    shutil.copy(source, build.parent / "out.tosa")
    pte = Pte()
    ends = pte.tensor([1, 3, 4, 5], "int32"), pte.tensor([1, 4, 5, 3], "int32")
    pte.delegate(blob(np.load(raw)), ends)
    (build.parent / "model.pte").write_bytes(pte.write(ends[:1], ends[1:]))
    return build.parent


@pytest.fixture
def folder(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "build")


def names(path):
    layers = Simulator(path, npu=U55).estimate().inferences[0].layers
    return [layer.name for layer in layers if layer.name in MODULES.values()]


def as_json(folder, modules):
    (folder / "out.tosa").unlink()
    (folder / "debug.json").write_text(json.dumps([record(*each) for each in modules]))


@pytest.mark.parametrize("model", ["model.pte", "out.tosa"])
def test_layers_are_named_from_the_graphs_locations(folder, model):
    assert names(folder / model) == ["features.0", "head"]


def test_layers_are_named_from_debug_json(folder):
    as_json(folder, MODULES.items())
    assert names(folder / "model.pte") == ["features.0", "head"]


def test_the_records_of_another_graph_are_ignored(folder):
    as_json(folder, [("ADD", "head"), *MODULES.items()])
    assert not names(folder / "model.pte")


def test_the_database_of_another_build_is_ignored(folder):
    path = folder / "output/out_vela.npz"
    np.savez(path, cmd_data=np.uint8([1, 2]), weight_data=np.load(path)["weight_data"])
    assert not names(folder / "model.pte")


@pytest.mark.parametrize("name", ["out.tosa", "output/out_debug.xml", "output/out_vela.npz"])
def test_a_file_that_is_cut_short_is_ignored(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:150])
    assert not names(folder / "model.pte")
