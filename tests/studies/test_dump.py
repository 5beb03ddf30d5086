from dataclasses import replace

import numpy as np
import pytest

import npusim
from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from npusim.config.limits import Limits
from npusim.network import build_tflite
from tests.support.builds import saved
from tests.support.pte import Pte
from tests.support.reference import run_tflm
from tests.support.scenarios import SMALL, conv, write_scenario

# The wide layers are cascaded for Size, and `hosted` stays on the CPU.
NETWORK = npusim.Network(
    input=[32, 32, 4],
    layers=[
        *(conv("wide", 48), conv("wider", 96), conv("narrow", 8)),
        conv("hosted", 8, kernel=7, stride=4),
        {"type": "max_pool", "name": "pool", "kernel": 2},
        {"type": "fully_connected", "name": "scores", "units": 10},
    ],
)
X = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 4), np.int8)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    return saved(folder, build_tflite(NETWORK, folder, Limits()))


@pytest.fixture(scope="module")
def reference(source):
    """TFLite Micro's own result of each layer."""
    [graph] = read_tflite(source.read_bytes()).subgraphs
    written = tuple(operator.outputs[0] for operator in graph.operators)
    results = run_tflm(write_tflite(Model((replace(graph, outputs=written),))), [X])
    return {graph.tensors[i].name: values for i, values in zip(written, results, strict=True)}


@pytest.fixture
def dump(cli, tmp_path):
    def dump(model, *options, x=X):
        np.save(tmp_path / "x.npy", x)
        files = "--input", tmp_path / "x.npy", "--dump-tensors", tmp_path / "out"
        found = cli("run", model, *files, *options, "--json", "-").json
        assert {each["layer"] for each in found["dumped_tensors"]} <= {
            each["name"] for each in found["layers"]
        }
        return {path.stem: np.load(path) for path in (tmp_path / "out").iterdir()}

    return dump


@pytest.mark.parametrize("option", ["--npu=none", "--set=platform.optimise=Size"])
def test_each_layer_of_a_source_has_tflite_micros_values(dump, source, reference, option):
    dumped = dump(source, option)
    assert dumped.keys() == reference.keys()
    for name, values in dumped.items():
        np.testing.assert_array_equal(values, reference[name], strict=True)


@pytest.mark.parametrize(
    ("optimise", "rolling"), [("Performance", set()), ("Size", {"wide", "wider"})]
)
def test_a_compiled_file_gives_whole_tensors_only(dump, source, reference, optimise, rolling):
    compiled = source.with_name(f"{optimise}.tflite")
    npusim.inspect(source, settings={"platform.optimise": optimise}, save=compiled)
    names = {values.tobytes(): name for name, values in reference.items()}
    found = [names[values.tobytes()] for values in dump(compiled).values()]
    assert sorted(found) == sorted(reference.keys() - rolling)


def test_a_program_gives_a_tensor_whose_memory_is_used_again(dump, tmp_path):
    pte = Pte()
    x, y, z = (pte.plan((2,), "float32", offset) for offset in (0, 16, 0))
    pte.call("aten::neg.out", x, y)
    pte.call("aten::mul.out", y, y, z)
    pte.call("aten::neg.out", z, y)
    dumped = dump(saved(tmp_path, pte.write([x], [y]), "a.pte"), x=np.float32([2, -3]))
    assert sorted(each.tolist() for each in dumped.values()) == [[-4, -9], [-2, 3], [4, 9]]


def test_names_stay_in_the_folder_and_apart(cli, tmp_path):
    names = "../up", "Same", "same", "nul", "x" * 300
    [graph] = read_tflite(build_tflite(NETWORK, tmp_path, Limits())).subgraphs
    renamed = {op.outputs[0]: name for op, name in zip(graph.operators, names, strict=False)}
    tensors = (replace(t, name=renamed.get(n, t.name)) for n, t in enumerate(graph.tensors))
    saved(tmp_path, Model((replace(graph, tensors=tuple(tensors)),)))
    jobs = {"model": "model.tflite"}, {"network": SMALL, "name": "small"}
    scenario, out = write_scenario(tmp_path / "s.toml", *jobs), tmp_path / "out"
    assert cli("run", scenario, "--npu", "none", "--dump-tensors", out).status == 0
    stems = {path.stem for path in (out / "model").iterdir()}
    assert stems == {"_up", "Same", "same_2", "_nul", "x" * 120, "scores"}
    assert len(list((out / "small").iterdir())) == 2
    assert cli("run", scenario, "--timing-only", "--dump-tensors", out).status == 2
