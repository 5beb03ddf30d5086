import subprocess
import sys
from contextlib import suppress
from time import monotonic, sleep

import numpy as np
import pytest

from firmware_model.driver.ethosu import Hooks
from firmware_model.runtime.node import Node
from firmware_model.tflm.kernels.litert import LiteRt
from npusim.errors import BadInput
from tests.firmware_model.tflm.graphs import counting_loop, single, tensor
from tests.firmware_model.tflm.operators import Cases
from tests.support.hal import host_interpreter, infer

psutil = pytest.importorskip("psutil")

VALUE = tensor((2,), "float32")
NEGATE = single("NEG", [VALUE], [VALUE])


@pytest.fixture
def started():
    """Lists the live processes that this test has started."""
    before = set(psutil.Process().children())
    return lambda: list(set(psutil.Process().children()) - before)


def test_one_silent_child_starts_on_first_use_and_ends_with_the_interpreter(started, capfd):
    interpreter = host_interpreter(counting_loop())
    assert not started()
    infer(interpreter, [8, 0])
    assert len(started()) == 1
    del interpreter
    assert not started()
    assert capfd.readouterr() == ("", "")


def test_a_timing_only_run_and_the_commonest_operators_start_no_child(started):
    models = Cases("int8", 0).models()
    common = [models[name]() for name in ("QUANTIZE to int16", "DEQUANTIZE", "PAD", "RESHAPE")]
    for interpreter in (host_interpreter(NEGATE, computes=False), *map(host_interpreter, common)):
        assert list(interpreter.invoke(Hooks()))
        assert not started()


def test_the_childs_death_names_the_operator_and_the_next_inference_recovers(started):
    interpreter = host_interpreter(NEGATE)
    infer(interpreter, [0])
    started()[0].kill()
    with pytest.raises(BadInput, match=r"NEG.*crashed"):
        infer(interpreter, [0])
    assert infer(interpreter, [[1, 2]])[0].tolist() == [-1, -2]


def test_a_kernel_that_takes_too_long_is_ended(started):
    (graph,) = NEGATE.subgraphs
    arrays = (np.zeros(2, np.float32),)
    kernel = LiteRt().kernel(Node(graph.operators[0], graph, arrays, arrays), timeout_seconds=0)
    with pytest.raises(ValueError, match="did not finish"):
        kernel()
    assert not started()


def test_the_child_ends_when_its_parent_dies_without_cleaning_up(request):
    script = (
        "import os, psutil\n"
        f"from {__name__} import NEGATE, host_interpreter, infer\n"
        "infer(interpreter := host_interpreter(NEGATE), [0])\n"
        "print(psutil.Process().children()[0].pid, flush=True)\n"
        "os._exit(0)"
    )
    pid = int(subprocess.check_output([sys.executable, "-c", script], cwd=request.config.rootpath))
    with suppress(psutil.NoSuchProcess):
        child, deadline = psutil.Process(pid), monotonic() + 10
        while child.status() != psutil.STATUS_ZOMBIE:
            assert monotonic() < deadline
            sleep(0.01)
