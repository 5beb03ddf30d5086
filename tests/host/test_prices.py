"""The host as part of the platform: its runtime, its cache, its round trips and its memories."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import npusim
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from npusim import Network, Simulator
from npusim.findings import Kind, Severity
from tests.support.scenarios import HOSTED, SMALL

DENSE = {"input": [512], "layers": [{"type": "fully_connected", "units": 256}]}


def estimate(network, preset, **keys):
    settings = {f"platform.{key}": value for key, value in keys.items()}
    return Simulator(Network(**network), preset, settings=settings).estimate()


def edited(tmp_path, change):
    """A file of one convolution, with its graph changed."""
    model = read_tflite(Simulator(Network(**SMALL), npu="none").workloads[0].binary)
    path = tmp_path / "edited.tflite"
    path.write_bytes(write_tflite(replace(model, subgraphs=(change(model.subgraphs[0]),))))
    return path


def test_each_way_of_maintaining_the_cache_costs_what_it_covers():
    [(graph, call)] = Simulator(Network(**DENSE), "himax-we2").workloads[0].model.npu_operators
    _, *sizes = (graph.tensors[index].size_bytes for index in call.inputs + call.outputs)

    def cycles(cache, write_through=False):
        keys = {"driver.cache": cache, "driver.write_through": write_through}
        return estimate(DENSE, "himax-we2", **keys).host.driver_cycles

    extra = {cache: cycles(cache) - cycles("none") for cache in ("whole", "scratch", "regions")}
    assert extra["scratch"] == pytest.approx(2 * 8 * sizes[1] / 32, abs=2)
    assert extra["regions"] == pytest.approx(2 * 8 * sum(sizes) / 32, abs=2)
    assert extra["scratch"] < extra["whole"] < extra["regions"]
    assert cycles("regions", True) - cycles("none") == pytest.approx(extra["regions"] / 2, abs=1)


def test_linux_pays_a_round_trip_for_each_call_at_any_clock():
    layers = [*HOSTED["layers"], {"type": "conv", "filters": 8, "kernel": 1}]
    for mhz in 500, 1700:
        slow, quick = (
            estimate(
                HOSTED | {"layers": layers},
                "nxp-imx93",
                cpu_mhz=mhz,
                **{"driver.round_trip_us": us},
            )
            for us in (100, 0)
        )
        assert len(slow.timeline.npu) == 2
        assert slow.latency_ms - quick.latency_ms == pytest.approx(0.2)


def test_portable_kernels_are_slower_and_need_no_scratch():
    usual, portable, one = (
        estimate(SMALL, "corstone-300", npu="none", **keys)
        for keys in ({}, {"runtime": "tflm-portable"}, {"portable_operators": ["conv_2d"]})
    )
    assert one.latency_ms == portable.latency_ms > 5 * usual.latency_ms
    scratch = [each.memory[1].parts.get("kernel scratch", 0) for each in (usual, portable, one)]
    assert scratch[0] > scratch[1] == scratch[2] == 0


def test_generated_code_has_no_records_and_its_operators_are_not_vouched_for():
    generated, interpreted = (
        estimate(HOSTED, "renesas-ra8p1", runtime=name) for name in ("generated", "tflm-cmsis-nn")
    )
    arena = interpreted.memory[1]
    assert generated.memory[1].used_bytes == arena.used_bytes - arena.parts["records"]
    doubts = [each for each in generated.findings if each.severity is Severity.UNCHECKED]
    assert [each.kind for each in doubts] == [Kind.OPERATORS]


def test_check_asks_the_platforms_own_runtime(tmp_path):
    def with_operator(name):
        def change(graph):
            first, last = graph.operators
            odd = replace(last, name=name, inputs=last.inputs[:1], options=None)
            return replace(graph, operators=(first, odd))

        return edited(tmp_path, change)

    def passes(name, runtime):
        return npusim.check(
            with_operator(name), npu="none", settings={"platform.runtime": runtime}
        ).passed

    assert [passes("RELU_N1_TO_1", each) for each in ("litert", "tflm-cmsis-nn")] == [True, False]
    assert not passes("MyOwn", "litert")
    assert not passes("COS", "litert")  # it has the operator, but not for int8


def test_under_litert_a_softmax_of_many_classes_is_ready():
    layers = [{"type": "fully_connected", "units": 1000}, {"type": "softmax"}]
    assert npusim.check(Network(input=[4], layers=layers), "nxp-imx93", "none").passed


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_under_litert_a_softmax_of_many_equal_scores_runs(dtype):
    network = Network(input=[2, 600], dtype=dtype, layers=[{"type": "softmax"}])
    scores = np.full((1, 2, 600), np.iinfo(dtype).min, dtype)
    scores[0, 1, 7] = np.iinfo(dtype).max
    [shares] = Simulator(network, "nxp-imx93", "none").run([scores]).dequantised
    powers = np.exp(scores / 128)
    assert np.abs(shares - powers / powers.sum(-1, keepdims=True)).max() <= 0.5 / 256


def test_under_litert_the_host_computes_what_litert_does():
    settings = {"platform.runtime": "litert"}
    simulator = Simulator(Network(**DENSE), npu="none", settings=settings)
    litert = Interpreter(
        model_content=simulator.workloads[0].binary,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    litert.allocate_tensors()
    for seed in range(20):
        values = np.random.default_rng(seed).integers(-128, 128, (1, 512), np.int8)
        litert.set_tensor(litert.get_input_details()[0]["index"], values)
        litert.invoke()
        expected = litert.get_tensor(litert.get_output_details()[0]["index"])
        assert np.array_equal(simulator.infer([values])[0], expected)


def test_inputs_and_outputs_outside_the_arena_are_copied_at_that_memorys_speed():
    inside, outside = (
        estimate(SMALL, "infineon-psoc-edge", io_in=n) for n in ("socmem", "hyperram")
    )
    size_bytes = 16 * 16 * (8 + 16)
    # Each line of 32 bytes waits 40 cycles and then takes 16, at 200 MHz.
    assert outside.latency_ms - inside.latency_ms == pytest.approx(size_bytes / 32 * 56 / 200e3)
    assert (outside.memory[-1].memory, outside.memory[-1].used_bytes) == ("hyperram", size_bytes)
    assert len(inside.memory) == len(outside.memory) - 1


def test_a_stream_with_regions_of_its_own_reaches_them_in_that_memory():
    words = ["--separate-io-regions", "--cop-format=COP2"]
    inside, outside = (
        Simulator(Network(**SMALL), "infineon-psoc-edge", settings=keys, vela_options=words).run()
        for keys in ({}, {"platform.io_in": "hyperram"})
    )
    assert outside.crc32 == inside.crc32 and outside.host == inside.host
    assert outside.npu.active_cycles > 1.5 * inside.npu.active_cycles
    assert any("hyperram" in layer.memory_bytes for layer in outside.layers)


def test_host_operators_wait_for_an_arena_in_external_ram():
    on_chip, external = (
        estimate(SMALL, "infineon-psoc-edge", npu="none", arena_in=name)
        for name in ("socmem", "hyperram")
    )
    assert external.latency_ms > on_chip.latency_ms
