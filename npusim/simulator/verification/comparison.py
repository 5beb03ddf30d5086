"""Run a source model and its compiled form on the same inputs, and say where they part."""

from collections.abc import Sequence
from contextlib import closing

from npusim.arrays import Array
from npusim.errors import blaming
from npusim.models.workload import Workload
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.differences import (
    Comparison,
    Difference,
    Verdict,
    max_abs,
    unequal,
)
from npusim.simulator.verification.follow import Follower
from npusim.simulator.verification.reference import Reference
from npusim.simulator.verification.state import read_back
from npusim.simulator.verification.watch import Watched, watch


def compare(
    source: Workload, compiled: Workload, runs: Sequence[Sequence[Array]], bench: Bench
) -> Comparison:
    graph = source.model.subgraphs[0]
    # The reference goes first, so that inputs which it refuses are never blamed on the stream.
    with blaming(source.source):
        reference = Reference(source.model, runs, bench.platform, bench.limits)
    with closing(reference):
        watched = watch(graph, compiled, runs, bench)
        if watched.failure:
            return Comparison.stopped(graph, len(runs), watched.failure, watched.failed_layer)
        with blaming(source.source):
            follower, differences = _followed(reference, watched, len(runs))
    outputs = [index for index in graph.outputs if index in reference.alone]
    gap = max((max_abs(watched.shared[i], reference.alone[i]) for i in outputs), default=0)
    layers = follower.computing_layers
    seen = len(layers & follower.compared), sorted(layers - follower.compared)
    return Comparison(len(runs), differences, *seen, gap)


def _followed(
    reference: Reference, watched: Watched, runs: int
) -> tuple[Follower, list[Difference]]:
    """A variable carries rounding into the next run, and each pass follows it one run further."""
    reads: dict[int, Array] = {}
    for _ in range(runs + 1):
        follower = Follower(reference, watched, reads)
        differences = follower.differences()
        if all(each.kind is not Verdict.MISCOMPILE for each in differences):
            break
        before = reference.alone | reads
        reads = read_back(reference.graph, follower.values, reference.alone)
        if not any(unequal(array, before[index]).any() for index, array in reads.items()):
            break
    return follower, differences
