"""Every format that we print is read back, however it was saved, and wherever it was cut."""

import re
import zlib
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.job import InferenceJob
from npusim.config.scenario import LOG_FORMATS
from npusim.logs import FaultKind, read_log
from tests.support import printed_logs as made
from tests.support.printed_logs import noise, printed, uart

OUTPUTS = [noise(1, 2, 24), noise(1, 12)]
each_format = pytest.mark.parametrize("log_format", LOG_FORMATS)


def read(log):
    return list(read_log([log]))


def crcs(inference):
    return [tensor.crc32 for tensor in inference.outputs]


@each_format
@pytest.mark.parametrize("print_bytes", [1, 15, 16, 17, 31, 32, 47, 512])
def test_outputs_are_read_back(log_format, print_bytes):
    inferences = read(printed(log_format, OUTPUTS, print_bytes=print_bytes) * 3)
    assert len(inferences) == 3
    for inference in inferences:
        assert inference.complete and not inference.damage and not inference.failed
        assert inference.dialect == log_format.split("-")[0]
        assert crcs(inference) == [zlib.crc32(array) for array in OUTPUTS]
        limit = print_bytes if inference.dialect == "core" else None
        assert [t.data for t in inference.outputs] == [a.tobytes()[:limit] for a in OUTPUTS]


@pytest.mark.parametrize("log_format", ["core-22.02", "core-22.05", "core-22.11"])
def test_the_cores_figures_are_read_back(log_format):
    (inference,) = read(printed(log_format, [*OUTPUTS, np.array(5, np.int32)]))
    assert [tensor.shape for tensor in inference.outputs] == [(1, 2, 24), (1, 12), ()]
    assert inference.outputs[1].address == 0x31000030
    assert (inference.arena_bytes, inference.cpu_cycles) == (made.ARENA_BYTES, made.CPU_CYCLES)
    assert [(op.name, op.cpu_cycles) for op in inference.operators] == [
        (event.operator, event.cpu_cycles) for event in made.EVENTS
    ]


@pytest.mark.parametrize("log_format", ["mlek", "executorch"])
@pytest.mark.parametrize("product", [0, 1, 2, None])
def test_the_pmu_is_read_back(log_format, product):
    (inference,) = read(printed(log_format, OUTPUTS, product=product))
    assert inference.complete and not inference.pmu_events_assumed
    if monitor := made.inference_of(OUTPUTS, log_format, product=product).monitor:
        assert dict(monitor.counts).items() <= inference.pmu.items()
        assert (inference.npu_active_cycles, inference.npu_idle_cycles) == (made.ACTIVE, made.IDLE)
    else:
        assert inference.npu_active_cycles is None and not inference.pmu


def test_the_kits_inputs_are_read_back():
    inputs = [noise(32), noise(16), noise(3)]
    (inference,) = read(printed("mlek", OUTPUTS, inputs=inputs, print_bytes=1))
    assert [tensor.crc32 for tensor in inference.inputs] == [zlib.crc32(a) for a in inputs]
    assert [tensor.shape for tensor in inference.outputs] == [(1, 2, 24), (1, 12)]


def test_the_kits_names_of_types_are_read_back_as_numpys():
    outputs = [noise(3, dtype=dtype) for dtype in (np.float32, np.float16, np.uint8, bool)]
    (inference,) = read(printed("mlek", outputs))
    assert [each.dtype for each in inference.model_outputs] == ["float32", "float16", "uint8", None]


@each_format
def test_failures_are_read_back_between_successes(log_format):
    dialect, job, good = dialect_of(log_format), InferenceJob("kws"), printed(log_format, OUTPUTS)
    log = good + uart(dialect.invoke_failed(job) + dialect.allocation_failed(job)) + good
    inferences = read(log)
    assert all(inference.complete for inference in inferences)
    kinds = [{FaultKind.INVOKE_FAILED}, {FaultKind.ALLOCATION}]
    if log_format == "executorch":  # Its runner gives up with a status.
        kinds = [{FaultKind.INVOKE_FAILED, FaultKind.STATUS}, {FaultKind.STATUS}]
    found = [{fault.kind for fault in inference.faults} for inference in inferences]
    assert found == [set(), *kinds, set()]


@pytest.mark.parametrize(
    ("expected", "fields"),
    [
        ([b"\x01\xfe"], {"index": 0, "offset": 1, "expected": 0xFE, "network": 0x10}),
        ([b"\x01"], {"index": 0, "expected": 1, "network": 2}),
        ([b"", b""], {"expected": 2, "network": 1}),
    ],
)
def test_the_firmwares_comparison_is_read_back(expected, fields):
    for inference in (
        both := read(printed("core-22.11", [np.int8([1, 16])], expected=expected) * 2)
    ):
        assert inference.complete and inference.failed and inference.job == "kws"
        assert [verdict.fields for verdict in inference.verdicts] == [fields]
    assert len(both) == 2


def each_line(template):
    def save(log):
        numbers = count(95)
        lines = (line.rstrip(b"\r") for line in log.split(b"\n")[:-1])
        return b"".join(template.replace(b"#", b"%d" % next(numbers)) % line for line in lines)

    return save


WAYS_OF_SAVING = {
    "lf": lambda log: log.replace(b"\r", b""),
    "cr": each_line(b"%s\r"),
    "cr cr lf": each_line(b"%s\r\r\n"),
    "lf cr": each_line(b"%s\n\r"),
    "doubled": each_line(b"%s\n\n"),
    "no empty lines": lambda log: re.sub(rb"[\r\n]+", b"\n", log),
    "trimmed": lambda log: re.sub(rb"[ \t\r]*\n[ \t]*", b"\n", log).strip(),
    "padded": each_line(b"    %s   \n"),
    "tio": each_line(b"[12:00:01.#] %s\r\n"),
    "ci": each_line(b"2026-03-04T12:00:01.#Z %s\n"),
    "rtos": each_line(b"# 9466 [ML_TASK] [INFO] %s\n"),
    "zephyr": each_line(b"[00:00:00.#,000] <inf> app: %s\n"),
    "colour": each_line(b"\x1b[1;32m%s\x1b[0m\r\n"),
    "cat -v": each_line(b"^[[1;32m%s^[[0m^M\n"),
    "syslog": lambda log: each_line(b"%s\r\n")(log).replace(b"\r", b"#015"),
    "colour without escapes": each_line(b"[32m %s[0m\n"),
    "html": each_line(b"%s<br>\n"),
    "other tasks": each_line(b'%s\n[DSP] gain 0x1f, name="0x20"\n{"data":"abc"}\nheartbeat\n'),
    "boot noise": lambda log: bytes(range(128, 256)) + b"\0\x01\xff" + log + b"\x04\0\xfe",
    "bom": lambda log: b"\xef\xbb\xbf" + log,
    "web page": lambda log: log.replace(b" ", "\N{NO-BREAK SPACE}".encode()),
    "utf-16": lambda log: log.decode().encode("utf-16"),
    "utf-16-be": lambda log: b"\xfe\xff" + log.decode().encode("utf-16-be"),
}


def without_lines(inferences):
    return [
        replace(one, line=0, verdicts=tuple(replace(v, line=0) for v in one.verdicts))
        for one in inferences
    ]


@each_format
@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_the_way_of_saving_changes_nothing(log_format, way):
    log = printed(log_format, OUTPUTS, inputs=[noise(20), noise(3)], print_bytes=512) * 2
    assert without_lines(read(WAYS_OF_SAVING[way](log))) == without_lines(read(log))


@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_the_way_of_saving_changes_nothing_in_real_logs(corpus, way):
    for path in (corpus / "logs").glob("*/*.log"):
        log = path.read_bytes().rstrip() + b"\n"
        assert without_lines(read(WAYS_OF_SAVING[way](log))) == without_lines(read(log)), path


@each_format
@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_size_of_the_chunks_changes_nothing(log_format, size):
    log = printed(log_format, OUTPUTS, print_bytes=512)
    assert list(read_log(log[n : n + size] for n in range(0, len(log), size))) == read(log)


@pytest.mark.parametrize("log_format", ["core-22.02", "core-22.05", "core-22.11", "mlek"])
def test_another_task_may_interrupt_the_data_at_any_character(log_format):
    log = printed(log_format, OUTPUTS[:1], print_bytes=512)
    start = re.search(rb'"data":"|\t(?=0x)', log).end() + 5
    for at in range(start, start + 50):
        (inference,) = read(log[:at] + b"49 9466 [DSP] tick\r\n" + log[at:])
        assert (inference.outputs[0].data, inference.damage) == (OUTPUTS[0].tobytes(), ()), at


@each_format
def test_a_cut_at_any_byte_gives_no_wrong_value(log_format):
    outputs = [noise(18), noise(2)]
    log = printed(log_format, outputs, inputs=[noise(2)], print_bytes=512)
    (whole,) = read(log)
    for length in range(len(log)):
        for cut in read(log[:length]):
            assert not cut.damage and not cut.failed, length
            assert not cut.complete or crcs(cut) == crcs(whole), length
            assert all(a in (None, b) for a, b in zip(crcs(cut), crcs(whole), strict=False)), length
            assert cut.pmu.items() <= whole.pmu.items(), length
            for name in ("arena_bytes", "cpu_cycles", "npu_active_cycles", "npu_total_cycles"):
                assert getattr(cut, name) in (None, getattr(whole, name)), length


@pytest.mark.parametrize(
    ("log_format", "pattern", "replacement"),
    [
        ("core-22.02", rb"0x..,", b"0x00,"),
        ("core-22.05", rb"0x..,", b"0x00,"),
        ("core-22.05", rb"0x..,", b""),
        ("core-22.05", rb",0x.", b",0x\xff"),
        ("core-22.05", rb'"crc32": ".', b'"crc32": "'),
        ("core-22.05", rb'"dims".*\n', b""),
        ("core-22.05", rb"bytes\": 48", b'bytes": 4'),
        ("core-22.11", rb'"data":"....', b'"data":"AAAA'),
        ("core-22.11", rb'"data":".', b'"data":"'),
        ("core-22.11", rb'"data":".', b'"data":"?'),
        ("core-22.11", rb"(?s)\{.*?\},", b""),
        ("mlek", rb"0x.., ", b""),
        ("mlek", rb"\t0x.*\n", b""),
        ("mlek", rb"123456", b"12356"),
        ("executorch", rb".*cntr1.*\n", b""),
    ],
)
def test_a_capture_that_contradicts_itself_is_damaged(log_format, pattern, replacement):
    log = re.sub(pattern, replacement, printed(log_format, OUTPUTS, print_bytes=512), count=1)
    (inference,) = read(log)
    assert inference.damage and not inference.failed


def test_the_models_sizes_settle_what_an_old_block_leaves_open():
    (inference,) = read(printed("core-22.02", [noise(10, dtype=np.int16)], print_bytes=10))
    assert inference.with_output_sizes([10]).damage
    assert not inference.with_output_sizes([20]).damage


@pytest.mark.parametrize("log_format", ["core-22.02", "core-22.05", "core-22.11", "mlek"])
def test_data_that_a_terminal_wrapped_at_80_columns_is_joined_again(log_format):
    log = printed(log_format, [noise(100)], print_bytes=512)
    wrapped = re.sub(rb"([^\r\n]{80})(?=[^\r\n])", rb"\1\r\n", log)
    assert wrapped != log and without_lines(read(wrapped)) == without_lines(read(log))


def test_a_shape_that_lost_a_line_is_not_reported():
    (inference,) = read(printed("mlek", OUTPUTS).replace(b"2:  24", b""))
    assert [tensor.shape for tensor in inference.model_outputs] == [None, (1, 12)]
