import re
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import npusim
from firmware_model.runtime.model import Model
from npusim.config.limits import Limits
from npusim.formats.c_files import read_binary
from npusim.network import build_tflite
from tests.firmware_model.tflm.graphs import (
    delay_line,
    options,
    running_sum,
    side_by_side,
    single,
    tensor,
)
from tests.support.builds import saved
from tests.support.compilers import LANGUAGES, compile_as, needs_compilers, printed_by
from tests.support.pte import Pte, tensor_file
from tests.support.reference import run_tflm
from tests.support.scenarios import SMALL, conv, write_scenario

HEADERS = "model.h", "test_vector.h", "npusim_config.h"
CLASSIFIER = npusim.Network(
    input=[8, 8, 3],
    layers=[conv("first", 8), {"type": "fully_connected", "units": 20}, {"type": "softmax"}],
)


def commands(folder, program):
    lines = re.findall(rf"(?m)^{program} .*", (folder / "README.md").read_text())
    return list(map(shlex.split, lines))


def reads_back(cli, monkeypatch, folder):
    monkeypatch.chdir(folder)
    [command] = commands(folder, "npusim run")
    done = cli(*command[1:], "--json", "-")
    compared = [each["passed"] for each in done.json["checks"] if each["kind"] == "expected"]
    return done.status == 0 and compared == [True] * len(done.json["outputs"])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return npusim.export(CLASSIFIER, folder, "corstone-300", settings={"platform.npu_mhz": 250})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return build_tflite(CLASSIFIER, tmp_path_factory.getbasetemp(), Limits())


def test_the_outputs_are_tflite_micros_and_each_mistake_changes_them(exported, source):
    [x], [right] = exported.kit.inputs, exported.kit.outputs
    assert run_tflm(source, [x])[0].tolist() == right.tolist()
    half = x.copy()
    half[:, 4:] = 0
    for wrong in x ^ np.int8(-128), x[..., ::-1], x.transpose(0, 3, 1, 2), 0 * x, half:
        assert run_tflm(source, [wrong])[0].tolist() != right.tolist()


def test_the_readmes_command_reads_the_headers_back(exported, cli, monkeypatch):
    assert "platform.npu_mhz=250" in commands(exported.folder, "npusim run")[0]
    assert reads_back(cli, monkeypatch, exported.folder)
    done = cli("check", "model.h", "--operators", "npusim_config.h", "--json", "-")
    assert done.status == 0 and not any("array" in note for note in done.json["notes"])


def test_the_vela_command_gives_the_same_bytes_after_a_second_compile_to_fit(tmp_path):
    layers = [conv("a", 32), conv("b", 32), conv("c", 4)]
    network = npusim.Network(input=[32, 32, 4], layers=layers)
    # The fastest plan's tensors fit, but not together with the model.
    settings = {"platform.memory_mode": "Sram_Only", "platform.memories.sram.size_kib": 72}
    assert npusim.export(network, tmp_path, "corstone-300", settings=settings).passed
    [command] = commands(tmp_path, "vela")
    assert "--arena-cache-size" in command
    vela = [sys.executable, "-m", "ethosu.vela", *command[1:]]
    subprocess.run(vela, cwd=tmp_path, check=True, capture_output=True)
    built = (tmp_path / "source_vela.tflite").read_bytes()
    assert built == read_binary(tmp_path / "model.h", Limits())


def awkward(folder):
    """Inputs and outputs of three types and of equal sizes, with names that are C's own."""
    kinds = [tensor((1, 20), "float32"), tensor((1, 40), "int16", 0.01), tensor((80,), "int8", 0.1)]
    [graph] = side_by_side([single("RELU", [each], [each]) for each in kinds * 4]).subgraphs
    names = "*/ int", "a\\", "??/", '"\n#error', "[[jobs]]", "名前", "", "npusim_input_0"
    tensors = (replace(t, name=names[n % len(names)]) for n, t in enumerate(graph.tensors))
    return saved(folder, Model((replace(graph, tensors=tuple(tensors)),)), "9 int`*.tflite")


def program(folder):
    pte = Pte()
    x, y = pte.plan((4,), "float32"), pte.plan((4,), "float32")
    pte.call("aten::add.out", x, pte.tensor((4,), "float32", key="bias"), pte.number(1), y)
    saved(folder, tensor_file(bias=np.float32([1, 2, 3, 4])), "a.ptd")
    return saved(folder, pte.write([x], [y], name='odd"??/'), "a.pte")


@needs_compilers
@pytest.mark.parametrize("make", [awkward, program, lambda folder: saved(folder, running_sum())])
def test_the_headers_compile_and_are_read_back(cli, monkeypatch, tmp_path, make):
    folder = tmp_path / "out"
    assert cli("export", make(tmp_path), folder, "--npu", "none").status == 0
    for language in LANGUAGES:
        compile_as(language, "-fsyntax-only", *(folder / name for name in HEADERS))
    assert reads_back(cli, monkeypatch, folder)


# This stands in for TFLite Micro, and gives the right outputs if it gets the right input.
RUNTIME = """
#pragma once
#include "test_vector.h"
struct Dims { int size, data[2]; };
struct TfLiteTensor { Dims *dims; size_t bytes; union { void *data; uint8_t *uint8; } data; };
enum { kTfLiteOk };
namespace tflite {
template <int N> struct MicroMutableOpResolver { int room = N; void AddEthosU() { room--; } };
inline const void *GetModel(const void *model) { return model; }
struct MicroInterpreter {
    Dims dims = {2, {1, 20}};
    TfLiteTensor in, out;
    int status;
    template <class R> MicroInterpreter(const void *model, R &resolver, uint8_t *arena, size_t)
        : in{&dims, 192, {arena}}, out{&dims, 20, {arena + 192}},
          status((uintptr_t)model % 16 || resolver.room) {}
    int AllocateTensors() { return status; }
    TfLiteTensor *input(int) { return &in; }
    TfLiteTensor *output(int) { return &out; }
    int Invoke() {
        memcpy(out.data.data, npusim_expected_0, 20);
        return memcmp(in.data.data, npusim_input_0, 192);
    }
};
}
"""


@needs_compilers
def test_the_readmes_self_test_prints_a_log_that_passes(exported, cli, tmp_path, monkeypatch):
    (micro := tmp_path / "tensorflow/lite/micro").mkdir(parents=True)
    (micro / "micro_interpreter.h").write_text(RUNTIME)
    (micro / "micro_mutable_op_resolver.h").touch()
    [code] = re.findall(r"(?s)```cpp\n(.*?)```", (exported.folder / "README.md").read_text())
    main = code + "int main() { return !self_test(); }\n"
    saved(exported.folder, printed_by(tmp_path, "c++", main, "-I", exported.folder), "board.log")
    monkeypatch.chdir(exported.folder)
    [command] = commands(exported.folder, "npusim crosscheck")
    assert cli(*command[1:]).status == 0
    assert cli(*command[1:-1], "zeros").status == 1


def test_the_self_test_creates_the_models_resource_variables(tmp_path):
    assert npusim.export(saved(tmp_path, delay_line()), tmp_path / "out", npu="none").passed
    code = (tmp_path / "out/README.md").read_text()
    assert (
        "Create(allocator, 1);\n    tflite::MicroInterpreter interpreter(model, resolver, a" in code
    )


def test_an_array_that_is_not_aligned_is_exported_as_one_that_is(exported, tmp_path):
    numbers = ", ".join(map(hex, exported.kit.workload.binary))
    given = saved(tmp_path, f"unsigned char model[] = {{{numbers}}};".encode(), "xxd.cc")
    assert not npusim.check(given).passed
    assert npusim.export(given, tmp_path / "out").passed
    assert npusim.check(tmp_path / "out/model.h").passed


def test_a_given_input_is_quantised_and_its_blind_spots_are_named(source, tmp_path):
    model, grey = saved(tmp_path, source), np.full((8, 8, 3), 0.25)
    found = npusim.export(model, tmp_path / "out", npu="none", inputs=grey)
    assert read_binary(tmp_path / "out/test_vector.h", Limits()) == bytes([32]) * 192
    assert found.passed and any("not show RGB and BGR; NCHW" in note for note in found.notes)


def test_the_choice_goes_on_past_an_input_that_hides_a_mistake(tmp_path):
    """Each colour of a large image of noise has the same maximum."""
    image, colours = tensor((1, 64, 64, 3), "int8", 0.1), tensor((1, 1, 1, 3), "int8", 0.1)
    window = options("Pool2D", padding=1, strideW=1, strideH=1, filterWidth=64, filterHeight=64)
    model = saved(tmp_path, single("MAX_POOL_2D", [image], [colours], window))
    [[red, _, blue]] = npusim.export(model, tmp_path / "out", npu="none").kit.outputs[0][0, 0]
    assert red != blue


def test_a_model_that_fails_its_check_is_not_exported(cli, tmp_path):
    model = saved(tmp_path, single("RELU", *[[tensor((1, 1024), "float32")]] * 2))
    small = "--platform", "corstone-300", "--set", "platform.memories.sram.size_kib=1"
    done = cli("export", model, tmp_path / "out", "--npu", "none", *small)
    assert done.status == 1 and "not ready" in done.out and not (tmp_path / "out").exists()


def test_a_scenario_whose_expected_output_differs_is_not_exported(tmp_path):
    (tmp_path / "y.bin").write_bytes(bytes(16 * 16 * 16))
    scenario = write_scenario(tmp_path / "s.toml", {"network": SMALL, "expected": ["y.bin"]})
    found = npusim.export(scenario, tmp_path / "out", npu="none")
    assert not found.passed and found.to_json()["files"] == []


def test_the_users_own_files_are_kept(exported, cli, source, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    done = cli("export", saved(tmp_path, source), tmp_path)
    assert done.status == 2 and (tmp_path / "README.md").read_text() == "mine"
    assert "overwrite an input" in cli("export", exported.folder / "model.h", exported.folder).err
    two = write_scenario(tmp_path / "two.toml", {"network": SMALL}, {"network": SMALL})
    assert "several jobs" in cli("export", two, tmp_path / "out").err


def test_the_arena_is_tflite_micros_on_a_board_that_has_another_runtime(tmp_path):
    exported = npusim.export(CLASSIFIER, tmp_path, "renesas-ra8p1")
    settings = {"platform.runtime": "tflm-cmsis-nn"}
    arena = npusim.check(CLASSIFIER, "renesas-ra8p1", settings=settings).to_json()["memory"][1]
    assert exported.kit.arena_bytes == arena["needed_bytes"]
    assert any("runtime is 'generated'" in note for note in exported.notes)
