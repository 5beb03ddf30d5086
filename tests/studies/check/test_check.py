import re
import shlex
import struct
import subprocess
import sys
from dataclasses import replace

import pytest

from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from npusim import Simulator
from npusim.arch.spec import NPUS
from npusim.findings import Kind
from npusim.program.commands import decode
from npusim.program.stream import read_payload
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.support.builds import saved, vela
from tests.support.random_networks import build
from tests.support.streams import Stream

U55 = "ethos-u55-128"
NETWORK = {
    "input": [48, 48, 3],
    "layers": [
        {"type": "conv", "name": "wide", "filters": 32, "kernel": 3},
        {"type": "conv", "name": "narrow", "filters": 16, "kernel": 3, "stride": 2},
        {"type": "tanh"},
        {"type": "conv", "name": "last", "filters": 32, "kernel": 3, "stride": 2},
    ],
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("check"), build(NETWORK))


@pytest.fixture(scope="module")
def compiled(source):
    return vela(source, U55)


@pytest.fixture(scope="module")
def dedicated(source):
    return vela(source, "ethos-u65-256")


def parts(path):
    """The file's bytes, to change, with its payload and its constants."""
    graph, operator = read_tflite(path.read_bytes()).npu_operators[0]
    return bytearray(path.read_bytes()), *(graph.tensors[i].data for i in operator.inputs[:2])


def pooling(target=64, region=1, dtype="int8"):
    stream = Stream().feature_map("IFM", (2, 2, 8), 0, dtype)
    return stream.feature_map("OFM", (2, 2, 8), target, dtype, region).op("POOL").stop()


def test_sound_builds_pass(failures, source, compiled, dedicated):
    assert failures(compiled) == failures(dedicated) == {}
    assert failures(source, "--npu", "ethos-u85-256") == failures(source, "--npu", "none") == {}


def test_a_pass_says_where_the_platform_is_no_real_board(cli, compiled):
    def notes(*options):
        return " ".join(cli("check", compiled, *options, "--json", "-").json["notes"])

    assert notes("--platform", "infineon-psoc-edge").startswith("the file came compiled")
    assert "size" not in notes("--platform", "infineon-psoc-edge")
    assert "comes with ethos-u55-64" in notes("--platform", "himax-we2", "--npu", U55)
    assert "no memory's size was checked" in notes(
        "--platform", "Arm/vela.ini:Ethos_U55_Deep_Embedded"
    )


@pytest.mark.parametrize("board", ["himax-we2", "nxp-imx93", "corstone-320"])
def test_the_vela_command_puts_a_wrong_npu_right(failures, tmp_path, source, compiled, board):
    (finding,) = failures(compiled, "--platform", board).values()
    assert "optimizer.macs_per_cc=7" in finding["detail"]
    _, _, *flags = shlex.split(finding["commands"][0])
    command = [sys.executable, "-m", "ethosu.vela", source, *flags, "--output-dir", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    assert failures(tmp_path / "model_vela.tflite", "--platform", board) == {}


@pytest.mark.parametrize(("minor", "failed"), [(1, ["npu"]), (-1, [])])
def test_only_a_newer_architecture_is_refused(failures, tmp_path, compiled, minor, failed):
    data, payload, _ = parts(compiled)
    struct.pack_into("<I", data, data.find(payload) + 12, NPUS[U55].id + (minor << 20))
    assert list(failures(saved(tmp_path, bytes(data)))) == failed


def test_a_damaged_payload_is_a_finding(failures, tmp_path, compiled):
    damaged = saved(tmp_path, compiled.read_bytes().replace(b"COP1", b"COP9"))
    assert "refuse the payload" in failures(damaged)["npu"]["detail"]


def test_a_fast_scratch_that_the_firmware_lacks_is_found(failures, dedicated):
    (finding,) = failures(dedicated, "--memory-mode", "Shared_Sram").values()
    assert finding["name"] == "memory mode"
    assert "--memory-mode Shared_Sram" in finding["detail"]


@pytest.mark.parametrize(
    ("kind", "reason"), [("flash", "cannot be written"), ("dram", "only read")]
)
def test_an_arena_that_the_npu_cannot_write_is_refused(cli, compiled, kind, reason):
    settings = "--set", "platform.arena_in=ext", "--set", f"platform.memories.ext.kind={kind}"
    finished = cli("check", compiled, *settings)
    assert finished.status == 2
    assert reason in finished.err


def test_a_board_without_external_ram_cannot_run_a_dedicated_sram_build(failures, dedicated):
    assert list(failures(dedicated, "--platform", "himax-we2")) == ["npu", "memory mode"]


def test_an_arena_overflow_names_the_layer_at_the_peak(failures, source):
    (finding,) = failures(source, "--set", "platform.memories.sram.size_kib=8").values()
    assert finding["name"] == "arena"
    assert re.search(
        r"At the peak: .*\(layer \d, '(wide|narrow|last)'\), with its", finding["detail"]
    )


def test_a_build_for_size_is_offered_only_if_it_fits(failures, source):
    smallest = Simulator(source, settings={"platform.optimise": "Size"}).estimate().memory
    least = next(use.needed_bytes for use in smallest if use.area == "arena")
    assert failures(source, "--arena", least)["arena"]["commands"][0].endswith("--optimise Size")
    hopeless = failures(source, "--arena", least - 16)["arena"]
    assert not hopeless["commands"] and hopeless["fix"].endswith(f"needs {least:,} bytes")


def test_a_build_for_size_is_not_told_to_optimise_for_size(failures, source):
    settings = "--set", "platform.memories.sram.size_kib=16", "--set", "platform.optimise=Size"
    assert failures(source, *settings)["arena"]["fix"] == "make the tensors at the peak smaller"


def test_the_peak_of_a_host_model_names_its_tensors(failures, source):
    failed = failures(source, "--npu", "none", "--set", "platform.memories.sram.size_kib=64")
    assert "'wide' (73,728 bytes), 'narrow' (9,216 bytes)" in failed["arena"]["detail"]


def test_flash_and_fast_scratch_are_held_against_their_memories(failures, compiled, dedicated):
    assert list(failures(compiled, "--set", "platform.memories.ext.size_kib=4")) == ["flash"]
    (finding,) = failures(dedicated, "--set", "platform.memories.sram.size_kib=16").values()
    assert finding["name"] == "fast scratch"
    assert "--arena-cache-size 16384" in finding["detail"]


def test_a_misplaced_command_stream_is_found(failures, tmp_path):
    (graph,) = pooling().model().subgraphs
    payload = graph.tensors[0].data
    payload = payload[:16] + payload[20:]  # one word less of padding
    tensors = (replace(graph.tensors[0], data=payload, shape=(len(payload),)), *graph.tensors[1:])
    path = saved(tmp_path, Model((replace(graph, tensors=tensors),)))
    assert "the command stream starts at" in failures(path)["alignment"]["detail"]
    result = Simulator(path).estimate()
    assert result.failure(Kind.ALIGNMENT) is None
    assert any("the command stream starts at" in each for each in result.notes)


@pytest.mark.parametrize(
    ("stream", "check", "words"),
    [
        (pooling(65, dtype="int16"), "alignment", "OFM at 65"),
        (pooling(240), "regions", "bytes 240 to 272 of region 1"),
        (pooling(0, region=0), "regions", "cannot write"),
        (pooling(0, region=7), "regions", "region 7, which has 0"),
        (Stream().op("POOL", 7).stop(), "commands", "offset 0"),
    ],
)
def test_a_fault_in_the_stream_is_found(failures, tmp_path, stream, check, words):
    assert failures(saved(tmp_path, pooling(224).model())) == {}
    (finding,) = failures(saved(tmp_path, stream.model(constants=bytes(64)))).values()
    assert finding["name"] == check
    assert words in finding["detail"]


def test_corrupt_weights_are_found_behind_their_dma(failures, tmp_path, compiled):
    data, _, constants = parts(compiled)
    middle = data.find(constants) + len(constants) // 2
    data[middle : middle + 400] = b"\xff" * 400
    assert list(failures(saved(tmp_path, bytes(data)))) == ["weights"]


def test_a_wait_taken_out_of_a_real_stream_is_missed(failures, tmp_path, compiled):
    data, payload, _ = parts(compiled)
    spec, stream = read_payload(payload)
    wait = next(each for each in decode(stream, spec) if each.name == "OP_DMA_WAIT")
    struct.pack_into("<H", data, data.find(stream) + wait.offset + 2, 1)
    (finding,) = failures(saved(tmp_path, bytes(data))).values()
    assert finding["name"] == "hazards"
    assert "DMA_WAIT 0" in finding["fix"]


def test_the_resolvers_calls_are_printed(cli, tmp_path):
    inputs = [tensor((2, 2), "float32"), constant([[1, 1], [0, 0]]), constant([1], "float32")]
    model = saved(tmp_path, single("PADV2", inputs, [tensor((4, 2), "float32")]))
    finished = cli("check", model, "--npu", "none")
    assert finished.status == 0
    assert "MicroMutableOpResolver<1> resolver;\n  resolver.AddPadV2();" in finished.out


def test_operators_that_tflite_micro_lacks_fail(failures, tmp_path):
    values, small = tensor((2,), "float32"), tensor((2,), "uint8", 0.5)
    hybrid = [values, constant([[1, 2], [3, 4]], "int8", 0.5)]
    for model, words in (
        (single("TILE", [values, constant([1])], [values]), "no kernel for TILE"),
        (single("MyOwn", [values], [values]), "no kernel for MyOwn"),
        (single("ADD", [small, small], [small], options("Add")), "uint8 ADD"),
        (
            single("FULLY_CONNECTED", hybrid, [values], options("FullyConnected")),
            "integer weights",
        ),
    ):
        failed = failures(saved(tmp_path, model), "--npu", "none")
        assert words in failed["operators"]["detail"]


def test_no_real_build_raises_an_alarm(failures, corpus):
    paths = [*corpus.glob("compiled/*/model.*"), *corpus.glob("timing/models/*")]
    small = [path for path in paths if path.stat().st_size < 1 << 18]
    assert small
    assert {path: failed for path in small if (failed := failures(path))} == {}


@pytest.mark.parametrize(("mode", "is_wrong"), [("Shared_Sram", False), ("Sram_Only", True)])
def test_state_that_vela_misplaces_is_reported(cli, failures, corpus, mode, is_wrong):
    case = corpus / "source" / "esphome_okay_nabu_streaming"
    arguments = case / "model.tflite", "--npu", "ethos-u85-256", "--memory-mode", mode
    files = "--input", case / "input0.bin", "--expected", case / "expected0.bin"
    ran = cli("run", *arguments, *files, "--json", "-")
    is_named = any(check["name"] == "state" for check in ran.json["checks"])
    assert ran.status == is_named == ("state" in failures(*arguments)) == is_wrong
