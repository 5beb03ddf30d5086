"""The driver's errors, and gaps in the NPU's counts."""

import re
import shlex
import subprocess
import sys

import pytest

from firmware_model.tflm.writer import write_tflite
from npusim import Simulator
from npusim.config.scenario import LOG_FORMATS
from npusim.program.operations import Kernel
from tests.support.streams import Stream


def compiled(bench, npu):
    path = bench.folder / f"{npu}.tflite"
    path.write_bytes(bench.board(npu=npu).workloads[0].binary)
    return path


@pytest.mark.parametrize(
    ("model", "board"),
    [
        ("u55-128", "u55-256"),
        ("u55-128", "u65-512"),
        ("u85-256", "u85-128"),
        ("u65-512", "u85-512"),
    ],
)
@pytest.mark.parametrize("log_format", ["core-22.11", "executorch"])
def test_a_config_mismatch_becomes_a_vela_command(bench, bench_of, model, board, log_format):
    path = compiled(bench, f"ethos-{model}")
    log = bench_of(path).board(log_format, npu=f"ethos-{board}").run().uart
    for target in (True, False):
        verdict = bench_of(path).check(log, target=target)
        assert verdict.causes == ["wrong-npu"]
        names = re.findall(r"-config ethos-(\S+)", verdict.diagnosis["wrong-npu"])
        assert names == [board] if target else board in names


def test_the_vela_command_gives_a_model_that_the_board_runs(bench, bench_of):
    log = bench_of(compiled(bench, "ethos-u55-128")).board(npu="ethos-u55-64").run().uart
    _, *words = shlex.split(bench.check(log).diagnosis["wrong-npu"].splitlines()[-1])
    command = [sys.executable, "-m", "ethosu.vela", *words]
    subprocess.run(command, cwd=bench.folder, check=True, capture_output=True)
    assert Simulator(bench.folder / "output/model_vela.tflite", npu="ethos-u55-64").run().passed


def test_a_mismatch_that_fits_two_products_gives_both_unless_the_model_tells(bench):
    log = "E: NPU config mismatch. npu.macs_per_cc=8, optimizer.macs_per_cc=7\n"
    for target, names in ((False, ["u55-256", "u85-256"]), (True, ["u55-256"])):
        detail = bench.check(log, target=target).diagnosis["wrong-npu"]
        assert re.findall(r"-config ethos-(\S+)", detail) == names


def test_a_log_from_another_npu_than_the_simulations_says_so(bench):
    log = bench.board("mlek", npu="ethos-u85-256").run().uart
    assert bench.check(log).causes == ["wrong-npu"]
    assert "from an ethos-u85," in bench.check(log).diagnosis["wrong-npu"]
    assert bench.check(log, options=["--npu", "none"]).causes == ["wrong-npu"]
    assert "--npu ethos-u85-256" in bench.check(f"MACs/cc:    256\n{log}").diagnosis["wrong-npu"]


def status_line(status, qread):
    return f"E: NPU status=0x{status:08x}, qread={qread}, cmd_end_reached=0\n"


@pytest.mark.parametrize(
    ("status", "cause", "words"),
    [
        (0x0804, "bus-error", "AXI1 (EXT on U85), channel 0, while reading the command stream"),
        (0x8006, "bus-error", "AXI0 (SRAM on U85), channel 8, while writing an output"),
        (0x0012, "parse-error", "cannot parse"),
        (0x0082, "weight-decoder-fault", "cannot decode"),
        (0x0102, "ecc-fault", "ECC"),
        (0x0202, "branch-fault", "branch"),
        (0x0001, "npu-stopped", "still running"),
    ],
)
def test_a_status_word_is_decoded(bench, status, cause, words):
    verdict = bench.check(status_line(status, 0), target=False)
    assert verdict.causes == [cause] and words in verdict.diagnosis[cause]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("BASEP0=0x0000000070000400\nBASEP1=0x0000000030001000", "The arena is in the DTCM"),
        ("BASEP1=0x0000000020001000\nBASEP2=0x0000000020001000", "The arena is in the DTCM"),
        (
            "QBASE=0x0000000010000020, QSIZE=8\nBASEP0=0x0000000010000400",
            "The model is in the ITCM",
        ),
        ("BASEP0=0x0000000070000400\nBASEP1=0x0000000031001000", "Put the arena and"),
    ],
)
def test_an_address_that_the_npu_cannot_reach_is_named(bench, lines, words):
    detail = bench.check(f"{lines}\n{status_line(0x9004, 0)}").diagnosis["bus-error"]
    assert words in detail and detail.count("cannot reach") == ("TCM" in words)


def test_a_payload_that_spells_cop2_is_named(bench):
    log = f"E: Custom Operator Payload: {0x32504F43} is not correct, expected 31504f43\n"
    assert "--cop-format COP1" in bench.check(log, target=False).diagnosis["bad-payload"]


def test_a_u85s_ports_are_counted_as_its_driver_prints_them(bench, bench_of):
    flashed = bench_of(compiled(bench, "ethos-u85-128"))
    detail = flashed.check(flashed.board(npu="ethos-u85-2048").run().uart).diagnosis["wrong-npu"]
    assert "num_axi_ext is 2 on the board and 1 in the model" in detail
    assert "num_axi_sram is 4 on the board and 2 in the model" in detail


def test_qread_becomes_a_command_and_a_layer(bench):
    (program,) = bench.board().workloads[0].programs
    second = [each for each in program.operations() if isinstance(each, Kernel)][1]
    detail = bench.check(status_line(0x2806, second.offset + 4)).diagnosis["bus-error"]
    assert re.search(r"NPU_OP_CONV.*use that channel is [^[]*layer 'middle'", detail)
    assert "another binary" in bench.check(status_line(4, 10**6)).diagnosis["bus-error"]


@pytest.mark.parametrize("log_format", LOG_FORMATS)
def test_a_write_outside_the_arena_is_a_bus_error(bench_of, tmp_path, log_format):
    stream = Stream().dma((0, 0), (1, 4096), 16).stop()
    (model := tmp_path / "stray.tflite").write_bytes(write_tflite(stream.model()))
    verdict = bench_of(model).check(bench_of(model).board(log_format).run().uart)
    assert verdict.causes == ["bus-error"]
    assert re.search(r"AXI0, channel 9.*follows NPU_OP_DMA_START", verdict.diagnosis["bus-error"])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("E: NPU inference timed out.", "timeout"),
        ("E: NPU arch mismatch. npu.arch=1.0.6, optimizer.arch=1.1.0", "wrong-npu"),
        ("E: Custom Operator Payload: 0 is not correct, expected 31504f43", "bad-payload"),
        ("E: Command stream addr 0x1004 not aligned to 16 bytes", "misaligned"),
        ("E: Fast memory area too small. fast_memory_size=0, base_addr_size=9", "fast-memory"),
        ("E: Failed to initialize Ethos-U device", "driver-init"),
        ("E: Failed to allocate tensors for inference: job=a", "arena-too-small"),
        ("Didn't find op for builtin opcode 'PADV2'\nAllocateTensors() failed", "missing-operator"),
        ("E: Invalid model", "invalid-model"),
        ("E: Output size mismatch: job=1, network=2", "buffer-mismatch"),
        ("Node ADD (number 1) failed to invoke with status 1", "operator-failed"),
    ],
)
def test_an_error_line_gives_its_cause_and_not_its_consequences(bench, log, cause):
    verdict = bench.check(f"{log}\n", target=False)
    assert (verdict.causes, list(verdict.failed)) == ([cause], ["firmware"])


@pytest.mark.parametrize("log_format", ["mlek", "executorch"])
@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("slower-memory", {"memories.ext.read_latency_cycles": 400}),
        ("faster-memory", {"memories.ext.bandwidth_cap_beats": 0}),
        ("memory-placement", {"weights_in": "sram", "sram_only_port": 0}),
    ],
)
def test_the_same_binary_in_other_memory(bench, bench_of, log_format, cause, settings):
    flashed = bench_of(compiled(bench, "ethos-u55-128"))
    log = flashed.board(log_format, **settings).run().uart
    assert flashed.check(log).causes == [cause]
    told = [f"--set=platform.{key}={value}" for key, value in settings.items()]
    assert flashed.check(log, options=told).is_clean


def test_other_vela_options_are_a_different_binary(bench):
    log = bench.board("mlek", optimise="Size").run().uart
    assert bench.check(log).causes == ["different-binary"]


def test_the_tolerance_is_a_percentage_and_a_step(bench):
    result = bench.board().estimate()
    active = result.npu.active_cycles
    allowed = round(active * result.confidence.worst_error_percent / 100) + 1000

    def check(gap, *options):
        return bench.check(
            f"Active NPU cycles: {active + gap}\nIdle NPU cycles: 9\n", options=options
        )

    assert check(allowed).is_clean and check(-allowed).is_clean
    assert "no beat counts" in check(allowed + 1).failed["cycles"]
    assert check(active, "--tolerance-percent", 100).is_clean
    assert check(1, "--tolerance-percent", 0, "--tolerance-cycles", 0).status == 1
