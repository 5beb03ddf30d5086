import re
import subprocess
import sys
from itertools import combinations

import pytest

from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from tests.firmware_model.tflm.arena_models import tangle
from tests.firmware_model.tflm.graphs import counting_loop, options, tensor
from tests.support.hal import host_interpreter, infer

PRINT_ALLOCATIONS = """
import sys
from tflite_micro.python.tflite_micro.runtime import Interpreter
Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size=1 << 24).print_allocations()
"""


def planned_by_tflite_micro(model_bytes):
    pytest.importorskip("tflite_micro")
    command = [sys.executable, "-c", PRINT_ALLOCATIONS]
    child = subprocess.run(command, input=model_bytes, capture_output=True, check=True)
    return int(re.search(rb"allocation head (\d+)", child.stderr)[1])


def chain(*tensors):
    operators = tuple(Operator("COPY", (at,), (at + 1,)) for at in range(len(tensors) - 1))
    return Model((Subgraph(tensors, operators, (0,), (len(tensors) - 1,)),))


@pytest.mark.parametrize("model", [*map(tangle, range(5)), counting_loop()])
def test_tensors_that_live_together_never_overlap(model):
    placements = [each for plan in plan_arena(model).subgraphs for each in plan.values()]
    for one, other in combinations(placements, 2):
        if one.first <= other.last and other.first <= one.last:
            assert one.end <= other.offset or other.end <= one.offset


@pytest.mark.parametrize("model", [tangle(0), tangle(1), counting_loop()])
def test_the_arena_is_as_large_as_tflite_micro_plans_it(model):
    assert plan_arena(model).size_bytes == planned_by_tflite_micro(write_tflite(model))


@pytest.mark.parametrize("case", ["mlperf_vww", "mlperf_resnet8", "emza_yolo_fastest_face"])
def test_a_real_models_arena_is_as_large_as_tflite_micro_plans_it(case, corpus):
    data = (corpus / "source" / case / "model.tflite").read_bytes()
    assert plan_arena(read_tflite(data)).size_bytes == planned_by_tflite_micro(data)


def test_a_tensor_without_an_offline_place_fills_a_gap_in_the_offline_plan():
    planned = [tensor((64,), "int8", arena_offset=offset) for offset in (0, 64)]
    plan = plan_arena(chain(*planned, tensor((64,), "int8")))
    assert (plan.subgraphs[0][2].offset, plan.size_bytes) == (0, 128)


@pytest.mark.parametrize(("kept_at", "moved"), [(0, True), (48, False)])
def test_a_subgraph_is_moved_only_if_it_would_overwrite_what_its_caller_needs(kept_at, moved):
    def at(offset):
        return tensor((1,), "int8", arena_offset=offset)

    choose = Operator("IF", (0, 1), (2,), options("If", thenSubgraphIndex=1, elseSubgraphIndex=1))
    main = Subgraph((at(32), at(16), at(16), at(kept_at)), (choose,), (0, 1, 3), (2, 3))
    interpreter = host_interpreter(Model((main, *chain(at(0), at(16)).subgraphs)))
    assert infer(interpreter, [1, 5, 9]) == [5, 9]
    assert (interpreter.plan.size_bytes, interpreter.plan.repaired) == (80 if moved else 64, moved)
