"""What the applications print for an ExecuTorch program, and that `crosscheck` reads it back."""

import re

import numpy as np
import pytest

from npusim import Simulator
from tests.support.pte import Pte, bundle

X = np.float32([1, -2, 3, -4])


@pytest.fixture
def run(tmp_path, cli):
    """Return the log of a run, and the status with which `crosscheck` ends on it once edited."""

    def run(data, inputs=None, log_format="executorch", edit=str):
        model, log = tmp_path / "model.pte", tmp_path / "board.log"
        model.write_bytes(data)
        uart = Simulator(model, npu="none", settings={"log_format": log_format}).run(inputs).uart
        log.write_bytes(edit(uart).encode())
        lines = re.sub(r"\[executorch:.*?\] ", "", uart).splitlines()
        return lines, cli("crosscheck", log, model, "--npu", "none").status

    return run


def negation(name="forward"):
    pte = Pte()
    x, y = pte.plan((4,), "float32"), pte.plan((4,), "float32")
    pte.call("aten::neg.out", x, y)
    return pte.write([x], [y], [("scale", 0.5)], name=name)


def test_the_runner_names_the_method_and_its_memory(run):
    data = negation("encode")
    lines, status = run(data, [np.ones(4, np.float32)])
    assert lines[:8] == [
        f"I PTE Model data loaded. Size: {len(data)} bytes.",
        "I Model buffer loaded, has 2 methods",
        "I Running method encode",
        "I Setup Method allocator pool. Size: 62914560 bytes.",
        "I Setting up planned buffer with mem_id=1, size 32.",
        "I Method 'encode' loaded.",
        "I Preparing inputs...",
        "I Input prepared.",
    ]
    sizes = {n: int(size) for n, size in re.findall(r"method_allocator_(\w+): +(\d+)", str(lines))}
    assert sizes["planned"] == 32 and 2 * sizes["used"] == sum(sizes.values())
    assert (lines[-1], status) == ("I Program complete, exiting.", 0)


def test_the_runner_prints_no_elements_of_other_types(run):
    pte = Pte()
    short, x, wide, y = (pte.plan((1,), each) for each in ("int16", "int32") * 2)
    pte.call("aten::neg.out", short, wide)
    pte.call("aten::neg.out", x, y)
    lines, status = run(pte.write([short, x], [wide, y]), [np.int16([1]), np.int32([1])])
    assert [line for line in lines if line.startswith("Output")] == ["Output[1][0]: (int) -1"]
    assert status == 0


@pytest.mark.parametrize(("error", "result"), [(0.015, "PASS"), (0.5, "FAIL")])
def test_the_runner_judges_a_bundle_on_its_own_input_alone(run, error, result):
    data = bundle(negation(), [X], [-X + np.float32([error, 0, 0, 0])])
    lines, status = run(data, [X])
    assert f"I  max_absolute_error:  {error:f}" in lines and f"Test_result: {result}" in str(lines)
    assert status == (result == "FAIL")
    assert "Test_result" not in str(run(data, [X + 1])[0])


def test_the_outputs_of_a_model_with_state_are_those_of_the_last_inference(run):
    pte = Pte()
    x, total = pte.plan((1,), "float32"), pte.plan((1,), "float32")
    state = pte.plan((1,), "float32", first=[0])
    pte.call("aten::add.out", x, state, pte.number(1), total)
    pte.primitive("aten::copy_", state, total, pte.number(False), state)
    data, ones = pte.write([x], [total]), [np.float32([1])]

    def thrice(value):
        return lambda log: log.replace("running 1", "running 3").replace("1.000000", value)

    assert [run(data, ones, edit=thrice(each))[1] for each in ("3.000000", "1.000000")] == [0, 1]


def test_the_kit_gives_a_shape_in_pytorchs_order(run):
    pte = Pte()
    x, y = (pte.tensor((1, 3, 2, 4), "float32", (0, 2, 3, 1)) for _ in range(2))
    pte.call("aten::neg.out", x, y)
    lines, status = run(pte.write([x], [y]), log_format="mlek")
    assert lines.count("INFO - \tShape:\t[1, 3, 2, 4]") == 2 and status == 0
    assert "INFO - \tOperator 0: aten::neg.out" in lines and "arena" not in str(lines)


def test_the_zeros_of_an_idle_npu_are_no_ground_for_a_pass(tmp_path, cli):
    model, log = tmp_path / "model.pte", tmp_path / "board.log"
    model.write_bytes(negation())
    settings = {"log_format": "mlek", "print_bytes": 0}
    log.write_text(uart := Simulator(model, npu="ethos-u55-128", settings=settings).run().uart)
    finished = cli("crosscheck", log, model, "--npu", "ethos-u55-128", "--json", "-")
    assert "NPU ACTIVE: 0 cycles" in uart
    assert finished.status == 1 and "nothing to compare" in finished.out
