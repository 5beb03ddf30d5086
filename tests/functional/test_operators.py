"""Every operator that TFLite Micro has, wherever Vela puts it, against TFLite Micro."""

import numpy as np
import pytest

from firmware_model.tflm.writer import write_tflite
from npusim import Simulator
from npusim.findings import Severity
from npusim.models import vela_faults
from npusim.simulator.findings.miscompiles import known_miscompiles
from tests.firmware_model.tflm.graphs import side_by_side
from tests.firmware_model.tflm.operators import Cases
from tests.firmware_model.tflm.test_kernels import NO_REFERENCE
from tests.support.reference import run_tflm

U55, U85 = "ethos-u55-128", "ethos-u85-256"
GROUP = 12  # operators in one compile; Vela's time grows steeply with more
# These may be one step off, on some values.
ROUNDED = {"int8": {"SUM of channels"}, "int16": {"SUM of channels", "MUL", "SOFTMAX"}}


def known_faults(dtype, npu):
    """By case. docs/bit-exactness.md describes them."""
    faults = dict.fromkeys(["REDUCE_MAX", "REDUCE_MIN"], vela_faults.DROPPED_AXIS)
    faults |= {"SUM": vela_faults.SEVERAL_AXES, "RELU6": vela_faults.RESCALED_RELU6}
    if npu == U85:
        faults |= dict.fromkeys(["DIV", "DIV broadcast"], vela_faults.UNSCALED_DIV)
        faults["RESIZE_NEAREST_NEIGHBOR"] = vela_faults.FORCED_CENTRES
    if dtype == "int16":
        faults["RSQRT"] = vela_faults.COARSE_RSQRT
    if dtype == "int16" and npu == U85:
        weighted = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"
        faults |= {f"{name} narrow bias": vela_faults.NARROW_BIAS for name in weighted}
    return faults


@pytest.mark.filterwarnings("ignore::npusim.FailedCheck")
@pytest.mark.parametrize("npu", [U55, U85])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_equals_tflite_micro_or_has_a_known_fault(dtype, npu, tmp_path):
    cases = Cases(dtype, 0)
    absent = NO_REFERENCE[dtype] | {"LSTM"}  # Vela cannot read an LSTM without intermediates
    models = [(n, make()) for n, make in cases.models().items() if not {n, n.split()[0]} & absent]
    if npu == U55:  # where booleans need Vela's older core
        models = [(n, m) for n, m in models if all(t.dtype != bool for t in m.inputs + m.outputs)]
    faults = {name: f for name, f in known_faults(dtype, npu).items() if name in dict(models)}
    # A SUM over two axes writes past its output, into the results of others.
    groups = [{name: model} for name, model in models if name == "SUM"]
    models = sorted((each for each in models if each[0] != "SUM"), key=lambda m: m[0] not in faults)
    groups += (dict(models[first : first + GROUP]) for first in range(0, len(models), GROUP))
    gaps, kernels = {}, 0
    for group in groups:
        inputs = [array for model in group.values() for array in cases.inputs(model)]
        (tmp_path / "m.tflite").write_bytes(data := write_tflite(side_by_side(group.values())))
        simulator = Simulator(tmp_path / "m.tflite", npu=npu)
        owners = [name for name, model in group.items() for _ in model.outputs]
        pairs = zip(owners, simulator.infer(inputs), run_tflm(data, inputs), strict=True)
        gaps |= {
            name: np.abs(ours.astype(float) - theirs).max()
            for name, ours, theirs in pairs
            if not np.array_equal(ours, theirs)
        }
        found = {(each.fix, each.severity) for each in known_miscompiles(simulator.workloads[0])}
        assert found == {expected_finding(faults[name]) for name in group if name in faults}
        kernels += len(simulator.workloads[0].layers)
    assert {name for name, gap in gaps.items() if gap > 1} == faults.keys()
    assert {name for name, gap in gaps.items() if gap <= 1} <= ROUNDED[dtype]
    assert kernels > 30


def expected_finding(fault):
    return fault.way_round, Severity.NOTE if fault is vela_faults.RESCALED_RELU6 else Severity.FAIL
