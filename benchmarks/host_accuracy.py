"""Print the error of the CPU cost model against measured Cortex-M cycles.

python benchmarks/host_accuracy.py --corpus PATH
"""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import numpy as np

from firmware_model.hal import Work
from firmware_model.runtime.node import Node
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.kernels.work import work_of
from npusim.host.cost import operator_cost


@dataclass(frozen=True)
class Comparison:
    subject: str
    cpu: str
    software: str
    measured: int
    estimated: int

    @property
    def error(self) -> float:
        return self.estimated / self.measured - 1

    @property
    def uses_cmsis_nn(self) -> bool:
        named = "CMSIS" in self.software and "not CMSIS" not in self.software
        return named or "per-layer counts" in self.software


def whole_models(corpus: Path) -> list[Comparison]:
    comparisons = []
    for row in _rows(corpus / "timing/cpu_models.csv"):
        cpu = row["cpu"].lower()
        cycles = sum(operator_cost(work, cpu).cycles for work in _work(corpus, row["model"]))
        subject = f"{row['model']}, {row['board']}"
        comparisons.append(Comparison(subject, cpu, row["software"], int(row["cycles"]), cycles))
    return comparisons


def layers(corpus: Path) -> list[Comparison]:
    """Of keyword spotting, the one model whose layers were published with their shapes."""
    rows = [r for r in _rows(corpus / "timing/cpu_layers.csv") if r["model"] == "kws_ref_model"]
    comparisons = []
    for row, work in zip(rows, _work(corpus, "mlperf_kws"), strict=True):
        cpu = row["cpu"].lower()
        cycles = operator_cost(work, cpu).cycles
        subject = f"{row['index']} {row['op']}"
        comparisons.append(Comparison(subject, cpu, row["stack"], int(row["cycles"]), cycles))
    return comparisons


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _work(corpus: Path, case: str) -> Iterator[Work]:
    (graph,) = read_tflite((corpus / "source" / case / "model.tflite").read_bytes()).subgraphs
    arrays = [np.empty(tensor.shape, tensor.dtype) for tensor in graph.tensors]
    for operator in graph.operators:
        inputs = tuple(arrays[index] for index in operator.inputs)
        yield work_of(Node(operator, graph, inputs, tuple(arrays[i] for i in operator.outputs)))


def _print(title: str, comparisons: list[Comparison]) -> None:
    errors = [abs(each.error) for each in comparisons]
    print(f"\n{title}: mean error {mean(errors):.1%}, worst {max(errors):.1%}")
    for each in comparisons:
        print(
            f"  {each.subject:36} {each.cpu:10} {each.measured:>11,} {each.estimated:>11,} "
            f"{each.error:>+7.1%}  {each.software}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    corpus = parser.parse_args().corpus
    models = whole_models(corpus)
    _print("Whole models, CMSIS-NN", [each for each in models if each.uses_cmsis_nn])
    _print("Whole models, other software", [each for each in models if not each.uses_cmsis_nn])
    _print("Layers of keyword spotting", layers(corpus))


if __name__ == "__main__":
    main()
