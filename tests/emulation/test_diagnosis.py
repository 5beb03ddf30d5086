"""Failures provoked in real firmware, which `crosscheck` must name from what that printed."""

import numpy as np
import pytest

import npusim
from firmware_model.runtime.model import CONSTANTS
from npusim.arch import registers as reg
from tests.firmware_model.tflm.graphs import delay_line, single, tensor
from tests.support import bare_metal as metal
from tests.support.builds import saved
from tests.support.scenarios import write_scenario

NETWORK = {
    "input": [8, 6, 3],
    "layers": [
        {"type": "conv", "filters": 8, "kernel": 3},
        {"type": "fully_connected", "units": 20},
    ],
}
KIT_2026, KIT_2022 = (
    "310-26.03.0-tflm-ethos-U55-Default-noTA",
    "300-22.08.02-ethos-U55-Default-noTA",
)


@pytest.fixture
def compiled(tmp_path):
    scenario = write_scenario(tmp_path / "model.toml", {"network": NETWORK})
    return saved(tmp_path, npusim.Simulator(scenario).workloads[0].binary, "compiled.tflite")


@pytest.mark.parametrize(
    ("mistake", "causes"),
    [(0, []), (1, ["uint8-input"]), (2, ["channel-order"]), (3, ["zero-input"])],
)
def test_a_wrong_input_is_named(boot, compiled, tmp_path, mistake, causes):
    """Arm's runners print no outputs, so this firmware is our own."""
    simulator = npusim.Simulator(compiled)
    (workload,), runtime = simulator.workloads, simulator.board.runtime()
    graph, stream = workload.model.subgraphs[0], workload.programs[0].stream
    source, result = runtime.inputs[0].address, runtime.outputs[0].address
    pixels = np.random.default_rng(0).integers(0, 256, (1, 8, 6, 3), np.uint8)
    loads = {
        metal.COMMANDS: stream,
        metal.SOURCE: graph.tensors[graph.operators[0].inputs[CONSTANTS]].data,
        0x8010_0000: metal.words(mistake, pixels.size, source, result, 20) + pixels.tobytes(),
    }
    registers = {
        reg.QCONFIG: 2,
        reg.REGIONCFG: 2,
        reg.QBASE: metal.COMMANDS,
        reg.QSIZE: len(stream),
    }
    registers |= {reg.BASEP: metal.SOURCE, reg.BASEP + 8: metal.SRAM}
    data = [f"{saved(tmp_path, bytes(each), f'{at:x}.dat')}@{at:#x}" for at, each in loads.items()]
    booted = boot("classifies", registers=registers, flags=["camera.c"], options={"data": data})
    log = saved(tmp_path, booted.console, "uart.log")
    found = npusim.crosscheck(log, compiled, inputs=[(pixels ^ 0x80).view(np.int8)])
    assert [each.cause for each in found.diagnoses] == causes and found.passed == (not causes)


@pytest.fixture
def diagnosis(runners, tmp_path):
    """Boot one of Arm's runners, and give the only diagnosis of its log."""

    def of(runner, flashed, target, npu=metal.U55):
        booted = npusim.boot(runners[runner], npu=npu, data=f"{flashed}@0x90000000", timeout_s=120)
        found = npusim.crosscheck(saved(tmp_path, booted.console, "uart.log"), target)
        (only,) = found.diagnoses
        assert not found.passed and not found.failure(npusim.findings.Kind.COMPLETE)
        return f"{only.cause}: {only.detail}"

    return of


@pytest.mark.parametrize("runner", [KIT_2026, KIT_2022])
def test_the_wrong_npu_is_named(diagnosis, compiled, runner):
    said = diagnosis(runner, compiled, compiled, "ethos-u55-64")
    assert said.startswith("wrong-npu") and "--accelerator-config ethos-u55-64" in said


@pytest.mark.parametrize("runner", [KIT_2026, KIT_2022])
def test_a_damaged_stream_is_named(diagnosis, compiled, tmp_path, runner):
    data = bytearray(compiled.read_bytes())
    command = data.index(b"COP1") + 32
    data[command : command + 4] = b"\xff\x03\0\0"
    broken = saved(tmp_path, bytes(data), "broken.tflite")
    assert diagnosis(runner, broken, broken).startswith("parse-error")
    assert "damaged" in diagnosis(runner, broken, compiled)


@pytest.mark.parametrize("runner", [KIT_2026, KIT_2022])
def test_a_small_arena_is_named(diagnosis, tmp_path, runner):
    large = tensor((300_000,), "float32")
    model = saved(tmp_path, single("ABS", [large], [large]))
    said = diagnosis(runner, model, model)
    assert said.startswith("arena-too-small") and "ACTIVATION_BUF_SZ to 2,40" in said


@pytest.mark.parametrize("runner", [KIT_2026, KIT_2022])
def test_a_missing_operator_is_named(diagnosis, tmp_path, runner):
    table, rows = tensor((4, 2), "float32"), tensor((3, 2), "float32")
    model = saved(tmp_path, single("EMBEDDING_LOOKUP", [tensor((3,), "int32"), table], [rows]))
    said = diagnosis(runner, model, None)
    assert said.startswith("missing-operator") and "resolver.AddEmbeddingLookup();" in said


def test_missing_resource_variables_are_named(diagnosis, tmp_path):
    model = saved(tmp_path, delay_line())
    assert diagnosis(KIT_2026, model, None).startswith("resource-variables")


@pytest.mark.parametrize(("data", "cause"), [(0, "invalid-model"), (0x7F00_0000, "cpu-fault")])
def test_something_other_than_a_model_is_named(diagnosis, tmp_path, data, cause):
    data = data.to_bytes(4, "little") * 16  # the offset of the model's first table
    assert diagnosis(KIT_2026, saved(tmp_path, data, "junk.bin"), None).startswith(cause)
