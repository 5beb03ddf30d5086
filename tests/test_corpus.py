"""Real models against the bytes that Arm, TFLite Micro or LiteRT gave for them."""

import csv

import pytest

from npusim import Simulator
from npusim.arch.spec import NPUS
from tests.support.engines import design_of, infer_on_both

_ON_EVERY_U55_AND_U65 = ("mlperf_", "micronet", "rnnoise", "yolo", "mlzoo_mobilenet")
_FOR_ALL = ("none", "ethos-u55-128", "ethos-u65-256", "ethos-u85-128", "ethos-u85-2048")


def npus_for(case):
    if case["npu"]:
        return [None]
    name = case["case"]
    npus = {npu for npu in _FOR_ALL if npu != "none" or "TFLite Micro" in case["expected_from"]}
    if any(part in name for part in _ON_EVERY_U55_AND_U65):
        npus |= {npu for npu in NPUS if "u85" not in npu or "mlperf_" in name}
    return sorted(npus)


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("--corpus")
    cases = list(csv.DictReader((folder / "cases.csv").read_text().splitlines())) if folder else []
    runs = [(c["case"], npu) for c in cases if c["expected_from"] != "none" for npu in npus_for(c)]
    metafunc.parametrize(("case", "npu"), runs or [pytest.param(None, None, id="corpus")])


def test_gives_the_expected_bytes(corpus, case, npu):
    design = design_of(corpus / case / "model.tflite", npu)
    tensors = design.workloads[0].model.inputs
    inputs = [(corpus / case / f"input{n}.bin").read_bytes() for n in range(len(tensors))]
    arrays = [
        memoryview(data).cast(tensor.dtype.char)
        for data, tensor in zip(inputs, tensors, strict=True)
    ]
    # A U65 has the same 65,000 operations as a U55 for this model, and they are slow to plan.
    is_repeat = "deeplab" in case and npu == "ethos-u65-256"
    outputs = Simulator(design).infer(arrays) if is_repeat else infer_on_both(design, arrays)
    expected = [path.read_bytes() for path in sorted((corpus / case).glob("expected*.bin"))]
    assert [output.tobytes() for output in outputs] == expected
