"""`firmware_model` against real firmware: Arm's inference runners, booted on the same models."""

import base64
import csv
import re
import struct
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import npusim
from firmware_model.runtime.model import Model
from npusim import Simulator
from npusim.arch.areas import Area
from npusim.arch.spec import NPUS
from npusim.config.limits import Limits
from npusim.emulation.adapter import SETTINGS
from npusim.formats.c_array import find_c_arrays
from npusim.formats.c_files import read_binary
from npusim.models.needs import needs_of
from tests.firmware_model.tflm.graphs import branch, counting_loop, single, tensor
from tests.support.builds import saved
from tests.support.scenarios import HOSTED, SMALL, write_scenario

TIMEOUT_S = 300
ARENA_KIB = 2048  # of every runner
# The 26.03 runners for TFLite Micro, whose log `--log-format mlek` follows. That of the
# Corstone-300 with a U55 is a debug build, and so is slow.
NEWEST = {
    "ethos-u55": "310-26.03.0-tflm-ethos-U55-Default-noTA",
    "ethos-u65": "300-26.03.0-tflm-ethos-U65-Default-noTA",
    "ethos-u85": "320-26.03.0-tflm-ethos-U85-Default-noTA",
}
OTHERS = (
    "300-22.05.01-ethos-U55-Shared_Sram-TA",
    "300-22.05.01-ethos-U55-Sram_Only-TA",
    "300-22.05.01-ethos-U65-Dedicated_Sram-TA",
    "310-22.05.01-ethos-U55-Shared_Sram-TA",
    "310-22.05.01-ethos-U55-Sram_Only-TA",
    "300-22.08.02-ethos-U55-Default-noTA",
    "300-22.08.02-ethos-U65-Default-noTA",
    "310-22.08.02-ethos-U55-Default-noTA",
    "310-22.08.02-ethos-U65-Default-noTA",
    "320-22.08.02-ethos-U85-Default-noTA",
    "300-26.03.0-tflm-ethos-U55-Default-noTA",
    "310-26.03.0-tflm-ethos-U65-Default-noTA",
)
EXECUTORCH = {
    "ethos-u55": "300-26.03.0-executorch-ethos-U55-Default-noTA",
    "ethos-u85": "320-26.03.0-executorch-ethos-U85-Default-noTA",
}
USUAL_NPUS = {"U55": "ethos-u55-128", "U65": "ethos-u65-256", "U85": "ethos-u85-256"}

# All that may differ between a runner's log and ours: what to replace, with what, and why.
MAY_DIFFER = (
    (
        r"(?s)\A.*?(INFO - (?:Initialising ExecuTorch|Model pointer))",
        r"\1",
        "the banner tells of the board and of the build",
    ),
    (r"(?<=tensor arena at )\w+", "", "the linker chose the arena's address"),
    (r"(NPU (?:IDLE|TOTAL)\D+)\d+", r"\1", "these count the CPU's time, which QEMU does not model"),
)
MAY_DIFFER_WITHOUT_AN_NPU = (
    (r"INFO - Profile for .*\n(INFO - NPU .*: 0? \w+\r\n)+.*<metrics>.*\n", "", "there is no PMU"),
)
MAY_DIFFER_IN_A_FAILURE = (
    (r"E: ethosu_\w+\.c:\d+: .*\n", "E: ", "the runner loses all but the start of a driver's line"),
    (r"TFLM - Failed to resize .*\nTFLM - \s+", "", "its figures depend on the arena's size"),
)
METHOD_TABLES = re.compile(r"(?<=Method memory allocated: )\d+")
MAY_DIFFER_IN_EXECUTORCH = (
    (r"(?<=method allocator pool\.).*|Available: \d+", "", "the build places and sizes the pools"),
    (METHOD_TABLES, "", "npusim gives an upper bound"),
    (r"Method memory: Used: \d+; Peak: \d+", "", "these include that bound"),
)
# TFLite Micro has since given MEAN and SUM two more buffers, which npusim counts.
MOST_BYTES_FOR_A_REDUCER = 32
ARENA = re.compile(r"(?<=size used: )\d+")

CASES = (
    "compiled/coreplat_cnn_s_u55-32",
    "compiled/mlek_rnnoise_u55-256",  # several inputs and outputs
    "compiled/mlek_dnn_s_float_io_u55-256",
    "compiled/himax_person_detect_u55-64",  # from an old Vela
    "compiled/coreplat_cnn_s_u65-512",  # for Shared_Sram, on a runner for Dedicated_Sram
    "compiled/arm_kws_micronet_m_u65-256",
    "compiled/coreplat_dnn_m_u85-512",
    "compiled/fvp_rnnoise_u85-256",
    "source/mlperf_kws",
    "source/mlzoo_rnnoise",
    "source/mlzoo_dnn_s_float_io",
    "source/tflm_keyword_scrambled",  # with state
    "source/tflm_seanet_conv_int16",
)


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    cases = [(case, None) for case in CASES]
    if metafunc.config.getoption("--every-model"):
        folder = metafunc.config.getoption("--corpus")
        rows = csv.DictReader((folder / "cases.csv").read_text().splitlines())
        cases = [
            (row["case"], npu)
            for row in rows
            if row["expected_from"] != "none"
            for npu in ([None] if row["npu"] else [None, *USUAL_NPUS.values()])
        ]
    metafunc.parametrize(("case", "npu"), cases)


@dataclass
class Bench:
    """One model with its inputs, and the runner to boot it on."""

    name: str
    firmware: Path
    folder: Path
    model: Path
    npu: str  # "none" keeps an uncompiled model on the CPU
    inputs: list[bytes]
    adapters: dict | None = None  # by memory, if the runner sets them

    def board(self):
        """The settings that give `run` the runner's memories."""
        mode = "Shared_Sram" if "U55" in self.name else "Dedicated_Sram"
        keys = {"preset": self.platform, "npu": self.npu, "memory_mode": mode}
        for name, key in product(("sram", "ext"), SETTINGS):
            value = getattr(self.adapters[name], key) if self.adapters else 0
            keys[f"memories.{name}.{key}"] = value
        return {f"platform.{key}": value for key, value in keys.items()}

    def simulator(self, **settings):
        usual = {"log_format": "mlek", "print_bytes": 0, "platform.enforce_sizes": False}
        return Simulator(self.model, settings=self.board() | usual | settings)

    def run(self, **settings):
        simulator = self.simulator(**settings)
        pairs = zip(self.inputs, simulator.inputs, strict=False)
        arrays = [np.frombuffer(data, each.dtype).reshape(each.shape) for data, each in pairs]
        return simulator.run(arrays or None)

    def boot(self):
        output_bytes = sum(each.size_bytes for each in self.simulator().outputs)
        inputs = saved(self.folder, b"".join(self.inputs), "inputs.bin")
        return npusim.boot(
            self.firmware,
            self.platform,
            None if self.npu == "none" else self.npu,
            data=[f"{self.model}@0x90000000", f"{inputs}@0x92000000"],
            dump=f"{self.folder / 'outputs.bin'}@0x93000000,{output_bytes}",
            timeout_s=TIMEOUT_S,
        )

    @property
    def platform(self):
        return f"corstone-{self.name[:3]}"


@pytest.fixture
def bench(runners, tmp_path):
    """`bench(model, npu)` compiles a model that needs it. Inputs are seeded unless given."""

    def make(model, npu, runner=None, inputs=None):
        runner = runner or NEWEST.get(npu[:9], NEWEST["ethos-u55"])
        if isinstance(model, dict):
            model = write_scenario(tmp_path / "model.toml", {"network": model})
        elif isinstance(model, Model):
            model = saved(tmp_path, model)
        made = Bench(runner, runners[runner], tmp_path, model, npu, inputs)
        simulator = made.simulator()
        if model.suffix != ".pte":
            made.model = saved(tmp_path, simulator.workloads[0].binary, "compiled.tflite")
        if inputs is None:
            rng = np.random.default_rng(0)
            arrays = (rng.integers(0, 9, t.shape).astype(t.dtype) for t in simulator.inputs)
            made.inputs = [array.tobytes() for array in arrays]
        return made

    return make


def lines_of(log, *allowed):
    log = re.sub("(?<=<metrics>)[^<]+", lambda found: base64.b64decode(found[0]).decode(), log)
    for pattern, replacement, _ in (*MAY_DIFFER, *allowed):
        log = re.sub(pattern, replacement, log)
    return log.split("\n")


def counters_of(log):
    found = re.findall(r"NPU (?:ETHOSU_PMU_)?(\w+): (\d+) (?:cycles|beats)", log)
    names = {"ACTIVE": "NPU_ACTIVE"}
    return {names.get(n, n): int(count) for n, count in found if n not in ("IDLE", "TOTAL")}


def agreeing(bench, expected=None, booted=None):
    """Boot and run it, and hold the outputs and the NPU's counters against each other."""
    booted = booted or bench.boot()
    assert booted.passed, booted.failure()
    if bench.name.endswith("-TA"):
        bench.adapters = booted.platform.memories
    result = bench.run()
    assert booted.dumps == [b"".join(output.tobytes() for output in result.outputs)]
    assert expected is None or booted.dumps == [expected]
    counters, pmu = counters_of(booted.uart), result.npu.pmu if result.npu else {}
    assert len(counters) >= 4
    assert counters == {name: pmu.get(name, 0) for name in counters}
    return booted, result


def assert_same_log(bench, booted, result):
    model = bench.simulator().workloads[0].model
    reducers = sum(op.name in ("MEAN", "SUM") for g in model.subgraphs for op in g.operators)
    [theirs], [ours] = ARENA.findall(booted.uart), ARENA.findall(result.uart)
    assert 0 <= int(ours) - int(theirs) <= MOST_BYTES_FOR_A_REDUCER * reducers
    allowed = MAY_DIFFER_WITHOUT_AN_NPU if bench.npu == "none" else ()
    assert lines_of(ARENA.sub(theirs, result.uart)) == lines_of(booted.uart, *allowed)


def assert_crosscheck_passes(cli, bench, booted):
    log = saved(bench.folder, booted.console, "uart.log")
    inputs = [saved(bench.folder, data, f"input{n}.bin") for n, data in enumerate(bench.inputs)]
    options = [word for path in inputs for word in ("--input", path)]
    options += [f"--set={key}={value}" for key, value in bench.board().items()]
    finished = cli("crosscheck", log, bench.model, *options, "--json", "-")
    checks = {each["name"]: each for each in finished.json["checks"]}
    assert [each["detail"] for each in checks.values() if not each["passed"]] == []
    assert finished.status == 0 and {"cycles", "beats"} <= set(checks)


def with_arena(firmware, folder, size_bytes):
    """A 26.03 runner that gives TFLite Micro only so much of its arena."""
    # MainLoop has `mov.w r1, #0x2000000; mov.w r3, #0x200000`, and the second becomes a `movw`.
    before, code = bytes.fromhex("4ff00071"), firmware.read_bytes()
    old = before + bytes.fromhex("4ff40013")
    assert size_bytes < 1 << 16 and code.count(old) == 1
    first = 0xF240 | (size_bytes >> 11 & 1) << 10 | size_bytes >> 12
    second = (size_bytes >> 8 & 7) << 12 | 3 << 8 | size_bytes & 0xFF
    return saved(folder, code.replace(old, before + struct.pack("<2H", first, second)), "small.axf")


@pytest.mark.parametrize(
    ("model", "npu"),
    [(HOSTED, "ethos-u55-128"), ("mlzoo_rnnoise", "ethos-u55-128"), (SMALL, "ethos-u85-256")],
)
def test_an_export_gives_its_outputs_in_its_arena_and_not_in_less(
    runners, corpus, tmp_path, model, npu
):
    runner = NEWEST[npu[:9]]
    is_named, platform = isinstance(model, str), f"corstone-{runner[:3]}"
    model = corpus / "source" / model / "model.tflite" if is_named else npusim.Network(**model)
    assert npusim.export(model, tmp_path, platform, npu).passed
    [arena] = re.findall(r"NPUSIM_ARENA_BYTES (\d+)", (tmp_path / "npusim_config.h").read_text())
    arrays = find_c_arrays((tmp_path / "test_vector.h").read_bytes())
    expected = b"".join(a.values(Limits()).tobytes() for a in arrays if "expected" in a.name)

    def boot(arena_bytes):
        return npusim.boot(
            with_arena(runners[runner], tmp_path, arena_bytes),
            platform,
            npu,
            data=[f"{tmp_path}/model.h@0x90000000", f"{tmp_path}/test_vector.h@0x92000000"],
            dump=f"{tmp_path}/board.h@0x93000000,{len(expected)}",
            timeout_s=TIMEOUT_S,
        )

    assert boot(int(arena)).passed
    assert read_binary(tmp_path / "board.h", Limits()) == expected
    assert "Inference completed" not in boot(int(arena) - 256).uart


def test_an_exported_program_gives_its_outputs(runners, corpus, tmp_path):
    board = "corstone-300", "ethos-u55-128"
    kit = npusim.export(corpus / "executorch/fusion_3_in_3_out/model.pte", tmp_path, *board).kit
    expected = b"".join(output.tobytes() for output in kit.outputs)
    booted = npusim.boot(
        runners[EXECUTORCH["ethos-u55"]],
        *board,
        data=[f"{tmp_path}/model.h@0x90000000", f"{tmp_path}/test_vector.h@0x92000000"],
        dump=f"{tmp_path}/board.bin@0x93000000,{len(expected)}",
        timeout_s=TIMEOUT_S,
    )
    assert booted.passed and booted.dumps == [expected]


def test_every_runner_in_the_wheels_is_tested(runners):
    assert set(runners) == {*NEWEST.values(), *OTHERS, *EXECUTORCH.values()}


@pytest.mark.parametrize("npu", NPUS)
def test_every_npu_gives_the_same_outputs_counters_and_log(bench, cli, npu):
    made = bench(SMALL, npu)
    booted, result = agreeing(made)
    assert result.npu.active_cycles
    assert_same_log(made, booted, result)
    assert_crosscheck_passes(cli, made, booted)


@pytest.mark.parametrize("runner", OTHERS)
def test_every_other_runner_gives_the_same_outputs_and_counters(bench, cli, runner):
    made = bench(SMALL, USUAL_NPUS[re.search(r"U\d5", runner)[0]], runner)
    booted, result = agreeing(made)
    is_slowed = result.npu.active_cycles > replace(made, adapters=None).run().npu.active_cycles
    assert is_slowed == runner.endswith("-TA")
    assert_crosscheck_passes(cli, made, booted)


@pytest.mark.parametrize(
    ("name", "npu"),
    [
        ("cnn_int8_io", "ethos-u55-128"),
        ("three_delegates", "ethos-u55-128"),
        ("fusion_3_in_3_out", "ethos-u55-128"),
        ("gru_state", "ethos-u55-128"),
        ("gelu_mlp_u85", "ethos-u85-256"),
        ("denoiser_nhwc_float", "ethos-u85-256"),
    ],
)
def test_executorchs_runners_give_the_same_outputs_counters_and_log(bench, cli, corpus, name, npu):
    folder = corpus / "executorch" / name
    inputs = [np.load(path).tobytes() for path in sorted(folder.glob("input*.npy"))]
    made = bench(folder / "model.pte", npu, EXECUTORCH[npu[:9]], inputs)
    booted, result = agreeing(made)
    [theirs], [ours] = METHOD_TABLES.findall(booted.uart), METHOD_TABLES.findall(result.uart)
    assert int(theirs) <= int(ours) <= 2 * int(theirs)
    allowed = MAY_DIFFER_IN_EXECUTORCH
    assert lines_of(result.uart, *allowed) == lines_of(booted.uart, *allowed)
    assert_crosscheck_passes(cli, made, booted)


def test_executorchs_runner_refuses_another_npu_in_the_same_words(bench, corpus):
    model = corpus / "executorch/cnn_int8_io/model.pte"
    made = bench(model, "ethos-u55-64", EXECUTORCH["ethos-u55"])
    allowed = (*MAY_DIFFER_IN_EXECUTORCH, *MAY_DIFFER_IN_A_FAILURE)
    assert lines_of(made.run().uart, *allowed) == lines_of(made.boot().uart, *allowed)


def test_real_models_give_the_same_outputs_counters_and_log(bench, corpus, case, npu):
    folder = corpus / case
    inputs, expected = (
        [path.read_bytes() for path in sorted(folder.glob(f"{each}*.bin"))]
        for each in ("input", "expected")
    )
    compiled_for = re.search(r"u\d5-\d+$", case)
    npu = f"ethos-{compiled_for[0]}" if compiled_for else npu or "none"
    made = bench(folder / "model.tflite", npu, inputs=inputs)
    booted = made.boot()
    if booted.passed or case in CASES:
        assert_same_log(made, *agreeing(made, b"".join(expected), booted))
    else:
        assert_npusim_foresees(made.simulator(), booted.failure().detail)


def assert_npusim_foresees(simulator, failure):
    if "VAR_HANDLE" in failure:
        pytest.skip("the runner gives TFLite Micro no table of resource variables")
    if "Failed to resize buffer" in failure:
        arena = needs_of(simulator.workloads[0], True)[Area.ARENA]
        assert arena.needed_bytes > 1024 * ARENA_KIB
    else:
        operator = re.search(r"Node (\w+)", failure)[1]
        assert any(operator in each.detail for each in simulator.findings if not each.passed)


def cast(source, result):
    return single("CAST", [tensor((2, 3), source)], [tensor((2, 3), result)])


@pytest.mark.parametrize(
    ("model", "npu"),
    [
        pytest.param(HOSTED, "ethos-u55-64", id="an operator on the host"),
        pytest.param(cast("int32", "float32"), "ethos-u55-64", id="an idle NPU"),
        pytest.param(branch(), "none", id="a branch"),
        pytest.param(counting_loop(), "none", id="a loop"),
        pytest.param(
            single("LOGICAL_NOT", [tensor((), "bool")], [tensor((), "bool")]), "none", id="a scalar"
        ),
        pytest.param(
            single("DEQUANTIZE", [tensor((1234,), "uint8", 0.1, 7)], [tensor((1234,), "float32")]),
            "none",
            id="uint8",
        ),
    ],
)
def test_built_models_give_the_same_outputs_counters_and_log(bench, model, npu):
    made = bench(model, npu)
    assert_same_log(made, *agreeing(made))


def test_print_bytes_adds_only_the_dumps(bench):
    made = bench(SMALL, "ethos-u55-128")
    dumps = r"INFO - (input tensors populated|output tensors post inference)[\s\da-fx,]+"
    rest, count = re.subn(dumps, "", made.run(print_bytes=1).uart)
    assert (rest, count) == (made.run().uart, 2)


def assert_both_fail(cli, made, cause, **settings):
    log = made.folder / "uart.log"
    options = "--npu", made.npu, "--uart", log, "--timeout-s", TIMEOUT_S
    finished = cli("boot", made.firmware, "--data", f"{made.model}@0x90000000", *options)
    assert finished.status == 1 and cause in finished.err
    result = made.run(**settings)
    assert not result.passed
    ours, theirs = result.uart, log.read_bytes().decode()
    assert lines_of(ours, *MAY_DIFFER_IN_A_FAILURE) == lines_of(theirs, *MAY_DIFFER_IN_A_FAILURE)


@pytest.mark.parametrize(
    ("compiled_for", "npu"),
    [
        ("ethos-u55-128", "ethos-u55-64"),
        ("ethos-u55-256", "ethos-u65-256"),
        ("ethos-u85-2048", "ethos-u85-256"),
    ],
)
def test_a_model_for_another_npu_fails(bench, cli, compiled_for, npu):
    made = bench(bench(SMALL, compiled_for).model, npu)
    assert_both_fail(cli, made, f"is compiled for {compiled_for}, not {npu}")


@pytest.mark.parametrize("npu", USUAL_NPUS.values())
def test_a_damaged_command_stream_fails(bench, cli, npu):
    made = bench(SMALL, npu)
    data = bytearray(made.model.read_bytes())
    first_command = data.index(b"COP1") + 32
    data[first_command : first_command + 4] = b"\xff\x03\0\0"
    made.model.write_bytes(data)
    assert_both_fail(cli, made, "0x03ff is not a command")


def test_an_arena_that_is_too_small_fails(bench, cli):
    large = tensor((300_000,), "float32")
    made = bench(single("ABS", [large], [large]), "ethos-u55-128")
    sizes = {"platform.enforce_sizes": True, "platform.memories.sram.size_kib": ARENA_KIB}
    assert_both_fail(cli, made, "Failed to resize buffer", **sizes)


@pytest.mark.parametrize(
    ("runner", "cause"),
    [
        (NEWEST["ethos-u55"], "schema version 0"),
        (OTHERS[0], "Failed to initialise model"),
        (EXECUTORCH["ethos-u85"], "Program loading failed"),
    ],
)
def test_a_runner_without_a_model_fails(runners, cli, runner, cause):
    finished = cli("boot", runners[runner], "--timeout-s", TIMEOUT_S)
    assert finished.status == 1 and cause in finished.err
