"""Exported programs give the outputs of ExecuTorch's own runtime."""

import csv

import numpy as np

import npusim


def arrays(folder, role):
    return [np.load(path) for path in sorted(folder.glob(f"{role}*.npy"))]


def test_each_program_gives_executorchs_outputs_and_pools(corpus):
    with (corpus / "executorch/cases.csv").open() as file:
        cases = list(csv.DictReader(file))
    wrong = {}
    for case in cases:
        folder = corpus / "executorch" / case["case"]
        [program] = folder.glob("model.*pte")
        settings = {"atol": float(case["tolerance"])}
        try:
            simulator = npusim.Simulator(program, settings=settings, method=case["method"])
            steps = [folder, *sorted(folder.glob("step*"))]
            results = [simulator.run(arrays(s, "input"), arrays(s, "expected")) for s in steps]
        except npusim.NpusimError as error:
            wrong[case["case"]] = str(error)
            continue
        if all(result.passed for result in results) == (case["kind"] == "miscompile"):
            wrong[case["case"]] = [result.failure() for result in results]
        [arena] = (use for use in results[0].memory if use.area == "arena")
        assert arena.pools == {pool: int(case[f"{pool}_bytes"]) for pool in ("planned", "scratch")}
        assert simulator.workloads[0].model.has_state == (case["kind"] == "stateful")
    assert cases and not wrong, "\n".join(map(str, wrong.items()))
