"""The dialects that we do not print, real logs, and text that is no log."""

import tracemalloc
import zlib
from itertools import chain, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.config.scenario import LOG_FORMATS
from npusim.logs import LoggedNpu, read_file, read_log
from tests.support.printed_logs import noise, printed


def read(*lines, end="\n"):
    return list(read_log([("\n".join(lines) + end).encode()]))


U55_128 = LoggedNpu("ethos-u55", 128, (1, 0, 6))
CAPTURED = {
    "core2021_hello_tflm_fvp": [{"job": "19_08_01", "arena_bytes": 1596, "line": 17}],
    "core2021_person_detection_fvp": [
        {"job": job, "arena_bytes": 83340, "stream_words": (2545,), "npu": U55_128}
        for job in ("tree", "person_male_man_men")
    ],
    "core2021_mobilenet_v2_fvp": [
        {"arena_bytes": 482348, "compiled_for": LoggedNpu(None, 128, (1, 0, 6))}
    ]
    * 5,
    "executorch_v04_add_fvp": [{"dialect": "executorch"}],
    "executorch_v07_mv2_u85_fvp": [
        {
            "npu_active_cycles": 5920305,
            "cpu_cycles": 6925114,
            "pmu": {
                "EXT0_RD_DATA_BEAT_RECEIVED": 359921,
                "EXT1_RD_DATA_BEAT_RECEIVED": 0,
                "EXT0_WR_DATA_BEAT_WRITTEN": 0,
                "NPU_IDLE": 503,
            },
        }
    ],
    "mlek_2103_kws": [{"npu_active_cycles": 680400, "npu_idle_cycles": 766}],
    "mlek_2105_img_class": [{"npu_active_cycles": 7489258, "npu_total_cycles": 7490172}],
    "mlek_freertos_interleaved_fvp": [
        {"arena_bytes": 436092, "npu": LoggedNpu("ethos-u55", 256, (1, 1, 0))}
    ],
    "mlek_inference_runner": [{"npu_active_cycles": 33145, "npu_total_cycles": 34178}],
    "mlek_kws_asr_two_profiles": [{"npu_active_cycles": 413814}, {"npu_active_cycles": 30164330}],
    "nxp_imx93_inference_runner": [{"npu": LoggedNpu("ethos-u65", 256, (1, 0, 6))}],
    "tflm_benchmark_person_detect_fvp": [{"cpu_cycles": 2820774, "arena_bytes": 84436}],
    "zephyr_pmu_report": [{"npu_active_cycles": 134869, "pmu_events_assumed": True}],
}


@pytest.mark.parametrize("name", CAPTURED)
def test_real_logs_give_their_figures(corpus, name):
    inferences = read_file(corpus / "logs" / "captured" / f"{name}.log")
    for inference, expected in zip(inferences, CAPTURED[name], strict=True):
        assert inference.complete and not inference.damage and not inference.failed
        assert name.startswith(inference.dialect)
        assert {key: getattr(inference, key) for key in expected} == expected


def test_real_logs_give_their_tensors(corpus):
    def only(name):
        return next(read_file(next(corpus.glob(f"logs/captured/{name}*"))))

    assert list(only("executorch_v04").outputs[0].values) == [2] * 5
    floats = only("executorch_v07").outputs[0]
    assert (len(floats.values), floats.indices[3], floats.values[3]) == (7, 996, -0.230691)
    benchmark = only("tflm")
    assert (benchmark.inputs[0].crc32, benchmark.outputs[0].crc32) == (0x14F6A510, 0xA4A6A6BE)
    assert only("mlek_freertos").model_outputs[0].shape == (1, 1, 148, 29)


def test_all_five_forms_of_the_block_give_the_same_tensors(corpus):
    paths = list(corpus.glob("logs/printed/*.log"))
    assert len(paths) >= 9
    for path in paths:
        (inference,) = read_file(path)
        assert inference.complete and not inference.damage
        limit = int(path.stem.split("_n")[1])
        assert [(t.shape, t.crc32, len(t.data)) for t in inference.outputs] == [
            ((1, 1, 96), 0xA553FCA6, min(96, limit)),
            ((1, 12), 0x743FD908, min(12, limit)),
        ]


@pytest.mark.parametrize("size", [1, 16, 17, 18, 33, 40])
def test_the_oldest_block_may_end_in_a_row_of_17(size):
    data = noise(size).tobytes()
    breaks = range(16, size - 1, 16)
    string = ",".join("\n" * (n in breaks) + f"0x{byte:02x}" for n, byte in enumerate(data))
    (inference,) = read(
        f'output_begin\n[\n{{\n"dims": [1,{size}],\n"data_address": "0x2000",',
        f'"data":"{string}"\n}}]\noutput_end',
    )
    assert (inference.outputs[0].crc32, inference.damage) == (zlib.crc32(data), ())


@pytest.mark.parametrize(
    "profile",
    [
        "\tActive NPU cycles: 900\n\tIdle NPU cycles:   100",
        "NPU ACTIVE cycles: 900\nNPU IDLE cycles: 100\nNPU total cycles: 1000",
        "NPU IDLE: 100 cycles\nNPU ACTIVE: 900 cycles\nNPU TOTAL: 1000 cycles",
        "NPU ACTIVE cycles: 1800/ 900 / 1 / 2\nNPU IDLE: 100 beats\nNPU TOTAL: 1000 cycles",
    ],
)
def test_each_spelling_of_the_kits_profile_is_read(profile):
    inferences = read("Profile for Inference :", profile, profile)
    assert [(one.npu_active_cycles, one.npu_idle_cycles, one.complete) for one in inferences] == [
        (900, 100, True)
    ] * 2


def test_executorchs_sums_become_means():
    (inference,) = read(
        "I [executorch:a.cpp:1] NPU delegations: 8 (2.00 per inference)",
        "I [executorch:a.cpp:1] Ethos-U PMU report:",
        "I [executorch:a.cpp:1] ethosu_pmu_cycle_cntr : 4001 (1000.25 per inference)",
        "I [executorch:a.cpp:1] ethosu_pmu_cntr0 : 40 (10.00 per inference)",
        "I [executorch:a.cpp:1] Ethos-U PMU Events:[ETHOSU_PMU_MAC_ACTIVE]",
    )
    assert (inference.inferences, inference.npu_active_cycles) == (4, 1000)
    assert inference.pmu == {"MAC_ACTIVE": 10}


def test_zephyrs_jobs_get_their_names_and_verdicts():
    inferences = read(
        "sender 0: Sending inference. job=0x20, name=first",
        "sender 1: Sending inference. job=0x40, name=second",
        "sender 0: Received job response. job=0x20, status=0",
        "Expected output tensor data mismatch. index=0, offset=3, expected=7f, network=80",
        "sender 1: Received job response. job=0x40, status=1",
    )
    assert [(one.dialect, one.job, one.failed) for one in inferences] == [
        ("zephyr", "first", False),
        ("zephyr", "second", True),
    ]


def test_nxps_linux_runner_gives_data_and_unnamed_counters():
    lines = ["Inference status: ok", "OFM size: 3", "OFM data: 01 fe 03 ", "PMUs : [ 1 2 3 4 ]"]
    first, second = read(*lines, "Cycle counter: 77", "Inference status: rejected")
    assert first.outputs[0].crc32 == zlib.crc32(b"\x01\xfe\x03")
    assert (first.pmu, first.pmu_counters[3], first.npu_total_cycles) == ({}, 4, 77)
    assert (first.failed, second.failed) == (False, True)


@pytest.mark.parametrize(
    "profile",
    [
        "ADD took 5 ticks (0 ms).\nethos-u took 70 ticks (0 ms).",
        '"Event","Tag","Ticks"\n0,ADD,5\n1,ethos-u,70',
        '"Unique Tag","Total ticks across all events with that tag."\nADD, 5\nethos-u, 70\n'
        '"total number of ticks", 75',
    ],
)
def test_each_layout_of_the_profiler_is_read(profile):
    (inference,) = read("Input CRC32: 0xAB", profile, "Output CRC32: 0xF", "Output CRC32: 0x0")
    assert [(op.name, op.cpu_cycles) for op in inference.operators] == [("ADD", 5), ("ethos-u", 70)]
    assert inference.complete and [tensor.crc32 for tensor in inference.outputs] == [15, 0]


FAULTS = {
    "NPU config mismatch. npu.macs_per_cc=7, optimizer.macs_per_cc=8": (
        "config-mismatch",
        {"field": "macs_per_cc", "npu": 7, "optimizer": 8},
    ),
    "NPU config mismatch: npu.product=0 optimizer.product=1": (
        "config-mismatch",
        {"field": "product", "npu": 0, "optimizer": 1},
    ),
    "NPU arch mismatch. npu.arch=1.1.0, optimizer.arch=2.0.0": (
        "arch-mismatch",
        {"npu": "1.1.0", "optimizer": "2.0.0"},
    ),
    "NPU status=0x00002804, qread=132, cmd_end_reached=0": (
        "npu-status",
        {"status": 0x2804, "qread": 132, "cmd_end_reached": 0},
    ),
    "NPU inference timed out.": ("timeout", {}),
    "Custom Operator Payload: 5 is not correct, expected 31504f43": ("bad-payload", {"found": 5}),
    "UNSUPPORTED driver_action_command: 9": ("bad-payload", {"action": 9}),
    "Command stream addr 0x0x7004 not aligned to 16 bytes": (
        "misaligned",
        {"address": 0x7004, "alignment_bytes": 16},
    ),
    "Base addr 1: 0x2008not aligned to 16 bytes": (
        "misaligned",
        {"region": 1, "address": 0x2008, "alignment_bytes": 16},
    ),
    "Fast memory area too small. fast_memory_size=10, base_addr_size=20": (
        "fast-memory",
        {"available_bytes": 10, "requested_bytes": 20},
    ),
    "Failed to resize buffer. Requested: 20, available 10, missing: 10": (
        "allocation",
        {"available_bytes": 10, "requested_bytes": 20},
    ),
    "Didn't find op for builtin opcode 'PAD'": ("missing-operator", {"operator": "PAD"}),
    "Missing operator: [3] aten::add.out": ("missing-operator", {"operator": "aten::add.out"}),
    "Node ethos-u (number 2) failed to invoke with status 1": (
        "operator-failed",
        {"operator": "ethos-u", "number": 2, "stage": "invoke", "status": 1},
    ),
    "Tensor size mismatch: tensor=4, expected=8": ("buffer-mismatch", {"network": 4, "given": 8}),
    "Invoke failed": ("invoke-failed", {}),
}


@pytest.mark.parametrize("text", FAULTS)
@pytest.mark.parametrize("style", ["E: %s (a.c:1)", "E: a.c:1: %s", '{"log": "E: %s\\n"}'])
def test_errors_become_records(text, style):
    (inference,) = read("boot", style % text)
    assert [(f.kind, f.fields, f.line) for f in inference.faults] == [(*FAULTS[text], 2)]


def test_each_rejected_attempt_names_both_npus():
    attempt = (
        "E: NPU config mismatch. npu.product=0, optimizer.product=1 (a.c:1)",
        "E: NPU config mismatch. npu.macs_per_cc=7, optimizer.macs_per_cc=9 (a.c:1)",
        "E: Failed to invoke inference. (a.c:1)",
    )
    npus = (LoggedNpu("ethos-u55", 128), LoggedNpu("ethos-u65", 512), True)
    assert [(one.npu, one.compiled_for, one.complete) for one in read(*attempt * 2)] == [npus] * 2


@pytest.mark.parametrize(
    "cut", ["arena_used_bytes : 12", "ethos-u : cycle_cnt : 12", "Output CRC32: 0x12"]
)
def test_a_number_without_its_line_end_leaves_the_log_cut_short(cut):
    inferences = read(printed("core-22.02", [noise(2)]).decode(), cut, end="")
    assert not inferences[-1].complete


def test_text_that_is_no_log_holds_no_inference():
    assert read("hello", "NPU ready for inference", "Application exit code: 0.") == []


@pytest.mark.parametrize(
    "unit", [b"x", b"\r", b"1", b"0x00,", b"\x1b[", b"NPU ", b"Running inference on ", b"tick\n"]
)
def test_endless_text_is_read_in_bounded_memory_and_linear_time(unit):
    log = printed("core-22.11", [noise(2)], print_bytes=2)
    chunks = repeat(unit * (2**16 // len(unit)), 640 if unit == b"x" else 16)
    tracemalloc.start()
    inferences = list(read_log(chain(chunks, [log])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert inferences[-1].complete and peak < 20e6


def test_an_inference_that_never_ends_is_not_kept_whole():
    inferences = read(*["ADD : cycle_cnt : 1 cycles"] * 40_000)
    assert len(inferences) > 1 and inferences[0].damage and not inferences[0].complete


LINES = sorted(
    {
        line
        for name in LOG_FORMATS
        for line in printed(name, [noise(17)], print_bytes=17).split(b"\n")
    }
    | {text.encode() for text in FAULTS}
)
fragments = st.one_of(
    st.sampled_from(LINES).map(lambda line: line + b"\n"),
    st.builds(lambda line, at: line[:at], st.sampled_from(LINES), st.integers(0, 90)),
    st.builds(lambda line, at: line[at:], st.sampled_from(LINES), st.integers(0, 90)),
    st.sampled_from([b"9" * 5000, b'"', b"0x", b"\n", "٣²".encode()]),
    st.binary(max_size=4),
)


@given(st.lists(fragments, min_size=20, max_size=60))
def test_shuffled_and_torn_lines_read_the_same_in_any_chunks(chunks):
    def summary(inferences):
        return [(repr(one), one.damage, [t.crc32 for t in one.outputs]) for one in inferences]

    assert summary(read_log(chunks)) == summary(read_log([b"".join(chunks)]))
