"""Compare a model that was compiled here with its source, on inputs that nobody has to give.

The outcome is kept on disk, and the machinery is imported only when it is not there.
"""

from dataclasses import replace

from pydantic import TypeAdapter

from firmware_model.runtime.model import Model
from npusim.config.limits import MIB, Limits
from npusim.disk_cache import cache_key, read_entry, write_entry
from npusim.errors import KernelFailed, NpusimError
from npusim.models.workload import Workload
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.differences import Comparison

_SEEDS = 0, 7, 3, 1, 2, 4, 5, 6  # those of `verify`, with the most unlike kinds of input first
_FEWEST_RUNS = 2
_QUICK_BYTES = 8 * MIB  # of all the layers' results, in all the runs


def trial(workload: Workload, bench: Bench) -> Comparison:
    """Whatever prevents the comparison is given as its `obstacle`."""
    if workload.file.model is None:
        return Comparison(obstacle="there is no reference for a TOSA graph")
    source, stored = replace(workload, model=workload.file.model), TypeAdapter(Comparison)
    key = cache_key("trial", workload.file.data, workload.binary, repr(bench.limits))
    if entry := read_entry(key):
        return stored.validate_json(entry[0])
    try:
        comparison = _on_seeded_inputs(source, workload, bench)
    except NpusimError as error:
        return Comparison(obstacle=str(error).removeprefix(f"{workload.source}: "))
    write_entry(key, [stored.dump_json(comparison)])
    return comparison


def _on_seeded_inputs(source: Workload, compiled: Workload, bench: Bench) -> Comparison:
    from npusim.simulator.verification.comparison import compare
    from npusim.simulator.verification.inputs import positive, seeded_inputs

    tensors = source.model.inputs
    runs = [
        seeded_inputs(tensors, seed) for seed in _SEEDS[: _run_count(source.model, bench.limits)]
    ]
    try:
        return compare(source, compiled, runs, bench)
    except KernelFailed:
        runs = [list(map(positive, inputs, tensors)) for inputs in runs]
        return compare(source, compiled, runs, bench)


def _run_count(model: Model, limits: Limits) -> int:
    results_bytes = sum(t.size_bytes for t in model.subgraphs[0].tensors if t.data is None)
    if results_bytes * _FEWEST_RUNS > limits.memory_bytes:
        raise limits.exceeded("memory_mib", "the results of all the layers")
    return max(_QUICK_BYTES // max(results_bytes, 1), _FEWEST_RUNS)
