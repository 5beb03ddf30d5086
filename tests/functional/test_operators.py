"""Every operator that TFLite Micro has, wherever Vela puts it, against TFLite Micro."""

import numpy as np
import pytest

from firmware_model.tflm.writer import write_tflite
from npusim import Simulator
from tests.firmware_model.tflm.graphs import side_by_side
from tests.firmware_model.tflm.operators import Cases
from tests.firmware_model.tflm.test_kernels import NO_REFERENCE
from tests.support.reference import run_tflm

# docs/bit-exactness.md says how. Vela cannot read these LSTMs, which have no intermediates.
VELA_DIFFERS = {
    "DIV",
    "LSTM",
    "REDUCE_MAX",
    "REDUCE_MIN",
    "RELU6",
    "RESIZE_NEAREST_NEIGHBOR",
    "SUM",
}
GROUP = 12  # operators in one compile; Vela's time grows steeply with more


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_equals_tflite_micro(dtype, npu, tmp_path):
    cases = Cases(dtype, 0)
    absent = (
        NO_REFERENCE[dtype] | VELA_DIFFERS | ({"RSQRT", "SOFTMAX"} if dtype == "int16" else set())
    )
    models = [
        (name, make())
        for name, make in cases.models().items()
        if not {name, name.split()[0]} & absent and not ("narrow bias" in name and "u85" in npu)
    ]
    if "u55" in npu:  # where booleans need Vela's older core
        models = [(n, m) for n, m in models if all(t.dtype != bool for t in m.inputs + m.outputs)]
    differing, kernels = set(), 0
    for first in range(0, len(models), GROUP):
        group = dict(models[first : first + GROUP])
        inputs = [array for model in group.values() for array in cases.inputs(model)]
        (tmp_path / "m.tflite").write_bytes(data := write_tflite(side_by_side(group.values())))
        simulator = Simulator(tmp_path / "m.tflite", npu=npu)
        owners = [name for name, model in group.items() for _ in model.outputs]
        pairs = zip(owners, simulator.infer(inputs), run_tflm(data, inputs), strict=True)
        differing |= {name for name, ours, theirs in pairs if not np.array_equal(ours, theirs)}
        kernels += len(simulator.workloads[0].layers)
    assert differing == set()
    assert kernels > 30
