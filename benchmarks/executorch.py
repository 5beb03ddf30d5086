"""What the ExecuTorch runtime adds to a warm inference, against its delegates' own time.

python benchmarks/executorch.py --corpus PATH

It takes the corpus's programs that keep only conversions on the CPU. The delegates' own time is
that of the driver and the NPU. Both are the best of several rounds, taken in turn.
"""

import argparse
import csv
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from firmware_model.runtime.model import ETHOS_U
from npusim import Simulator

MOST_PERCENT, ROUNDS, CALLS = 20, 15, 20


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        work()
    return (time.perf_counter() - start) / CALLS


def measure(folder: Path, method: str) -> tuple[float, float]:
    simulator = Simulator(next(folder.glob("model.*pte")), method=method)
    inputs = [np.load(path) for path in sorted(folder.glob("input*.npy"))]
    simulator.infer(inputs)
    board = simulator.board
    calls = [step for name, step in board.runtime()._steps if name == ETHOS_U]

    def delegates() -> None:
        for call in calls:
            board.host.run_untimed(call())

    rounds = [(seconds(lambda: board.infer(inputs)), seconds(delegates)) for _ in range(ROUNDS)]
    whole, own = np.min(rounds, axis=0)
    return whole, own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    corpus = parser.parse_args().corpus / "executorch"
    print(f"{'program':24}{'whole, ms':>12}{'delegates':>12}{'added':>8}  (target {MOST_PERCENT}%)")
    with (corpus / "cases.csv").open() as file:
        for case in csv.DictReader(file):
            operators = case["cpu_operators"].split()
            if operators and all(name.endswith("quantize_per_tensor") for name in operators):
                whole, own = measure(corpus / case["case"], case["method"])
                print(
                    f"{case['case']:24}{1e3 * whole:12.3f}{1e3 * own:12.3f}{whole / own - 1:8.0%}"
                )


if __name__ == "__main__":
    main()
