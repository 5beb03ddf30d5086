"""Exported programs give the outputs of ExecuTorch's own runtime."""

import csv

import numpy as np
import pytest

import npusim
from npusim.arch.areas import Area
from npusim.models.needs import needs_of


def arrays(folder, role):
    return [np.load(path) for path in sorted(folder.glob(f"{role}*.npy"))]


def agrees(simulator, step, tolerance):
    pairs = zip(simulator.infer(arrays(step, "input")), arrays(step, "expected"), strict=True)
    return all(np.allclose(ours, theirs, rtol=0, atol=tolerance) for ours, theirs in pairs)


@pytest.mark.filterwarnings("ignore::npusim.FailedCheck")
def test_each_program_gives_executorchs_outputs_and_pools(corpus):
    with (corpus / "executorch/cases.csv").open() as file:
        cases = list(csv.DictReader(file))
    assert cases
    for case in cases:
        folder = corpus / "executorch" / case["case"]
        simulator = npusim.Simulator(next(folder.glob("model.*pte")), method=case["method"])
        for step in folder, *sorted(folder.glob("step*")):
            is_right = agrees(simulator, step, float(case["tolerance"]))
            assert is_right == (case["kind"] != "miscompile"), step
        [workload] = simulator.workloads
        pools = needs_of(workload, has_helium=True)[Area.ARENA].pools
        assert pools == {pool: int(case[f"{pool}_bytes"]) for pool in ("planned", "scratch")}
        assert workload.model.has_state == (case["kind"] == "stateful")
        if case["kind"] != "miscompile":
            assert [each for each in simulator.findings if not each.passed] == []
