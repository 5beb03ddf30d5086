"""Each fault is injected into a simulated board, and must be the only one that is reported."""

import re
import subprocess
import sys

import numpy as np
import pytest

from firmware_model.tflm.writer import write_tflite
from tests.firmware_model.tflm.graphs import running_sum
from tests.support.printed_logs import printed


def as_uint8(x):
    return (x.astype(int) + 128).astype(np.uint8).view(np.int8)


FAULTS = [
    (["zero-input"], np.zeros_like),
    (["uint8-input"], as_uint8),
    (["channel-order"], lambda x: x[..., ::-1]),
    (["layout"], lambda x: x.transpose(0, 3, 1, 2).reshape(x.shape)),
    (["layout"], lambda x: x.reshape(1, 3, 8, 6).transpose(0, 2, 3, 1)),
    (["uint8-input", "channel-order"], lambda x: as_uint8(x[..., ::-1])),
]


@pytest.mark.parametrize("log_format", ["core-22.02", "mlek", "executorch"])
@pytest.mark.parametrize(("causes", "fault"), FAULTS)
def test_a_badly_prepared_input_is_named(bench, frame, log_format, causes, fault):
    assert bench.check(bench.log(fault(frame()), log_format=log_format), frame()).causes == causes
    assert bench.check(bench.log(fault(frame()), log_format=log_format), fault(frame())).is_clean


def test_a_crc_alone_is_enough(bench, frame):
    log = bench.board().with_settings({"print_bytes": 0}).run([as_uint8(frame())]).uart
    assert bench.check(log, frame()).causes == ["uint8-input"]


def test_a_tensor_with_channels_first_has_the_same_faults(bench_of, model_of, frame):
    layers = [{"type": "fully_connected", "units": 40}]
    tensor = {"name": "x", "shape": [3, 5, 7], "scale": 0.01, "zero_point": -20}
    bench, x = bench_of(model_of(input=tensor, layers=layers)), frame(0, (1, 3, 5, 7))
    assert bench.check(bench.log(x[:, ::-1]), x).causes == ["channel-order"]
    interleaved = bench.check(bench.log(x.transpose(0, 2, 3, 1).reshape(x.shape)), x)
    assert "written as NHWC" in interleaved.diagnosis["layout"]
    assert "zero point" in bench.check(bench.log(np.full_like(x, -20)), x).diagnosis["zero-input"]


def test_one_of_two_inputs_can_be_at_fault(bench_of, model_of, frame):
    inputs = [{"name": name, "shape": [8, 6, 3]} for name in "ab"]
    bench = bench_of(model_of(input=inputs, layers=[{"type": "add", "input": ["a", "b"]}]))
    log = bench.board().run([frame(1), frame(2) * 0]).uart
    assert "input 1 alone" in bench.check(log, frame(1), frame(2)).diagnosis["zero-input"]


def test_an_unknown_fault_lists_what_was_ruled_out(bench, frame):
    verdict = bench.check(bench.log(frame(9)), frame())
    assert verdict.causes == [] and "None of the usual faults" in verdict.failed["outputs"]
    assert {"RGB and BGR", "an input of zeros", "LiteRT's rounding"} < {*verdict.json["ruled_out"]}
    assert "state not reset" not in verdict.json["ruled_out"]


@pytest.mark.parametrize("seen", [(1, 1, 2), (1, 1, 1)], ids=["lagging", "stuck"])
def test_an_earlier_input_is_recognised(bench, frame, seen):
    verdict = bench.check(bench.log(*map(frame, seen)), frame(1), frame(2), frame(3))
    assert [each["causes"] for each in verdict.json["inferences"]] == [[], *[["stale-input"]] * 2]


def test_a_board_that_is_always_one_input_behind_starts_with_zeros(bench, frame):
    verdict = bench.check(bench.log(frame() * 0, frame(1)), frame(1), frame(2))
    assert verdict.causes == ["zero-input", "stale-input"]


def test_a_match_that_can_be_chance_says_so(bench, bench_of, model_of, frame):
    tiny = bench_of(model_of(layers=[{"type": "fully_connected", "units": 3}]))
    assert "by chance" in tiny.check(tiny.log(frame() * 0), frame()).diagnosis["zero-input"]
    assert "by chance" not in bench.check(bench.log(frame() * 0), frame()).diagnosis["zero-input"]


def invoke_without_writing(board):
    left = [slot.array.copy() for slot in board.board.runtime().inputs]
    return board.run(left).uart


def test_the_arenas_leftovers_are_recognised(bench, frame):
    board = bench.board()
    never = "".join(invoke_without_writing(board) for _ in range(3))
    assert len(set(re.findall(r'"crc32": "(\w+)', never))) > 1
    causes = [each["causes"] for each in bench.check(never, frame()).json["inferences"]]
    assert causes == [["zero-input"]] * 3
    once = board.run([frame()]).uart + invoke_without_writing(board)
    assert bench.check(once, frame()).causes == ["stale-input"]


def test_outputs_that_the_cpu_never_sees_are_recognised(bench, frame):
    zeros = printed("core-22.11", [np.zeros((1, 100), np.int8)]).decode()
    assert bench.check(zeros, frame()).causes == ["stale-output"]
    assert bench.check(bench.log(frame(9), frame(9)), frame(1), frame(2)).causes == ["stale-output"]


def test_a_generator_that_was_not_named_is_recognised(bench):
    assert "--input mlek" in bench.check(bench.log("mlek")).diagnosis["different-input"]


@pytest.mark.parametrize("npu", ["none", "ethos-u85-256"])
def test_state_is_reset_unless_it_is_asked_to_be_kept(bench_of, tmp_path, npu):
    (model := tmp_path / "sum.tflite").write_bytes(write_tflite(running_sum()))
    bench = bench_of(model)
    reset, keep = ["--npu", npu], ["--npu", npu, "--keep-state"]
    board = bench.board(npu=npu)
    (tensor,) = board.inputs
    inputs = [np.full(tensor.shape, value, tensor.dtype) for value in (3, 5, 8)]
    kept = "".join(board.run([x]).uart for x in inputs)
    fresh = "".join(bench.board(npu=npu).run([x]).uart for x in inputs)
    assert bench.check(fresh, *inputs, options=reset).is_clean
    assert bench.check(f"{kept}*** Booting Zephyr OS\n{kept}", *inputs, options=keep).is_clean
    assert bench.check(kept, *inputs, options=reset).causes == ["state-not-reset"]
    assert bench.check(fresh, *inputs, options=keep).causes == ["state-reset"]


def litert_output(model, x):
    code = (
        "import sys, numpy; from ai_edge_litert.interpreter import Interpreter\n"
        "i = Interpreter(sys.argv[1]); i.allocate_tensors()\n"
        "i.set_tensor(i.get_input_details()[0]['index'], numpy.load(sys.argv[2])); i.invoke()\n"
        "numpy.save(sys.argv[2], i.get_tensor(i.get_output_details()[0]['index']))"
    )
    subprocess.run([sys.executable, "-c", code, model, x], check=True, capture_output=True)
    return np.load(x)


def test_an_expected_output_from_litert_is_recognised(bench, frame):
    theirs, board = litert_output(bench.model, bench.saved(frame())), bench.board()
    (ours,) = board.infer([frame()])
    assert (theirs != ours).any()
    log = board.run([frame()], expected=[theirs]).uart
    assert bench.check(log, frame()).causes == ["litert-rounding"]
    line = re.search(r"index=.*", log)[0]
    zephyr = f"Expected output tensor data mismatch. {line}\n"
    assert bench.check(zephyr, frame()).causes == ["litert-rounding"]
    for expected, causes in (
        (theirs, ["litert-rounding"]),
        (~ours, ["wrong-expected"]),
        (ours, []),
    ):
        options = "--expected", bench.saved(expected)
        assert bench.check(bench.log(frame()), frame(), options=options).causes == causes


def test_a_faulty_board_is_not_excused_by_its_expected_output(bench, frame):
    board = bench.board()
    log = board.run([frame() * 0], expected=board.infer([frame()])).uart
    assert bench.check(log, frame()).causes == ["zero-input"]
