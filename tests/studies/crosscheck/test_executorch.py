"""The logs of ExecuTorch's runners: their errors, and their reports in each form."""

import re

import pytest

METHOD_POOL = "ET_ARM_BAREMETAL_METHOD_ALLOCATOR_POOL_SIZE"
TEMP_POOL = "ET_ARM_BAREMETAL_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE"
FULL = "E Memory allocation failed: 900B requested (adjusted for alignment), 80B available"
LOADING = "I Loading of method encode failed with status "
ABORT = "F In function f(), assert failed (status == Error::Ok): "
EXECUTION = f"{ABORT}Execution of method encode failed with status "
DELEGATE = "E CALL_DELEGATE execute failed at instruction 1: "
MISSING = "E Missing operator: [0] aten::add.out"
# The core driver's numbers, from its ethosu_pmu_types.h.
EVENTS = {
    "AXI0_RD_DATA_BEAT_RECEIVED": 15,
    "AXI0_WR_DATA_BEAT_WRITTEN": 21,
    "AXI1_RD_DATA_BEAT_RECEIVED": 28,
    "AXI1_WR_DATA_BEAT_WRITTEN": 34,
    "EXT_RD_DATA_BEAT_RECEIVED": 85,
    "EXT_WR_DATA_BEAT_WRITTEN": 91,
    "MAC_ACTIVE": 97,
    "NPU_ACTIVE": 111,
    "NPU_IDLE": 112,
    "SRAM_RD_DATA_BEAT_RECEIVED": 166,
    "SRAM_WR_DATA_BEAT_WRITTEN": 172,
    "WD_ACTIVE": 178,
}


def logged(*lines):
    """A line that starts with a level gets the runner's prefix."""
    return "".join(re.sub("^([IEF]) ", r"\1 [executorch:a.cpp:1 f()] ", n) + "\n" for n in lines)


@pytest.mark.parametrize(
    ("lines", "cause", "words"),
    [
        ([LOADING + "0x10"], "not-supported", "NotSupported"),
        (["E Dynamic shapes are off", LOADING + "0x10"], "not-supported", "Dynamic shapes"),
        ([LOADING + "0x14"], "missing-operator", "EXECUTORCH_SELECT_OPS_LIST"),
        (
            [MISSING, MISSING, "E Missing operator: [1] aten::mm.out", LOADING + "0x14", ABORT],
            "missing-operator",
            "also lacks aten::mm.out.",
        ),
        ([LOADING + "0x23"], "invalid-model", "whole .pte"),
        ([ABORT + "Program loading failed @ 0x70000000: 0x23"], "invalid-model", "whole .pte"),
        ([LOADING + "0x24"], "external-data", ".ptd"),
        (["E external_data_map is null", LOADING + "0x2"], "external-data", ".ptd"),
        ([LOADING + "0x77"], "runtime-error", "0x77 is not a known status"),
        (["E Backend EthosUBackend is not registered.", LOADING + "0x20"], "missing-backend", "--"),
        (
            ["E Init failed for backend EthosUBackend: 0x23", LOADING + "0x23"],
            "backend-init",
            "Init failed for backend",
        ),
        ([FULL, LOADING + "0x21"], "arena-too-small", METHOD_POOL),
        (
            [FULL, ABORT + "Could not allocate memory for memory planned buffer size 900"],
            "arena-too-small",
            METHOD_POOL,
        ),
        (
            [
                FULL,
                ABORT + "Could not allocate memory for planned buffer with mem_id=3, size 900 in "
                "FAST_MEMORY_REGION",
            ],
            "arena-too-small",
            "PLANNED_FAST_MEMORY_SIZE",
        ),
        (
            [FULL, "E Failed to allocate scratch buffer of 900 bytes from temp_allocator"],
            "arena-too-small",
            TEMP_POOL,
        ),
        ([FULL, DELEGATE + "0x21", EXECUTION + "0x21"], "arena-too-small", TEMP_POOL),
        (
            [
                "INFO - Initialising ExecuTorch runtime",
                FULL,
                'INFO - Loading of method "a" failed with status 0x21',
            ],
            "arena-too-small",
            "ACTIVATION_BUF_SZ",
        ),
        (
            ["E: Base addr 1: 0x8not aligned to 16 bytes", DELEGATE + "0x23", EXECUTION + "0x23"],
            "misaligned",
            "align the allocation",
        ),
        (["E: Base addr 0: 0x8not aligned to 16 bytes", EXECUTION + "0x23"], "misaligned", ".pte"),
        (
            ["E Vela bin ptr not aligned to 16 bytes: 0x8", "E Init failed for backend B: 0x23"],
            "misaligned",
            ".pte",
        ),
        (
            [
                "E: Fast memory area too small. fast_memory_size=0, base_addr_size=9",
                EXECUTION + "0x23",
            ],
            "fast-memory",
            "FAST_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE",
        ),
        (["E: NPU status=0x00001004, qread=8", EXECUTION + "0x23"], "bus-error", "temp allocator"),
        (
            ["E Ethos-U invocation failed error (-1)", "I NPU Inferences : 0", EXECUTION + "0x23"],
            "operator-failed",
            "logging on",
        ),
        (
            [
                "E KernelCall failed at instruction 0:3 in operator aten::mul.out: 0x12",
                EXECUTION + "0x12",
            ],
            "operator-failed",
            "kernel of aten::mul.out",
        ),
        (
            [
                "E input size (4) and tensor size (8) mismatch!",
                ABORT + "Failed to prepare inputs 0x12",
            ],
            "buffer-mismatch",
            "inspect",
        ),
        ([ABORT + "Unhandled dtype 7"], "runtime-error", "Unhandled dtype 7"),
    ],
)
def test_each_error_has_one_cause_and_executorchs_own_fix(bench, lines, cause, words):
    verdict = bench.check(logged(*lines), target=False)
    assert (verdict.causes, list(verdict.failed)) == ([cause], ["firmware"])
    assert len(verdict.json["inferences"]) == 1
    detail = verdict.diagnosis[cause]
    assert words in detail and "arena" not in detail.replace("arena_cache_size", "")
    assert not (METHOD_POOL in detail and TEMP_POOL in detail)


def test_an_allocator_that_nothing_names_may_be_either_pool(bench):
    detail = bench.check(logged(FULL), target=False).diagnosis["arena-too-small"]
    assert METHOD_POOL in detail and TEMP_POOL in detail


def by_number(result, product, inferences=1, npus=1):
    """The run's log, with its PMU report in the newer form. The NPUs share the work equally."""
    pmu, report = result.npu.pmu, []
    events = [name for name in reversed(EVENTS) if name in pmu]
    for npu in (f"I Ethos-U NPU 0x5000{n}000" for n in range(npus)):
        report += [
            f"{npu}: product {product}, invocations {inferences // npus}, failures 0",
            f"{npu} PMU cycles: {pmu['NPU_ACTIVE'] * inferences // npus} (overflow: 0)",
            *(
                f"{npu} PMU counter {n} event {EVENTS[name]}: {pmu[name] * inferences // npus} "
                "(overflow: 0)"
                for n, name in enumerate(events)
            ),
        ]
    cycles = pmu["NPU_ACTIVE"]
    report.append(f"I ethosu_pmu_cycle_cntr : {cycles * inferences} ({cycles}.00 per inference)")
    report.append("I Ethos-U delegate 0 NPU 0x50000000 PMU counter 0 event 15: 1 (overflow: 0)")
    log = re.sub(r"(?:.*(?:ethosu_pmu|PMU Events).*\n)+", logged(*report), result.uart)
    return log.replace("running 1 inf", f"running {inferences} inf"), {n: pmu[n] for n in events}


@pytest.mark.parametrize(
    ("npu", "product", "inferences", "npus"),
    [("ethos-u55-128", 0, 1, 1), ("ethos-u85-256", 2, 3, 1), ("ethos-u55-128", 0, 2, 2)],
)
def test_a_report_by_number_is_judged(bench, npu, product, inferences, npus):
    log, pmu = by_number(bench.board("executorch", npu=npu).run(), product, inferences, npus)
    verdict = bench.check(log, options=["--npu", npu])
    assert verdict.is_clean and {"outputs", "cycles", "beats"} <= set(verdict.passed)
    assert verdict.json["inferences"][0]["pmu"] == pmu


def test_a_report_by_number_can_fail(bench):
    log, _ = by_number(bench.board("executorch").run(), 0)
    assert "beats" in bench.check(log.replace("event 15: ", "event 15: 9")).failed
    assert "firmware" in bench.check(log.replace("failures 0", "failures 1")).failed
    assert bench.check(log.replace("product 0", "product 1")).causes == ["wrong-npu"]
    for last in ("PMU report:", "failures 0", "counter 1 ", "per inference)", "delegate 0"):
        cut = log[: log.index("\n", log.rindex(last)) + 1]
        assert "cut short" in str(bench.check(cut).failed)


def test_a_counter_that_overflowed_is_not_compared(bench):
    log, _ = by_number(bench.board("executorch").run(), 0)
    verdict = bench.check(re.sub(r"event 15: .*", "event 15: 3 (overflow: 1)", log))
    assert verdict.is_clean and "AXI0_RD_DATA_BEAT_RECEIVED" in str(verdict.unchecked)


@pytest.mark.parametrize("dropped", ["PMU|pmu", "PMU|pmu|cycle|ratio"])
def test_a_log_without_a_pmu_report_is_judged_on_its_outputs(bench, frame, dropped):
    log = re.sub(f".*(?:{dropped}).*\n", "", bench.log(frame(), log_format="executorch"))
    verdict = bench.check(log, frame())
    assert verdict.is_clean and "outputs" in verdict.passed
    assert ("cycles" in verdict.unchecked) == ("cycle" in dropped)
    assert bench.check(log, frame() ^ -128).causes == ["uint8-input"]
    assert "cut short" in str(
        bench.check(log[: log.rindex("\n", 0, log.index("finished")) + 1]).failed
    )


def test_the_log_says_which_port_reads_sram_only_unless_the_user_does(bench):
    npu, mode = "ethos-u85-256", "Sram_Only"
    log = bench.board("executorch", npu=npu, memory_mode=mode, sram_only_port=1).run().uart
    options = ["--npu", npu, "--memory-mode", mode]
    assert bench.check(log, options=options).is_clean
    for stated in ("--platform=corstone-320", "--set=platform.sram_only_port=0"):
        assert "memory-placement" in bench.check(log, options=[*options, stated]).causes
