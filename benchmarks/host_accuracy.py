"""Print the error of the CPU cost model against measured Cortex-M cycles, and what they give.

python benchmarks/host_accuracy.py --corpus PATH

`python -m tools.host_costs` gives the error of the counts of instructions.
"""

import argparse
import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import mean, median

import numpy as np

from firmware_model.hal import Work
from firmware_model.runtime.node import Node
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.kernels.work import work_of
from npusim.host.cost import CORES, Core, code_of, cost_on
from npusim.host.instructions import count

_FITTED, _PULL = ("library_pace", "window_pace", "weight_byte"), 0.1
_MAP = Work("", elements=32 * 32 * 16, channels=16)
_POOL = replace(_MAP, elements=16 * 16 * 16, window=4)
_REDUCTION = replace(_MAP, runs=7 * _MAP.elements, side_steps=16)
# Ambiq gives the input of its single operators, and these are the other shapes that we assume.
_SINGLE = {
    **dict.fromkeys(("ADD", "MUL", "SUB", "MAXIMUM", "MINIMUM", "EQUAL", "GREATER", "LESS"), _MAP),
    **dict.fromkeys(("RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH", "TANH"), _MAP),
    **dict.fromkeys(("RESHAPE", "FILL", "ZEROS_LIKE"), _MAP),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _POOL),
    **dict.fromkeys(("MEAN", "REDUCE_MAX"), _REDUCTION),
    **dict.fromkeys(("SPLIT", "SPLIT_V"), replace(_MAP, channels=8, runs=2048)),
    "CONCATENATION": replace(_MAP, elements=2 * _MAP.elements, channels=32, runs=2048),
    "PACK": replace(_MAP, elements=2 * _MAP.elements, runs=2),
}


@dataclass(frozen=True)
class Comparison:
    subject: str
    board: str
    cpu: str
    software: str
    measured: int
    works: Sequence[Work]
    core: Core

    @property
    def estimated(self) -> int:
        return sum(cost_on(self.core, work).cycles for work in self.works)

    @property
    def error(self) -> float:
        return self.estimated / self.measured - 1

    @property
    def uses_cmsis_nn(self) -> bool:
        named = "CMSIS" in self.software and "not CMSIS" not in self.software
        return named or "per-layer counts" in self.software


def whole_models(corpus: Path) -> list[Comparison]:
    rows = _rows(corpus / "timing/cpu_models.csv")
    return [_compared(row, row["model"], _works(corpus, row["model"])) for row in rows]


def layers(corpus: Path) -> list[Comparison]:
    """Of keyword spotting, the one model whose layers were published with their shapes."""
    rows = [r for r in _rows(corpus / "timing/cpu_layers.csv") if r["model"] == "kws_ref_model"]
    pairs = zip(rows, _works(corpus, "mlperf_kws"), strict=True)
    return [_compared(row, row["op"], [work]) for row, work in pairs]


def single_operators(corpus: Path) -> list[Comparison]:
    rows = _rows(corpus / "timing/cpu_layers.csv")
    rows = [row for row in rows if row["stack"].startswith("upstream") and row["op"] in _SINGLE]
    return [
        _compared(row, row["op"], [replace(_SINGLE[row["op"]], kind=row["op"])]) for row in rows
    ]


def fitted(rows: Sequence[Comparison]) -> Core:
    """The core with the two paces and the wait for flash that fit these rows best.

    Only one network shows the wait, and another the second pace. Two faint rows therefore pull the
    wait towards the Cortex-M55's, and the paces towards each other.
    """

    def core(values: Sequence[float]) -> Core:
        return replace(rows[0].core, **dict(zip(_FITTED, map(float, values), strict=True)))

    def shares(values: Sequence[float]) -> np.ndarray:
        return np.array([replace(row, core=core(values)).error + 1 for row in rows])

    rest = shares([0, 0, 0])
    matrix = np.column_stack([shares(unit) - rest for unit in np.eye(3)])
    matrix = np.vstack([matrix, _PULL * np.array([[1, -1, 0], [0, 0, 1]])])
    wanted = [*(1 - rest), 0, _PULL * CORES["cortex-m55"].weight_byte]
    return core(np.linalg.lstsq(matrix, wanted, rcond=None)[0])


def left_out(rows: Sequence[Comparison], key: Callable[[Comparison], str]) -> Iterator[Comparison]:
    """Each row with its core fitted only to the rows with another key, where there are any."""
    for row in rows:
        if others := [each for each in rows if each.cpu == row.cpu and key(each) != key(row)]:
            yield replace(row, core=fitted(others))


def _compared(row: dict[str, str], subject: str, works: Sequence[Work]) -> Comparison:
    cpu, software = row["cpu"].lower(), row.get("software") or row["stack"]
    return Comparison(subject, row["board"], cpu, software, int(row["cycles"]), works, CORES[cpu])


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def _works(corpus: Path, case: str) -> list[Work]:
    (graph,) = read_tflite((corpus / "source" / case / "model.tflite").read_bytes()).subgraphs
    arrays = [np.empty(tensor.shape, tensor.dtype) for tensor in graph.tensors]
    return [
        work_of(
            Node(op, graph, *(tuple(arrays[i] for i in ends) for ends in (op.inputs, op.outputs)))
        )
        for op in graph.operators
    ]


def _print(title: str, rows: Sequence[Comparison], detail: Callable[[Comparison], str]) -> None:
    errors = [abs(each.error) for each in rows]
    print(
        f"\n{title}: median {median(errors):.1%}, mean {mean(errors):.1%}, worst {max(errors):.1%}"
    )
    for each in rows:
        print(
            f"  {each.subject:17} {each.measured:>11,} {each.estimated:>11,} {each.error:>+7.1%}  "
            f"{detail(each)}"
        )


def _board(row: Comparison) -> str:
    return f"{row.board}, {row.software}"


def _pace(row: Comparison) -> str:
    (work,) = row.works
    instructions, kernels, _ = count(work, row.core.library)
    return f"{code_of(work, kernels).name:6} {row.measured / instructions:5.2f} an instruction"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    corpus = parser.parse_args().corpus
    models = whole_models(corpus)
    fair = [each for each in models if each.uses_cmsis_nn]
    _print("Whole models, CMSIS-NN", fair, _board)
    _print("Without that network", list(left_out(fair, lambda row: row.subject)), _board)
    _print("Without that board", list(left_out(fair, lambda row: row.board)), _board)
    _print("Other software", [each for each in models if not each.uses_cmsis_nn], _board)
    _print("Layers of keyword spotting", layers(corpus), _pace)
    _print("Single operators", single_operators(corpus), _pace)
    print("\nThe best fit to all of a core's rows")
    for cpu in sorted({each.cpu for each in fair} - {"cortex-m55"}):
        core = fitted([each for each in fair if each.cpu == cpu])
        print(f"  {cpu:10} ", *(f"{name} {getattr(core, name):.2f}" for name in _FITTED))


if __name__ == "__main__":
    main()
