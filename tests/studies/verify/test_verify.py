import numpy as np
import pytest

from firmware_model.runtime.model import CONSTANTS
from firmware_model.tflm.flatbuffer import read_tflite
from npusim.config.limits import Limits
from npusim.program.operations import Convolution, Kernel
from npusim.program.stream import Program, read_payload
from tests.firmware_model.tflm.graphs import options, single, tensor
from tests.support.builds import saved, vela, with_constant_changed
from tests.support.random_networks import build, random_network
from tests.support.vela_faults import convolving, in_series, resizing, summing

U55, U85 = "ethos-u55-128", "ethos-u85-256"
SRAM_ONLY = "--system-config", "Ethos_U55_High_End_Embedded", "--memory-mode", "Sram_Only"
NETWORK = {
    "input": [32, 32, 3],
    "layers": [
        {"type": "conv", "name": "stem", "filters": 24, "kernel": 3, "activation": "relu"},
        {"type": "depthwise", "name": "mix", "kernel": 3},
        {"type": "conv", "name": "project", "filters": 24, "kernel": 1},
        {"type": "add", "name": "join", "input": ["previous", "mix"]},
        {"type": "conv", "name": "gate", "filters": 8, "kernel": 3, "stride": 2},
        {"type": "tanh", "name": "squash"},
        {"type": "average_pool", "name": "pool"},
        {"type": "fully_connected", "name": "logits", "units": 10},
        {"type": "softmax", "name": "classes"},
    ],
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("verify"), build(NETWORK))


@pytest.fixture(scope="module", params=[(U55, "--optimise", "Size"), (U85,)], ids=["u55", "u85"])
def compiled(request, source):
    return vela(source, *request.param)


def layer_number(source, name):
    graph = read_tflite(source.read_bytes()).subgraphs[0]
    return [graph.tensors[op.outputs[0]].name for op in graph.operators].index(name)


def verdict(cli, *arguments):
    finished = cli("verify", *arguments, "--json", "-")
    return finished.status, finished.json["first_difference"]


def test_a_sound_build_from_elsewhere_shows_no_difference(cli, source, compiled):
    finished = cli("verify", source, compiled, "--json", "-")
    assert (finished.status, finished.json["first_difference"]) == (0, None)
    assert finished.json["layers_not_seen"] == [layer_number(source, "gate")]
    assert "only through later tensors" in finished.json["notes"][0]


@pytest.mark.parametrize("layer", ["mix", "gate", "logits"])
def test_a_weight_changed_by_one_is_named(cli, tmp_path, source, compiled, layer):
    def change(weights):
        weights[5] ^= 1

    changed = with_constant_changed(source.read_bytes(), layer_number(source, layer), 1, change)
    status, first = verdict(cli, saved(tmp_path, changed), compiled)
    assert (status, first["layer"], first["kind"]) == (1, layer, "miscompile")
    assert "in the stream" in first["detail"]


@pytest.mark.parametrize("layer", ["project", "gate"])
def test_a_changed_bias_is_found_by_its_values(cli, tmp_path, source, compiled, layer):
    def change(biases):
        biases[2] += 5000

    changed = with_constant_changed(source.read_bytes(), layer_number(source, layer), 2, change)
    status, first = verdict(cli, saved(tmp_path, changed), compiled)
    assert (status, first["layer"]) == (1, layer)
    assert first["max_abs"] > 1


def test_one_step_all_over_a_channel_is_no_rounding(cli, tmp_path, source, compiled):
    def change(biases):
        biases[2] += 40

    changed = with_constant_changed(source.read_bytes(), layer_number(source, "project"), 2, change)
    status, first = verdict(cli, saved(tmp_path, changed), compiled)
    assert (status, first["layer"], first["max_abs"]) == (1, "project", 1)


@pytest.fixture(scope="module")
def read_in_place(source):
    return vela(source, U55, "--config", "Arm/vela.ini", *SRAM_ONLY)


@pytest.mark.parametrize("position", [0, 40, 150])
def test_a_bit_flipped_in_the_stream_is_named(cli, tmp_path, source, read_in_place, position):
    data = bytearray(read_in_place.read_bytes())
    graph, operator = read_tflite(bytes(data)).npu_operators[0]
    payload, constants = (graph.tensors[i].data for i in operator.inputs[: CONSTANTS + 1])
    spec, stream = read_payload(payload)
    kernels = [op for op in Program(stream, spec, Limits()).operations() if isinstance(op, Kernel)]
    depthwise = next(k for k in kernels if isinstance(k.compute, Convolution) and k.name != "CONV")
    span = depthwise.compute.weights.streams[0]
    assert span.region == 0
    data[data.find(constants) + span.offset + position] ^= 4
    status, first = verdict(cli, source, saved(tmp_path, bytes(data)))
    assert (status, first["layer"], first["operator"]) == (1, "mix", "DEPTHWISE_CONV_2D")


@pytest.mark.parametrize("followed", [False, True])
def test_velas_sum_over_two_axes_is_found(cli, tmp_path, followed):
    layers = [summing((1, 6, 7, 8), [1, 2], 0.9), convolving((1, 1, 1, 8))][: 1 + followed]
    status, first = verdict(cli, saved(tmp_path, in_series(*layers)), "--npu", U85)
    assert (status, first["operator"]) == (1, "SUM")
    assert first["max_abs"] > 1


def test_velas_uneven_resize_is_found_and_an_even_one_passes(cli, tmp_path):
    status, first = verdict(cli, saved(tmp_path, resizing(8)), "--npu", U85)
    assert (status, first["operator"]) == (1, "RESIZE_NEAREST_NEIGHBOR")
    assert verdict(cli, saved(tmp_path, resizing(8, (10, 12))), "--npu", U85) == (0, None)


def test_a_step_of_rounding_passes_however_later_layers_magnify_it(cli, tmp_path):
    model = in_series(summing((1, 5, 6, 8), [3]), convolving((1, 5, 6, 1)))
    finished = cli("verify", saved(tmp_path, model), "--npu", U85, "--json", "-")
    (only,) = finished.json["differences"]
    assert (finished.status, only["operator"], only["kind"]) == (0, "SUM", "rounding")
    assert only["max_abs"] == 1
    assert "from rounding alone" in finished.json["checks"][1]["detail"]


def test_rounding_neither_hides_a_later_fault_nor_takes_the_blame(cli, tmp_path):
    model = in_series(summing((1, 5, 6, 8), [3]), resizing(1), convolving((1, 7, 9, 1)))
    finished = cli("verify", saved(tmp_path, model), "--npu", U85, "--json", "-")
    assert finished.status == 1
    assert finished.json["first_difference"]["operator"] == "RESIZE_NEAREST_NEIGHBOR"
    assert [each["kind"] for each in finished.json["differences"]] == ["rounding", "miscompile"]


def test_following_litert_where_the_references_disagree_is_no_fault(cli, tmp_path):
    shape = (1, 4, 4, 8)
    model = single("RELU6", [tensor(shape, "int8", 0.1)], [tensor(shape, "int8", 0.03, -128)])
    status, first = verdict(cli, saved(tmp_path, model), "--npu", U55)
    assert (status, first["kind"]) == (0, "reference")


def test_a_flat_softmax_that_aborts_the_reference_is_still_verified(cli, tmp_path):
    ends = [tensor((1, 1000), "int8", 0.05)], [tensor((1, 1000), "int8", 1 / 256, -128)]
    model = single("SOFTMAX", *ends, options("Softmax", beta=1.0))
    finished = cli("verify", saved(tmp_path, model), "--json", "-")
    assert (finished.status, finished.json["layers_compared"]) == (0, 1)


def test_a_stream_that_stops_fails_with_the_reason(cli, source, compiled):
    finished = cli("verify", source, compiled, "--npu", "ethos-u55-32")
    assert finished.status == 1
    assert "NPU config mismatch" in finished.out


def test_each_given_input_adds_a_run(cli, source, compiled):
    arguments = "--runs", 2, "--input", "zeros", "--input", "mlek", "--json", "-"
    inputs = cli("verify", source, compiled, *arguments).json["inputs"]
    assert inputs == ["seeded 0", "seeded 1", "zeros", "mlek"]


def test_each_file_that_holds_every_input_adds_a_run(cli, tmp_path):
    inputs = [{"name": name, "shape": [4, 4, 8]} for name in "ab"]
    network = {"input": inputs, "layers": [{"type": "add", "input": ["a", "b"]}]}
    arguments = [saved(tmp_path, build(network)), "--runs", 1, "--json", "-"]
    for number in range(2):
        array = np.full((1, 4, 4, 8), number, np.int8)
        np.savez(tmp_path / f"set{number}.npz", a=array, b=array)
        arguments += ["--input", tmp_path / f"set{number}.npz"]
    _, first, second = cli("verify", *arguments).json["inputs"]
    assert first.count("set0.npz") == second.count("set1.npz") == 2


def test_the_wrong_files_are_refused_in_a_line(cli, tmp_path, source, compiled):
    other = saved(tmp_path, resizing(8))
    for arguments, cause in (
        ((compiled,), "give the uncompiled"),
        ((source, source), "no NPU operator"),
        ((other, compiled), "that it was compiled from"),
        ((source, tmp_path / "absent"), "no such file"),
        ((source, "--npu", "none"), "without an NPU"),
    ):
        finished = cli("verify", *arguments)
        assert (finished.status, finished.err.count("\n")) == (2, 1)
        assert cause in finished.err


def test_velas_raw_output_is_verified_without_names(cli, source):
    assert verdict(cli, source, vela(source, U85, "--output-format", "raw")) == (0, None)


@pytest.mark.parametrize(("seed", "dtype", "npu"), [(1, "int8", U55), (2, "int16", U85)])
def test_varied_networks_raise_no_alarm(cli, tmp_path, seed, dtype, npu):
    assert verdict(cli, saved(tmp_path, build(random_network(seed, dtype))), "--npu", npu)[0] == 0


@pytest.mark.parametrize("name", ["mlperf_resnet8", "esphome_okay_nabu_streaming", "mlzoo_rnnoise"])
@pytest.mark.parametrize("npu", [U55, U85])
def test_real_models_raise_no_alarm(cli, corpus, name, npu):
    assert verdict(cli, corpus / "source" / name / "model.tflite", "--npu", npu)[0] == 0


def test_every_layer_of_an_old_velas_build_is_recovered(cli, corpus):
    names = "source/tflm_person_detect", "compiled/tflm_person_detect_u55-256"
    finished = cli("verify", *(corpus / name / "model.tflite" for name in names), "--json", "-")
    assert (finished.status, finished.json["layers_not_seen"]) == (0, [])


def test_a_model_that_refuses_seeded_values_is_verified_on_its_own_inputs(cli, tmp_path):
    operand = tensor((1, 5, 6, 8), "int8", 0.1)
    model = single("DIV", [operand, operand], [tensor(operand.shape, "int8", 0.05)], options("Div"))
    arguments = saved(tmp_path, model), "--npu", U85
    assert "give --runs 0" in cli("verify", *arguments).err
    assert "at least one --input" in cli("verify", *arguments, "--runs", 0).err
    np.save(path := tmp_path / "x.npy", np.arange(240, dtype=np.uint8).view(np.int8) | 1)
    status, first = verdict(cli, *arguments, "--runs", 0, "--input", path, "--input", path)
    assert (status, first["operator"]) == (1, "DIV")


def shifted(folder, shape=(12, 6, 4), scale=0.04, constant=0.12):
    layer = {"type": "add", "constant": constant, "scale": 0.04, "zero_point": 0}
    network = {"input": {"shape": list(shape), "scale": scale, "zero_point": 0}, "layers": [layer]}
    folder.mkdir()
    return saved(folder, build(network))


@pytest.mark.parametrize("change", [{"shape": (4, 12, 6)}, {"scale": 0.02}], ids=str)
def test_a_model_with_other_inputs_is_refused(cli, tmp_path, change):
    done = cli("verify", shifted(tmp_path / "a"), vela(shifted(tmp_path / "b", **change), U55))
    assert done.status == 2 and "its inputs are" in done.err


def test_one_step_everywhere_is_no_rounding(cli, tmp_path):
    other = vela(shifted(tmp_path / "b", constant=0.16), U55)
    status, first = verdict(cli, shifted(tmp_path / "a"), other)
    assert (status, first["kind"], first["max_abs"]) == (1, "miscompile", 1)
