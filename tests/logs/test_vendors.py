"""Edge Impulse's, Alif's and the i.MX 93 delegate's logs, and the dumps of CPU faults."""

import pytest

from npusim.arch.cpu_faults import Cfsr
from npusim.logs import Gap, read_log
from tests.logs.test_round_trip import WAYS_OF_SAVING
from tests.support import vendor_logs as logs


def read(text):
    return list(read_log([text.encode()]))


def scores(inference):
    return [(each.index, each.value) for tensor in inference.outputs for each in tensor.scores]


@pytest.mark.parametrize("form", logs.EDGE_IMPULSE)
def test_each_of_edge_impulses_forms_gives_its_time_and_every_score(form):
    first, second = read(
        logs.edge_impulse(form, 7, [0.25, 0.75]) + logs.edge_impulse(form, 9, [1, 0])
    )
    assert (first.dialect, first.latency_ms, second.latency_ms) == ("edge-impulse", 7, 9)
    assert (scores(first), scores(second)) == ([(0, 0.25), (1, 0.75)], [(0, 1), (1, 0)])
    assert first.complete and second.complete
    assert first.latency_step_ms == {"fractions": 1e-6, "first": 1, "debug": 1}.get(form, 0.001)


def test_a_list_of_scores_that_lacks_a_line_gives_no_score_another_class():
    whole = logs.edge_impulse("microseconds", 1, [0.5, 0.25, 0.25])
    lossy = whole.replace("  class 0: 0.500000\n", "")
    _, middle, last = read(whole + lossy + whole.rpartition("  class 2")[0])
    assert middle.damage and middle.complete and last.gap is Gap.CUT
    assert scores(middle) == scores(last) == []


@pytest.mark.parametrize(
    "start", ["Begin output", "Predictions (DSP: 1 ms., Classification: 2 ms.)"]
)
def test_scores_in_a_row_leave_the_anomalys_out(start):
    assert scores(*read(f"{start}\n[0.25000, 0.75000, 1.500]\n")) == [(0, 0.25), (1, 0.75)]


@pytest.mark.parametrize(
    "line",
    [
        "run_classifier returned: 0 (DSP 312 us., Classification 95 us., Anomaly 0 ms.)",
        "Inference time: 95 \N{MICRO SIGN}s",
    ],
)
def test_a_time_may_be_in_microseconds(line):
    assert [each.latency_ms for each in read(f"{line}\n")] == [0.095]


def test_boxes_and_other_tasks_numbers_are_no_scores():
    log = logs.edge_impulse("first", 1, [0.5, 0.5]).replace(
        "    class 1",
        "temperature: 21.5\n    car (0.9) [ x: 8, y: 8, width: 8, height: 8 ]\n    class 1",
    )
    assert scores(*read(log)) == [(0, 0.5), (1, 0.5)]


def test_alifs_time_goes_with_the_newest_of_the_results_that_it_lists():
    def stride(number):
        results = "".join(
            f"INFO - For timestamp: 0.500000 (inference #: {n}); label: go, score: 0.{n}00000; x\n"
            for n in range(1, number + 1)
        )
        return (
            f"{logs.alif(number)}INFO - Final results:\n"
            f"INFO - Total number of inferences: {number}\n{results}"
            f"INFO - Profile for Inference:\nINFO - NPU ACTIVE: {number}00 cycles\n"
            f"INFO - NPU TOTAL: 999 cycles\n"
        )

    found = read(stride(1) + stride(2) + stride(3))
    assert [(i.latency_ms, i.npu_active_cycles, i.inferences, scores(i)) for i in found] == [
        (n, 100 * n, 1, [(None, n / 10)]) for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("summary", "ms"),
    [
        ("Inference timings in us: Init: 1, Warmup (avg): 2, Inference (avg): 3821.5", 3.8215),
        ("Inference timings in us: Init: 1, First inference: 2, Inference (avg): 1.2e+06", 1200),
        ("Average inference timings in us: Warmup: 1, Init: 2, Inference: 300", 0.3),
        ("Average inference timings in us: Warmup: 1, Init: 2, no stats: 300", 0.3),
    ],
)
def test_a_benchmark_is_one_record_with_the_sums_of_an_inferences_streams(summary, ms):
    counts = "".join(
        f"Ethos_u PMUs : [ {n}0 {n} 0 0 ]\nEthos-u cycle counter: {n}00\n" for n in (1, 2)
    )
    log = logs.benchmark_model(summary, counts, partitions=2, events=(0, 5, 2, 0))
    for run in (both := read(log * 2)):
        assert (run.dialect, run.npu.product, run.inferences) == ("nxp-delegate", "ethos-u65", 2)
        assert (run.npu_active_cycles, run.npu_idle_cycles, run.npu_total_cycles) == (30, 3, 300)
        assert run.latency_ms == pytest.approx(ms) and run.complete
    assert len(both) == 2
    assert not read(log[: log.index(summary)])[0].complete


def test_label_image_gives_its_time_and_its_best_classes():
    (run,) = read(logs.SAMPLES["label_image"])
    assert (run.latency_ms, scores(run)) == (3.8, [(3, 0.78125), (1, 0.125)])
    (run,) = read(logs.SAMPLES["label_image.py"])
    assert (run.latency_ms, run.outputs[0].scores[0].label) == (3.9, "3:cat")


PRECISE = Cfsr.PRECISERR | Cfsr.BFARVALID
DUMPS = {
    "zephyr": {"exception": "BusFault", "cfsr": PRECISE, "bfar": 0x90000000, "pc": 0x8000D2E6},
    "platform": {"exception": "HardFault", "cfsr": PRECISE, "bfar": 0x31400000, "lr": 0x100063F5},
    "alif fault": {"exception": "BusFault", "cfsr": PRECISE, "bfar": 0x62400000, "pc": 0x80004568},
    "himax": {"exception": "HardFault", "cfsr": Cfsr.UNALIGNED},
}


@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_is_one_fault_and_a_boot_loop_is_one_for_each_boot(name):
    found = read(logs.SAMPLES[name] * 3)
    assert [len(each.faults) for each in found] == [1] * 3
    assert all(
        each.complete and each.faults[0].fields.items() >= DUMPS[name].items() for each in found
    )


@pytest.mark.parametrize("name", ["zephyr", "platform"])
def test_a_dump_is_read_whichever_line_is_missing(name):
    lines = logs.SAMPLES[name].splitlines(keepends=True)
    for lost in range(len(lines)):
        (inference,) = read("".join(lines[:lost] + lines[lost + 1 :]))
        assert [fault.kind for fault in inference.faults] == ["cpu-fault"]


@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_the_way_of_saving_changes_no_figure(way):
    def figures(log):
        return [
            (
                one.dialect,
                one.gap,
                one.latency_ms,
                one.pmu,
                scores(one),
                [f.fields for f in one.faults],
            )
            for one in read_log([log])
        ]

    for name, log in logs.SAMPLES.items():
        assert figures(WAYS_OF_SAVING[way](log.encode())) == figures(log.encode()), name


@pytest.mark.parametrize("name", logs.SAMPLES)
def test_a_cut_at_any_byte_gives_no_wrong_figure(name):
    log = logs.SAMPLES[name]
    whole = read(log)
    for length in range(0, len(log), 1 + len(log) // 250):
        for cut, right in zip(read(log[:length]), whole, strict=False):
            assert (
                cut.latency_ms is None
                or abs(cut.latency_ms - right.latency_ms) <= cut.latency_step_ms
            )
            assert set(scores(cut)) <= set(scores(right)) and not cut.damage, length
            for fault, full in zip(cut.faults, right.faults, strict=False):
                assert all(
                    fault.fields.get(k) in (None, full.fields.get(k)) for k in ("pc", "bfar")
                )


def test_executorchs_status_is_read_after_a_reset_and_without_a_line_end():
    attempt = (
        "I [executorch:runner.cpp:486] Model buffer loaded, has 1 methods\n"
        "E [executorch:EthosUBackend.cpp:130] Malformed vela_bin_stream found\n"
        "I [executorch:runner.cpp:556] Loading of method forward failed with status 0x23"
    )
    fields = {"stage": "method", "status": 0x23, "reason": "Malformed vela_bin_stream found"}
    assert [each.faults[0].fields for each in read(f"{attempt}\n{attempt}")] == [fields] * 2


def test_a_list_that_lacks_a_score_is_not_cut_short_if_the_time_follows_it():
    lines = logs.edge_impulse("first", 1, [0.5]) + "Timing: DSP 3 ms, inference 1 ms\n"
    (inference,) = read(f"No. of classes: 2\n{lines}")
    assert inference.complete and inference.damage
