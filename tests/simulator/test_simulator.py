import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from platformdirs import user_cache_path

from firmware_model.runtime.model import Model
from firmware_model.tflm.writer import write_tflite
from npusim import BadInput, FirmwareFailure, Network, Simulator, save_tflite
from tests.firmware_model.tflm.graphs import branch, constant, counting_loop, single, tensor
from tests.support.builds import saved
from tests.support.reference import run_tflm_many

NETWORK = Network(
    input=[6, 6, 32],
    layers=[{"type": "conv", "filters": 48, "kernel": 3}, {"type": "fully_connected", "units": 7}],
)
X = np.random.default_rng(0).integers(-128, 128, (1, 6, 6, 32), np.int8)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")


@pytest.fixture(scope="module")
def simulator():
    return Simulator(NETWORK, platform="corstone-300", npu="ethos-u55-128")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return user_cache_path("npusim")


def test_a_result_can_be_copied_as_it_is_when_a_worker_returns_it(simulator):
    result = simulator.run([X])
    assert deepcopy(result).to_json() == result.to_json()


def test_swapped_arguments_of_save_tflite_are_named(tmp_path):
    with pytest.raises(BadInput, match="a Network and then a path"):
        save_tflite(tmp_path / "model.tflite", NETWORK)


def test_run_infer_and_estimate_agree(simulator):
    result = simulator.run([X])
    np.testing.assert_array_equal(result.outputs[0], simulator.infer([X])[0])
    assert result.latency_ms == simulator.estimate().latency_ms == simulator.run([X]).latency_ms
    assert result.crc32[0] in result.uart
    quantization = simulator.outputs[0].quantization
    real = (result.outputs[0].astype(float) - quantization.zero_point) * quantization.scale
    np.testing.assert_allclose(result.dequantised[0], real, rtol=1e-6)


def test_an_output_is_not_overwritten_by_the_next_inference(simulator):
    [first] = simulator.infer([X])
    kept = first.copy()
    assert (simulator.infer([~X])[0] != kept).any()
    np.testing.assert_array_equal(first, kept)


def test_infer_takes_raw_bytes_and_names_what_it_cannot_take(simulator):
    np.testing.assert_array_equal(simulator.infer([X.tobytes()]), simulator.infer([X]))
    with pytest.raises(BadInput, match="got str, but tensor"):
        simulator.infer(["x.bin"])


def test_too_little_fast_memory_is_the_drivers_error_and_not_the_arenas(tmp_path):
    built = Simulator(NETWORK, npu="ethos-u65-256", memory_mode="Dedicated_Sram")
    small = {"platform.memories.sram.size_kib": 1, "platform.enforce_sizes": True}
    result = Simulator(saved(tmp_path, built.workloads[0].binary), settings=small).run()
    assert not result.passed
    assert result.uart.startswith("E: Fast memory area too small. fast_memory_size=1024, ")
    assert "Node ethos-u (number 0) failed" in result.uart


def test_a_huge_tensor_is_refused_before_vela_sees_it(tmp_path):
    huge = tensor((1, 30000, 30000, 3), "int8", 0.1)
    with pytest.raises(BadInput, match=r"model.tflite: tensor .* 2,574 MiB.*limits.memory_mib"):
        Simulator(saved(tmp_path, single("RELU", [huge], [huge])))


def test_a_constant_output_is_right_or_said_to_be_lost(tmp_path):
    values = tensor((1, 4), "int8", 0.1)
    [graph] = single("RELU", [values], [values]).subgraphs
    tensors = [*graph.tensors, constant([1, 2, 3], "int8", 0.1)]
    tensors = tuple(replace(each, name=f"t{n}") for n, each in enumerate(tensors))
    path = saved(tmp_path, Model((replace(graph, tensors=tensors, outputs=(1, 2)),)))
    assert Simulator(path, npu="none").run().outputs[1].tolist() == [1, 2, 3]
    result = Simulator(path).run()
    assert result.passed == (result.outputs[1].tolist() == [1, 2, 3])
    assert result.passed or "'t2' is a constant" in result.failure().detail


@pytest.mark.parametrize("operator", ["RELU", "FLOOR"])
def test_every_command_fails_a_constant_output_that_vela_drops(cli, failures, tmp_path, operator):
    values = tensor((1, 4), "int8", 0.1) if operator == "RELU" else tensor((1, 4), "float32")
    [graph] = single(operator, [values], [values]).subgraphs
    tensors = [*graph.tensors, constant([1, 2, 3], "int8", 0.1)]
    tensors = tuple(replace(each, name=f"t{n}") for n, each in enumerate(tensors))
    path = saved(tmp_path, Model((replace(graph, tensors=tensors, outputs=(1, 2)),)))
    built = tmp_path / "built.tflite"
    if Simulator(path).run().outputs[1].tolist() == [1, 2, 3]:
        pytest.skip("this release of Vela keeps the values")
    for command in ("check", "run", "verify"):
        assert failures(path, command=command)
    assert "miscompile" in failures(
        path, "--npu", "ethos-u55-128", "--save", built, command="inspect"
    )
    assert "a constant" in failures(built)["miscompile"]["detail"]


def test_outputs_go_into_the_callers_arrays(simulator):
    mine = np.zeros(7, np.int8)
    assert simulator.infer([X], out=[mine])[0] is mine
    np.testing.assert_array_equal(mine, simulator.run([X]).outputs[0][0])


def test_a_bare_array_takes_the_only_output(simulator):
    inferred, run = np.zeros((2, 1, 7), np.int8)
    simulator.infer(X, out=inferred)
    assert simulator.run(X, out=run).outputs[0] is run
    assert run.any() and np.array_equal(run, inferred)


@pytest.mark.parametrize("out", [[np.zeros(8, np.int8)], [np.zeros(7, np.int16)], [[0] * 7], []])
def test_the_callers_arrays_are_checked(simulator, out):
    with pytest.raises(BadInput, match="out"):
        simulator.infer([X], out=out)


def test_a_wrong_input_names_both_shapes(simulator):
    with pytest.raises(BadInput, match=r"\[1, 6, 6, 31\].*\[1, 6, 6, 32\]"):
        simulator.infer([X[..., :31]])


def test_infer_raises_what_the_firmware_printed(simulator, tmp_path):
    (tmp_path / "m.tflite").write_bytes(simulator.workloads[0].binary)
    with pytest.raises(FirmwareFailure, match="NPU config mismatch"):
        Simulator(tmp_path / "m.tflite", npu="ethos-u55-32").infer([X])


def test_state_is_kept_between_inferences_until_reset(corpus):
    path = corpus / "source/tflm_mnist_lstm/model.tflite"
    simulator, [tensor] = Simulator(path), Simulator(path).inputs
    inputs = [np.fromfile(path.with_name("input0.bin"), tensor.dtype).reshape(tensor.shape) // 4]
    first, second = (simulator.infer(inputs)[0] for _ in range(2))
    assert (first != second).any()
    np.testing.assert_array_equal(second, run_tflm_many(path.read_bytes(), [inputs] * 2)[1][0])
    simulator.reset()
    np.testing.assert_array_equal(simulator.run(inputs).outputs[0], first)


def test_an_estimate_names_what_no_measurement_covers(simulator):
    assert not simulator.estimate().confidence.caveats
    caveats = Simulator(
        NETWORK.replace(dtype="int16"), settings={"platform.npu_timing.weights_per_cycle": 16}
    )
    text = " ".join(caveats.estimate().confidence.caveats)
    assert "16-bit data" in text
    assert "hypothetical" in text


def test_a_fixed_point_convolution_with_8_bit_weights_is_the_same_on_the_npu():
    layer = {"type": "fixed_conv", "filters": 9, "kernel": 3, "weight_bits": 8}
    fractions = {"input_fraction": 15, "accumulator_fraction": 22, "output_fraction": 12}
    network = Network(input=[9, 7, 5], dtype="int16", layers=[layer | fractions])
    on_npu, on_cpu = (
        Simulator(network, npu=npu).run(["random:1"]) for npu in ("ethos-u55-128", "none")
    )
    assert {each.unit for each in on_npu.layers} == {"npu"}
    assert on_npu.crc32 == on_cpu.crc32


@on_linux
def test_a_second_simulator_finds_the_compile_and_the_weights_in_the_cache(cache, monkeypatch):
    expected = Simulator(NETWORK).infer([X])
    assert len(list(cache.iterdir())) == 2
    monkeypatch.setattr(sys, "executable", "no such program")
    np.testing.assert_array_equal(Simulator(NETWORK).infer([X]), expected)
    with pytest.raises(BadInput, match="Vela could not be run"):
        Simulator(NETWORK, npu="ethos-u55-64")


@on_linux
@pytest.mark.parametrize(
    "damage", [lambda d: d[:-9], lambda d: b"", lambda d: d[:999] + b"\xaa" + d[1000:]]
)
def test_a_damaged_cache_changes_no_result(cache, damage):
    expected = Simulator(NETWORK).run([X]).to_json()
    for entry in cache.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert Simulator(NETWORK).run([X]).to_json() == expected


@on_linux
def test_a_cache_that_cannot_be_written_is_done_without(cache, simulator):
    cache.parent.write_text("a file where the folder should be")
    np.testing.assert_array_equal(Simulator(NETWORK).infer([X]), simulator.infer([X]))


@on_linux
def test_runs_that_share_a_cache_agree_and_leave_no_partial_file(cache):
    with ThreadPoolExecutor(3) as pool:
        crcs = set(pool.map(lambda _: Simulator(NETWORK).run([X]).crc32[0], range(3)))
    assert len(crcs) == 1
    assert len(list(cache.iterdir())) == 2


def test_a_model_cut_short_is_refused_by_name(tmp_path):
    save_tflite(NETWORK, tmp_path / "cut.tflite")
    data = (tmp_path / "cut.tflite").read_bytes()
    for size in (3, 40, len(data) // 2, len(data) - 8):
        (tmp_path / "cut.tflite").write_bytes(data[:size])
        with pytest.raises(BadInput, match=r"cut\.tflite: "):
            Simulator(tmp_path / "cut.tflite")


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
def test_if_and_while_run_beside_an_npu(npu, tmp_path):
    x = np.float32([1, -2, 3, -4])
    cases = [(counting_loop, np.int32([7]), 8 * x), (branch, [True], -x), (branch, [False], abs(x))]
    for model, first, expected in cases:
        (tmp_path / "m.tflite").write_bytes(write_tflite(model()))
        result = Simulator(tmp_path / "m.tflite", npu=npu).run([np.array(first), x])
        np.testing.assert_array_equal(result.outputs[-1], expected)
        assert any("legacy-core" in note for note in result.notes) == ("u55" in npu)


def test_a_deadline_is_judged_on_the_loop_that_the_input_takes(tmp_path):
    path, inputs = saved(tmp_path, counting_loop()), [np.int32([-40]), np.ones(4, np.float32)]
    whole_ms = Simulator(path, npu="none").run(inputs).latency_ms
    result = Simulator(path, npu="none", settings={"jobs.0.deadline_ms": whole_ms / 2}).run(inputs)
    assert result.failure().kind == "deadline"
    assert result.jobs[0].worst_case_ms == pytest.approx(whole_ms)


def test_a_fast_scratch_that_no_stream_uses_takes_no_memory(corpus):
    result = Simulator(corpus / "compiled/himax_person_detect_u55-64/model.tflite").estimate()
    assert [use.area for use in result.memory] == ["constants", "arena"]


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize(
    "layer",
    [
        {"type": "max_pool", "kernel": 2},
        {"type": "reshape", "shape": [-1]},
        {"type": "resize", "factor": 2, "method": "nearest"},
        {"type": "add", "input": ["previous", "previous"], "scale": 1 / 128, "zero_point": 128},
    ],
    ids=lambda layer: layer["type"],
)
def test_a_uint8_output_with_the_inputs_scale_keeps_its_upper_half(tmp_path, layer, npu):
    save_tflite(Network(input=[4, 4, 4], dtype="uint8", layers=[layer]), path := tmp_path / "m")
    x = np.arange(0, 256, 4, np.uint8).reshape(1, 4, 4, 4)
    [[expected]] = run_tflm_many(path.read_bytes(), [[x]])
    assert expected.max() > 127
    np.testing.assert_array_equal(Simulator(path, npu=npu).infer([x])[0], expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_range_of_a_single_input_value_is_covered(seed):
    identity = {"type": "fully_connected", "units": 1, "weights": [[1.0]], "bias": False}
    simulator = Simulator(Network(input=[1], layers=[identity], seed=seed), npu="none")
    for value in (-0.95, 0.95):
        assert simulator.run([np.array([value])]).dequantised[0] == pytest.approx(value, abs=0.02)


def test_the_error_to_expect_tells_the_host_from_the_npu(tmp_path):
    def confidence(model, **options):
        return Simulator(model, **options).estimate().confidence

    assert confidence(NETWORK, npu="none").worst_error_percent == 26
    values = tensor((100,), "float32")
    rough = confidence(saved(tmp_path, single("GELU", [values], [values])))
    assert rough.worst_error_percent is None and "rough" in rough.caveats[0]
    mixed = confidence(Path(__file__).parents[2] / "scenarios" / "host_fallback.toml")
    assert mixed.worst_error_percent < 20 and any("26% at worst" in c for c in mixed.caveats)


@pytest.mark.parametrize("given", [None, {"input": X}])
def test_arguments_of_the_wrong_kind_are_bad_input(simulator, given):
    with pytest.raises(BadInput):
        simulator.infer(given)
    with pytest.raises(BadInput, match="give a path"):
        Simulator(given)


def test_inputs_may_be_any_collection(simulator):
    np.testing.assert_array_equal(simulator.infer({"x": X}.values())[0], simulator.infer([X])[0])
