"""What would fail on a board fails in `check`, in `run` and from Python alike."""

import shlex
import subprocess
import sys

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from firmware_model.runtime.model import FAST_SCRATCH, SCRATCH
from npusim import BadInput, FailedCheck, Simulator
from tests.firmware_model.tflm.graphs import options, single, tensor
from tests.support.builds import saved, vela
from tests.support.random_networks import build
from tests.support.reference import run_tflm
from tests.support.scenarios import SMALL, conv

U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"
INI = "Arm/vela.ini:Ethos_U65_High_End"
# Its two large feature maps take 576 KiB together.
WIDE = {"input": [96, 96, 3], "layers": [conv("a", 32), conv("b", 32), conv("c", 4, stride=2)]}
FOR_U65 = "--config", "Arm/vela.ini", "--system-config", "Ethos_U65_High_End", "--memory-mode"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("small"), build(SMALL))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("wide"), build(WIDE))


@pytest.fixture(scope="module")
def compiled(small):
    return vela(small, U55)


@pytest.fixture(scope="module")
def dedicated(small):
    return vela(small, U65)


@pytest.fixture
def both(failures):
    """The checks that `check` fails, which `run` must fail too."""

    def run(*arguments):
        checked, ran = failures(*arguments), failures(*arguments, "--timing-only", command="run")
        assert {name: each for name, each in ran.items() if name != "firmware"} == checked
        assert bool(ran) == bool(checked)
        return checked

    return run


def memory(result, area):
    return next(use for use in result.memory if use.area == area)


def test_a_memory_mode_that_the_user_wrote_out_holds(both, tmp_path, dedicated):
    (tmp_path / "mine.toml").write_text("preset = 'corstone-300'\nmemory_mode = 'Shared_Sram'")
    for stated in (
        ("--memory-mode", "Shared_Sram"),
        ("--platform", f"{INI}:Shared_Sram"),
        ("--platform", tmp_path / "mine.toml"),
    ):
        assert list(both(dedicated, *stated)) == ["memory mode"]
    assert both(dedicated) == both(dedicated, "--platform", INI) == {}


def test_a_type_that_tflite_micro_refuses_fails_with_its_tables_complete(both, tmp_path):
    values = tensor((1, 2), "uint8", 0.5)
    path = saved(tmp_path, single("ADD", [values, values], [values], options("Add")))
    assert "uint8 ADD" in both(path, "--npu", "none")["operators"]["detail"]
    simulator, inputs = Simulator(path, npu="none"), [np.full((1, 2), 3, np.uint8)] * 2
    result = simulator.run(inputs)
    assert not result.passed and result.latency_ms and result.outputs[0].tolist() == [[6, 6]]
    assert result.failure() in simulator.findings
    with pytest.warns(FailedCheck, match="uint8 ADD"):
        simulator.infer(inputs)


def test_a_corstone_has_its_sizes_only_once_it_is_named(cli, both, tmp_path):
    values = tensor((1, 1 << 21), "int8", 0.5)
    path = saved(tmp_path, single("RELU", [values], [values]))
    assert list(both(path, "--npu", "none", "--platform", "corstone-300")) == ["arena"]
    assert both(path, "--npu", "none") == {}
    result = Simulator(path, npu="none").estimate()
    assert memory(result, "arena").used_bytes > 4 << 20
    assert "no memory's size was checked" in result.notes[0]
    lenient = "--npu", "none", "--platform", "corstone-300", "--set", "platform.enforce_sizes=false"
    assert cli("run", path, *lenient, "--timing-only").status == 0
    assert cli("check", path, *lenient).status == 1


def test_the_records_count_against_the_memory(both, tmp_path):
    values = tensor((1, 1024), "int8", 0.5)
    path, size = (
        saved(tmp_path, single("RELU", [values], [values])),
        "platform.memories.sram.size_kib",
    )
    assert list(both(path, "--npu", "none", "--set", f"{size}=2")) == ["arena"]
    assert both(path, "--npu", "none", "--set", f"{size}=3") == {}


@pytest.mark.parametrize(("npu", "size_kib"), [("ethos-u55-256", 2560), (U85, 7168)])
def test_an_alif_arena_has_the_bank_that_alifs_kit_gives_it(small, npu, size_kib):
    result = Simulator(small, "alif-ensemble-hp", npu).estimate()
    assert memory(result, "arena").size_bytes == 1024 * size_kib


def test_the_arena_also_holds_the_fast_scratch_and_the_log_says_so(dedicated):
    result = Simulator(dedicated, settings={"log_format": "mlek"}).run()
    arena, fast = memory(result, "arena"), memory(result, "fast scratch")
    assert arena.used_bytes > fast.used_bytes > 0 and arena.parts["fast scratch"]
    assert f"size used: {arena.used_bytes}\r" in result.uart


@pytest.mark.parametrize("mode", ["Dedicated_Sram", "Shared_Sram"])
def test_the_driver_refuses_more_than_its_fast_memory(cli, both, wide, mode):
    path, firmware = vela(wide, U65, *FOR_U65, mode), ("--memory-mode", "Dedicated_Sram")
    assert "393,216" in both(path, *firmware)["fast scratch"]["detail"]
    uart = cli("run", path, *firmware, "--uart", "-").out
    assert uart.startswith("E: Fast memory area too small. fast_memory_size=393216, ")
    assert both(path, *firmware, "--set", "platform.sram_budget_kib=1024") == {}


def test_an_arena_that_the_npu_cannot_reach_is_a_bus_error(cli, both, small, compiled):
    in_dtcm = "--set", "platform.arena_in=dtcm"
    assert "cannot reach" in both(compiled, *in_dtcm)["memory mode"]["detail"]
    assert "bus error" in cli("run", compiled, *in_dtcm).err
    assert both(small, "--npu", "none", *in_dtcm) == {}


@pytest.mark.parametrize("platform", ["corstone-300", "alif-ensemble-he", INI])
def test_sram_only_reads_the_model_through_the_first_port(compiled, platform):
    pmu = Simulator(compiled, platform, memory_mode="Sram_Only").estimate().npu.pmu
    assert pmu["AXI0_RD_DATA_BEAT_RECEIVED"] and not pmu.get("AXI1_RD_DATA_BEAT_RECEIVED")


def test_cop2_passes_and_names_the_driver_that_it_needs(cli, small):
    path = vela(small, U55, "--cop-format", "COP2")
    for command in ("check", "run"):
        finished = cli(command, path, "--json", "-")
        assert finished.status == 0
        assert any("25.11" in each and "COP1" in each for each in finished.json["notes"])


def test_a_scratch_of_no_size_is_sized_by_the_stream(cli, failures, tmp_path, small, compiled):
    """As Vela 1 wrote it: no shape, no offset, and among the inputs."""
    model = schema.ModelT.InitFromPackedBuf(compiled.read_bytes())
    [graph] = model.subgraphs
    [call], count = graph.operators, len(graph.tensors)
    scratch = graph.tensors[call.inputs[SCRATCH]]
    size_bytes, scratch.shape = int(scratch.shape[0]), [0]
    graph.tensors += [scratch, scratch]
    graph.inputs = [*graph.inputs, count, count + 1]
    call.inputs = [*call.inputs[:SCRATCH], count, count + 1, *call.inputs[FAST_SCRATCH + 1 :]]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path = saved(tmp_path, bytes(builder.Output()))
    values = np.random.default_rng(0).integers(-128, 128, (1, 16, 16, 8), np.int8)
    result = Simulator(path).run([values], run_tflm(small.read_bytes(), [values]))
    assert result.checks[0].passed and result.checks[-1].detail == "all 4,096 elements are equal"
    assert cli("verify", small, path).status == 0
    assert memory(result, "arena").used_bytes > size_bytes
    assert set(failures(path)) <= {"alignment"}  # packing it again may move the buffers


def vela_command(finding, source, folder):
    _, _, *flags = shlex.split(finding["commands"][0])
    command = [sys.executable, "-m", "ethosu.vela", source, *flags, "--output-dir", folder]
    subprocess.run(command, check=True, capture_output=True)
    return folder / "model_vela.tflite"


def test_sram_only_leaves_room_for_the_model(failures, tmp_path):
    layers = [conv("a", 32), conv("b", 32), conv("c", 8, stride=2)]
    dense = {"type": "fully_connected", "units": 32}
    source = saved(tmp_path, build({"input": [64, 64, 3], "layers": [*layers, dense]}))
    board = "--platform=himax-we2", "--memory-mode=Sram_Only"
    board += ("--set=platform.memories.sram.size_kib=430",)
    assert failures(source, *board) == {}
    finding = failures(vela(source, U55), *board)["npu"]
    assert failures(vela_command(finding, source, tmp_path), *board) == {}


def test_the_vela_command_for_a_u55_in_dedicated_sram_works(failures, tmp_path, small, compiled):
    board = "--platform=renesas-ra8p1", "--memory-mode=Dedicated_Sram"
    finding = failures(compiled, *board)["npu"]
    assert failures(vela_command(finding, small, tmp_path), *board) == {}


def test_the_rmse_is_of_the_values_and_not_of_their_bytes(tmp_path):
    values = tensor((1, 4), "int8", 0.5)
    path = saved(tmp_path, single("RESHAPE", [values], [values]))
    simulator = Simulator(path, npu="none", settings={"max_rmse": 1})

    def compared(got, expected):
        arrays = (np.array([[each, 0, 0, 0]], np.int8) for each in (got, expected))
        return simulator.run(*arrays).checks[-1]

    assert compared(0, -1).passed and "byte RMSE 127.5" in compared(0, -1).detail
    assert not compared(127, -128).passed and "byte RMSE 0.5" in compared(127, -128).detail


def test_an_empty_list_of_inputs_is_refused(compiled):
    with pytest.raises(BadInput, match="inputs is empty"):
        Simulator(compiled).run([])


@pytest.mark.parametrize(
    "change",
    [
        {"platform.npu_mhz": 100},
        {"platform.runtime": "tflm-portable"},
        {"platform.memories.mram.bytes_per_cycle": 1},
        {"platform.weights_in": "ospi"},
        {"platform.driver.cache_cycles": 1},
        {"platform.npu": "ethos-u55-32"},
    ],
)
def test_a_boards_measured_error_is_claimed_only_as_it_was_measured(small, change):
    board = Simulator(small, "renesas-ra8p1", settings={"platform.uart_baud": 9600})
    assert board.estimate().confidence.against == "this board"
    changed = board.with_settings(change).estimate().confidence
    assert changed.against != "this board" and "unmeasured" in " ".join(changed.caveats)


@pytest.mark.parametrize("key", ["platform.cpu_mhz", "jobs.0.priority", "limits.layers"])
def test_true_is_no_number(cli, compiled, key):
    finished = cli("run", compiled, "--set", f"{key}=true")
    assert finished.status == 2 and "true or false" in finished.err
