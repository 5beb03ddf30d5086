"""Run a source model and its compiled form on the same inputs, and say where they part."""

from collections.abc import Sequence
from contextlib import closing

from firmware_model.errors import blaming
from firmware_model.hal import Array
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.program.stream import Programs
from npusim.simulator.verification.differences import Comparison, Difference, Verdict, max_abs
from npusim.simulator.verification.follow import Follower
from npusim.simulator.verification.reference import Reference
from npusim.simulator.verification.watch import watch
from npusim.workload.loader import Workload


def compare(
    source: Workload,
    compiled: Workload,
    runs: Sequence[Sequence[Array]],
    platform: Platform,
    programs: Programs,
    limits: Limits,
) -> Comparison:
    # Whether the model fits the board is another question.
    platform = platform.model_copy(update={"enforce_sizes": False})
    graph = source.model.subgraphs[0]
    # The reference goes first, so that inputs which it refuses are never blamed on the stream.
    with blaming(source.source):
        reference = Reference(source.model, runs, platform, limits)
    with closing(reference):
        watched = watch(graph, compiled, runs, platform, programs, limits)
        if watched.failure:
            at = [
                n for n in [watched.failed_layer] if n is not None and 0 <= n < len(graph.operators)
            ]
            stops = [Difference.at(graph, n, Verdict.MISCOMPILE, None, watched.failure) for n in at]
            return Comparison(len(runs), stops, failure=watched.failure)
        follower = Follower(reference, watched)
        with blaming(source.source):
            differences = follower.differences()
    outputs = [index for index in graph.outputs if index in reference.alone]
    gap = max((max_abs(watched.shared[i], reference.alone[i]) for i in outputs), default=0)
    layers = follower.computing_layers
    seen = len(layers & follower.compared), sorted(layers - follower.compared)
    return Comparison(len(runs), differences, *seen, gap)
