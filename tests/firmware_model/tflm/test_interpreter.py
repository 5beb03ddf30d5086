import csv
from dataclasses import replace

import numpy as np
import pytest

from firmware_model.driver.ethosu import Hooks
from firmware_model.hal import Routine
from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from npusim.errors import BadInput, Unsupported
from tests.firmware_model.tflm.graphs import (
    branch,
    constant,
    counting_loop,
    delay_line,
    single,
    tensor,
)
from tests.firmware_model.tflm.operators import Cases
from tests.support.hal import host_interpreter, infer

VALUES = [1, -2, 3, -4]


def test_every_source_model_gives_its_expected_bytes_without_an_npu(corpus):
    with (corpus / "cases.csv").open(encoding="utf-8") as file:
        cases = [row["case"] for row in csv.DictReader(file) if row["case"].startswith("source/")]
    assert cases
    for folder in (corpus / case for case in cases):
        interpreter = host_interpreter(read_tflite((folder / "model.tflite").read_bytes()))
        inputs = [
            np.fromfile(folder / f"input{index}.bin", slot.array.dtype).reshape(slot.array.shape)
            for index, slot in enumerate(interpreter.inputs)
        ]
        for index, output in enumerate(infer(interpreter, inputs)):
            assert output.tobytes() == (folder / f"expected{index}.bin").read_bytes(), folder.name


def test_if_runs_the_branch_that_its_condition_picks():
    interpreter = host_interpreter(branch())
    assert infer(interpreter, [True, VALUES])[0].tolist() == [-1, 2, -3, 4]
    assert infer(interpreter, [False, VALUES])[0].tolist() == [1, 2, 3, 4]


def test_while_runs_its_body_until_the_condition_fails():
    interpreter = host_interpreter(counting_loop())
    count, value = infer(interpreter, [7, VALUES])
    assert (count.item(), value.tolist()) == (10, [8, -16, 24, -32])
    assert infer(interpreter, [12, VALUES])[1].tolist() == VALUES
    assert interpreter.notes == []


def test_the_loop_limit_counts_each_inference_apart():
    interpreter = host_interpreter(counting_loop(), loop_limit=5)
    for _ in range(2):
        assert infer(interpreter, [5, VALUES])[0] == 10
    with pytest.raises(BadInput, match=r"raise limits\.loop_iterations"):
        infer(interpreter, [4, VALUES])


@pytest.mark.parametrize(
    ("model", "kinds"), [(counting_loop, "WHILE LESS ADD ADD LESS"), (branch, "IF NEG")]
)
def test_a_timing_only_run_says_which_path_it_guessed(model, kinds):
    interpreter = host_interpreter(model(), computes=False)
    timed = [work.kind for work in interpreter.invoke(Hooks()) if work.kind is not Routine.COPY]
    (note,) = interpreter.notes
    assert timed == kinds.split()
    assert timed[0] in note


def test_a_resource_variable_is_initialised_once_and_again_after_a_reset():
    interpreter = host_interpreter(delay_line())
    outputs = [infer(interpreter, [[step, step]])[0].tolist() for step in (1, 2, 3)]
    assert outputs == [[7, 8], [1, 1], [2, 2]]
    interpreter.reset()
    assert infer(interpreter, [[0, 0]])[0].tolist() == [7, 8]


@pytest.mark.parametrize("name", ["LSTM", "SVDF"])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_state_is_kept_until_a_reset(name, dtype):
    cases = Cases(dtype, 0)
    model = cases.models()[name]()
    interpreter, inputs = host_interpreter(model), cases.inputs(model)
    first, second = infer(interpreter, inputs), infer(interpreter, inputs)
    interpreter.reset()
    assert not np.array_equal(first, second)
    assert np.array_equal(first, infer(interpreter, inputs))


@pytest.mark.parametrize("computes", [True, False])
@pytest.mark.parametrize("name", ["MyGelu", "MY_GELU", "cortex_m::quantize_per_tensor"])
def test_an_unknown_custom_operator_is_refused_by_name(name, computes):
    model = single(name, [tensor((1,), "int8")], [tensor((1,), "int8")])
    with pytest.raises(Unsupported, match=name):
        host_interpreter(read_tflite(write_tflite(model)), computes=computes)


def test_an_operator_that_tflite_micro_lacks_still_runs():
    model = single("TILE", [tensor((2,), "int32"), constant([2])], [tensor((4,), "int32")])
    interpreter = host_interpreter(model)
    assert infer(interpreter, [[1, 2]])[0].tolist() == [1, 2, 1, 2]


def test_detection_outputs_get_their_shapes_and_unused_rows_are_zero():
    (graph,) = Cases("float32", 0).detect(regular=False).subgraphs
    shapeless = graph.tensors[:3] + (tensor((), "float32"),) * 4
    model = read_tflite(write_tflite(Model((replace(graph, tensors=shapeless),))))
    assert [output.shape for output in model.outputs] == [(1, 10, 4), (1, 10), (1, 10), (1,)]
    interpreter, scores = host_interpreter(model), np.zeros((1, 200, 4))
    assert infer(interpreter, [0, 1])[3] == 10
    scores[0, 5, 3] = 0.75
    boxes, classes, best, count = infer(interpreter, [0, scores])
    assert (count, classes[0, 0], best[0, 0]) == (1, 2, 0.75)
    assert not boxes[0, 1:].any() and not best[0, 1:].any()


@pytest.mark.parametrize(
    ("name", "macs"),
    [
        ("CONV_2D", 8 * 8 * 8 * 3 * 3 * 16),
        ("CONV_2D grouped", 8 * 8 * 8 * 3 * 3 * 4),
        ("DEPTHWISE_CONV_2D", 8 * 8 * 16 * 3 * 3),
        ("TRANSPOSE_CONV", 8 * 8 * 16 * 3 * 3 * 8),
        ("FULLY_CONNECTED", 32 * 40 * 24),
        ("BATCH_MATMUL", 4 * 16**3),
        ("SVDF", 2 * 32 * (20 + 5)),
        ("LSTM", 9 * 4 * 24 * (10 + 24)),
        ("ADD", 0),
    ],
)
def test_work_counts_an_operators_macs(name, macs):
    (work,) = host_interpreter(Cases("int8", 0).models()[name](), computes=False).invoke(Hooks())
    assert (work.macs, work.dtype) == (macs, "int8")
