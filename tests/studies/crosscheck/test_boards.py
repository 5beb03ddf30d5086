"""Logs of firmware that we do not model: their times, their scores and their faults."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import npusim
from npusim.logs import read_log
from npusim.studies.crosscheck.counters import Tolerance
from npusim.studies.crosscheck.study import Crosscheck
from npusim.studies.crosscheck.twin import twins_of
from tests.firmware_model.tflm.graphs import delay_line, single, tensor
from tests.support import vendor_logs as logs
from tests.support.builds import saved
from tests.support.damage import damaged

FAILED = "Node ethos-u (number 0) failed to invoke with status 1\n"
CLOCK = ["--set", "platform.npu_mhz=2", "--set", "platform.cpu_mhz=2"]


def status(word, qread=0):
    return f"E: NPU status=0x{word:08x}, qread={qread}, cmd_end_reached=0\n"


@pytest.mark.parametrize("form", ["first", "microseconds"])
def test_edge_impulses_scores_are_outputs(bench, frame, form):
    result = bench.board().run([frame()])
    log = logs.edge_impulse(form, result.latency_ms, result.dequantised[0].ravel())
    assert bench.check(log, frame()).is_clean
    assert bench.check(log, frame()[..., ::-1]).causes == ["channel-order"]


def test_a_number_after_the_scores_is_no_class(bench, frame):
    result = bench.board().run([frame()])
    log = logs.edge_impulse("microseconds", result.latency_ms, result.dequantised[0].ravel())
    assert bench.check(f"{log}  battery: 3.70\n{log}", frame()).is_clean


def test_a_list_of_fewer_classes_is_another_model_unless_the_log_ends_in_it(bench):
    verdict = bench.check(logs.edge_impulse("microseconds", 0, [0.5, 0.5]))
    assert not verdict.causes and "cut short" in verdict.failed["complete"]
    assert bench.check(logs.edge_impulse("first", 0, [0.5, 0.5])).causes == ["wrong-model"]


def test_label_images_shares_are_outputs(bench, frame):
    result = bench.board(npu="ethos-u65-256").run([frame()])
    row = result.outputs[0].ravel().astype(int)
    best = [(index, (row[index] + 128) / 256) for index in np.argsort(-row)[:5]]
    log, options = logs.label_image(result.latency_ms, best), ["--npu", "ethos-u65-256"]
    assert bench.check(log, frame(), options=options).is_clean
    assert bench.check(log, frame()[..., ::-1], options=options).causes == ["channel-order"]
    assert bench.check(log, frame()).causes == ["wrong-npu"]


@pytest.mark.parametrize(
    ("factor", "options", "passes"),
    [
        (1.5, (), True),
        (100, (), False),
        (1.04, ("--tolerance-percent", 5, "--tolerance-cycles", 0), True),
        (1.06, ("--tolerance-percent", 5, "--tolerance-cycles", 0), False),
    ],
)
def test_a_time_is_judged(bench, factor, options, passes):
    ms = factor * bench.board(npu_mhz=2, cpu_mhz=2).estimate().latency_ms
    verdict = bench.check(logs.alif(ms), options=[*CLOCK, *options])
    assert list(verdict.failed) == ["cycles"] * (not passes)
    assert verdict.json["inferences"][0]["latency_ms"] == pytest.approx(ms, abs=1e-3)


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("", "is empty"),
        ("hello\nworld\n", "format is not known"),
        ("\xf8\x80\xfex\x1e\x86" * 9, "baud rate"),
        ("\xf8\x80\xfex\x1e\x86" * 9 + "the answer is 7\n" * 3, "format is not known"),
        ("wait |\b/\b-\b done\n", "format is not known"),
        ("the loader starts the application\n" * 2 + "\xf8\x80\xfex" * 9, "baud rate"),
        ("*** Booting Zephyr OS ***\n", "the firmware starts"),
        ("ERROR - Camera is absent\n", 'says "ERROR - Camera is absent"'),
        (logs.DRIVER_ALONE, "finished, on an NPU that matches the model, but nothing to compare"),
    ],
)
def test_a_log_with_nothing_to_compare_says_why(bench, log, words):
    ((name, detail),) = bench.check(log, target=False).failed.items()
    assert name == "log" and words in detail and ("baud" in detail) == ("baud" in words)


def test_an_error_that_is_not_known_is_quoted(bench, frame):
    verdict = bench.check("E: the fan has stopped\n" + bench.log(frame()), frame())
    assert "the fan has stopped" in verdict.notes["firmware"]


GAVE_UP = "\nAllocateTensors() failed\n"
OVERFLOW = "2: Stack overflow"
CAUSES = [
    ("Node VAR_HANDLE (number 0) failed to prepare with status 1\n", "resource-variables", "COUNT"),
    (logs.zephyr_fault(fatal="4: Kernel panic"), "runtime-error", "lr=0x80009b37, in the"),
    (logs.zephyr_fault("***** HARD FAULT *****", "  Debug event"), "cpu-fault", "no debugger"),
    (logs.platform_fault(0).replace("-13", "-9"), "cpu-fault", "a breach of TrustZone"),
    ("Stack overflow caught\n", "cpu-fault", "faulted: a stack overflow"),
    ('assertion "n > 0" failed: file "a.c", line 3\n', "runtime-error", "n > 0"),
    ("E: Base addr 1: 0x20000010not aligned to 32 bytes\n", "misaligned", "alignas(32)"),
    ("E: Failed to create driver semaphore\n", "driver-init", "Enlarge the heap"),
    ("failed to initalise Ethos-U device\n", "driver-init", "initalise"),
    ("Op builtin_code out of range: 200." + GAVE_UP, "missing-operator", "is older than"),
    ("Did not find a parser for GELU" + GAVE_UP, "missing-operator", "parser for GELU"),
    ("Op#3 (PAD) of subgraph 0 has dynamic tensor #4" + GAVE_UP, "not-supported", "fixed shapes"),
    ("Nbr of offline buffer offsets (5) in metadata" + GAVE_UP, "invalid-model", "offsets (5)"),
    ("Failed starting model allocation.\n", "arena-too-small", "starting model allocation"),
    ("Failed to allocate resource buffer.\n", "arena-too-small", "resource buffer"),
    (
        logs.zephyr_fault("  Stack overflow (context area not valid)", fatal=OVERFLOW),
        "cpu-fault",
        "Raise CONFIG_MAIN_STACK_SIZE",
    ),
    (
        logs.zephyr_fault(
            "***** MPU FAULT *****", "  Data Access Violation", fatal=OVERFLOW, thread="ml"
        ),
        "cpu-fault",
        "thread ml: a stack overflow",
    ),
    (
        logs.zephyr_fault(
            "***** MPU FAULT *****", "  Data Access Violation", "  MMFAR Address: 0x4"
        ),
        "cpu-fault",
        "null pointer",
    ),
    (
        logs.zephyr_fault("***** USAGE FAULT *****", "  No coprocessor instructions"),
        "cpu-fault",
        "CONFIG_FPU",
    ),
    (
        logs.zephyr_fault(
            "***** SECURE FAULT *****", "  Address: 0x30000000", "  Attribution unit violation"
        ),
        "cpu-fault",
        "Attribution unit violation",
    ),
    (logs.zephyr_fault(fatal="1: Unhandled interrupt"), "cpu-fault", "ethosu_irq_handler"),
    (
        logs.zephyr_fault("ASSERTION FAIL [drv] @ a.c:7", fatal="4: Kernel panic"),
        "runtime-error",
        "[drv] @ a.c:7",
    ),
    (
        logs.SAMPLES["zephyr"],
        "cpu-fault",
        "pc=0x8000d2e6, lr=0x80009b37, in the thread main: a bus error at 0x90000000",
    ),
    (
        logs.platform_fault(0x8200),
        "cpu-fault",
        "pc=0x10007a1c, lr=0x100063f5: a bus error at 0x31400000",
    ),
    (logs.platform_fault(0x0400), "cpu-fault", "a bus error of an earlier store. "),
    (
        status(0x804) + FAILED + "Invoke failed\n" + logs.platform_fault(0x10000),
        "bus-error",
        "NPU_QCONFIG and NPU_REGIONCFG_0 to 0",
    ),
    (status(0x14) + FAILED, "bus-error", "ethosu_config_select"),
    (status(0x10) + FAILED, "parse-error", "copy in RAM"),
    (status(0x10, 64) + FAILED, "parse-error", "is damaged, overwritten"),
    (
        "E: NPU fault. status=0x00008004, qread=8, cmd_end_reached=0\n",
        "bus-error",
        "NPU_REGIONCFG_1",
    ),
    (
        "W: IRQ received but qread (4) not at end of stream (884).\n" + FAILED,
        "npu-stopped",
        "first command, in a command stream of 884 bytes",
    ),
    ("E: NPU inference timed out.\n" + status(0x22) + FAILED, "timeout", "ethosu_irq_handler"),
    ("E: a.c:1: ethos-u85 inference timed out.\n" + FAILED, "timeout", "ETHOSU_INFERENCE_TIMEOUT"),
    (
        "E: a.c:1: Error(s) for ethos-u85 occured during inference.\n" + status(0x804),
        "bus-error",
        "port EXT,",
    ),
    (
        "E: a.c:1: Fast memory area too small. fast_memory_size=1, cache_size=2\n"
        "E: a.c:2: No COP2 command stream entry is compatible with this NPU\n",
        "fast-memory",
        "--arena-cache-size",
    ),
    (
        "E: a.c:1: No COP2 command stream entry is compatible with this NPU\n",
        "wrong-npu",
        "another NPU",
    ),
    (
        "E: a.c:1: No driver for product: 2, log2_macs: 8 found!\n" + FAILED,
        "wrong-npu",
        "(U85) with macs_per_cc 8 (256 MACs)",
    ),
    (
        "E: a.c:1: Custom Operator Payload: 0x0000dead is not correct, expected 0x1 or 0x2\n",
        "bad-payload",
        "0x0000dead",
    ),
    (
        "E: a.c:1: Custom Operator Payload truncated config record. remaining_words=1\n",
        "bad-payload",
        "truncated",
    ),
    ("E: a.c:1: custom_data_size=2 < 4\n", "bad-payload", "damaged"),
    ("E: a.c:1: Unsupported COP2 version 3.0\n", "bad-payload", "newer than the driver"),
    ("E: a.c:1: The COP2 header is too short\n" + FAILED, "bad-payload", "header is too short"),
    (
        "E: Failed to initialize Ethos-U55 device. Wrong device type (got 2, expected 0)\n"
        "E: Failed to initialize ethos-u55 device\n",
        "driver-init",
        "is an ethos-u85",
    ),
    (
        "E: Failed to soft-reset ethos-u65\nRunning inference job: a\n" + FAILED,
        "driver-init",
        "base address",
    ),
    (
        "fully_connected.cc:80 a != b (1 != 9)\n"
        "Node FULLY_CONNECTED (number 0) failed to prepare with status 1\n"
        "AllocateTensors() failed\n",
        "operator-failed",
        "a != b (1 != 9)",
    ),
    (
        "Couldn't register builtin op #9, resolver size is too small (3).\n"
        "Didn't find op for builtin opcode 'PAD'\n",
        "missing-operator",
        "MicroMutableOpResolver<3>",
    ),
    (
        "Didn't find op for builtin opcode 'PADV2'\nERROR - tensor allocation failed!\n",
        "missing-operator",
        "resolver.AddPadV2();",
    ),
    (
        "Failed to resize buffer. Requested: 9, available 1, missing: 8\n"
        "ERROR - tensor allocation failed!\n",
        "arena-too-small",
        "ACTIVATION_BUF_SZ",
    ),
    (
        "Failed to allocate tensors for inference. job=0x20\n",
        "arena-too-small",
        "TENSOR_ARENA_SIZE",
    ),
    (
        "AllocateTensors() failedERR: Failed to run classifier (-3)\n",
        "arena-too-small",
        "kTensorArenaSize",
    ),
    (
        "Failed to allocate TFLite arena (9 bytes)\nrun_classifier returned: -6\n",
        "arena-too-small",
        "EI_CLASSIFIER_ALLOCATION_STATIC",
    ),
    ("ERR: Failed to run impulse (-5)\n", "runtime-error", "processing block"),
    (
        status(0x8004) + FAILED + "Invoke failed (1)\nERR: Failed to run classifier (-3)\n",
        "bus-error",
        "the arena",
    ),
    (
        "ERROR: Encountered unresolved custom op: ethos-u.\n"
        "ERROR: Node number 0 (ethos-u) failed to prepare.\n"
        "ERROR: Failed to allocate tensors!\n",
        "missing-backend",
        "libethosu_delegate.so",
    ),
    (
        "INFO: EthosuDelegate: 0 nodes delegated out of 9 nodes with 0 partitions.\n"
        "INFO: average time: 50 ms\n",
        "not-supported",
        "Cortex-A",
    ),
    ("ERROR: Failed to create ethos_u driver.\n", "driver-init", "/dev/ethosu0"),
    (
        "ERROR: Ethos_u inference failed\n"
        "\n"
        "ERROR: Node number 1 (EthosuDelegate) failed to invoke.\n"
        "ERROR: Benchmarking failed.\n",
        "operator-failed",
        "Cortex-M33",
    ),
]


@pytest.mark.parametrize(("log", "cause", "words"), CAUSES, ids=[row[2] for row in CAUSES])
def test_one_fault_gets_one_diagnosis_with_its_setting(tmp_path, log, cause, words):
    found = npusim.crosscheck(saved(tmp_path, log.encode(), "board.log"))
    (diagnosis,) = found.diagnoses
    assert diagnosis.cause == cause and words in diagnosis.detail
    assert [check.name for check in found.checks if not check.passed] == ["firmware"]


def test_a_model_in_sram_is_not_moved_but_its_port_is(bench):
    detail = bench.check(status(0x804), options=["--memory-mode", "Sram_Only"]).diagnosis[
        "bus-error"
    ]
    assert "Set NPU_QCONFIG and NPU_REGIONCFG_0 to 0" in detail and "Put the model" not in detail


def test_check_and_crosscheck_both_say_how_many_resource_variables_to_create(tmp_path):
    model = saved(tmp_path, delay_line())
    log = saved(tmp_path, b"VAR_HANDLE requires resource variables. Please create\n", "board.log")
    checked = npusim.check(model, npu="none")
    (diagnosis,) = npusim.crosscheck(log, model, npu="none").diagnoses
    operators = next(check for check in checked.checks if check.name == "operators")
    assert checked.passed and diagnosis.cause == "resource-variables"
    for text in (operators.text, diagnosis.detail):
        assert "for 1 variable," in text and "MicroResourceVariables::Create(allocator, 1)" in text


@pytest.fixture(scope="module")
def twins(camera):
    return twins_of(npusim.Simulator(camera), (), (), (), keep_state=False)


LOGS = [log.encode() for log in (*logs.SAMPLES.values(), *(row[0] for row in CAUSES))]


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(LOGS).flatmap(damaged), min_size=1, max_size=3), st.booleans())
def test_a_damaged_log_is_judged_alike_in_any_chunks(twins, chunks, has_target):
    inferences, study = list(read_log(chunks)), Crosscheck(twins * has_target, Tolerance())
    assert inferences == list(read_log([b"".join(chunks)]))
    for found in map(study.judge, inferences):
        assert not found.logged.faults or (not found.passed and len(found.diagnoses) <= 2)


def test_a_bare_failure_to_allocate_is_not_blamed_on_the_arena_if_a_kernel_refuses(tmp_path):
    row = tensor((1, 4), "int8", 0.5)
    model = saved(tmp_path, single("SQRT", [row], [row]))
    log = saved(tmp_path, GAVE_UP.encode(), "board.log")
    (diagnosis,) = npusim.crosscheck(log, model, npu="none").diagnoses
    assert diagnosis.cause == "operator-failed" and "SQRT" in diagnosis.detail
