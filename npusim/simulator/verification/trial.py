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
    stored = TypeAdapter(Comparison)
    key = cache_key("trial", workload.file.data, workload.binary, repr(bench.limits))
    if entry := read_entry(key):
        return stored.validate_json(entry[0])
    try:
        comparison = _on_seeded_inputs(source_of(workload), workload, bench)
    except NpusimError as error:
        return Comparison(obstacle=str(error).removeprefix(f"{workload.source}: "))
    write_entry(key, [stored.dump_json(comparison)])
    return comparison


def source_of(workload: Workload) -> Workload:
    """The workload as it was before Vela."""
    if workload.file.model:
        return replace(workload, model=workload.file.model)
    from npusim.simulator.verification.tosa import as_source

    return as_source(workload)


def _on_seeded_inputs(source: Workload, compiled: Workload, bench: Bench) -> Comparison:
    from npusim.simulator.verification.comparison import compare
    from npusim.simulator.verification.inputs import positive, seeded_inputs

    tensors, seeds = source.model.inputs, _SEEDS[: _run_count(source.model, bench.limits)]
    if source.file.kind == "tosa":
        from npusim.simulator.verification.tosa import compare_with_tosa, seeded_tosa_inputs

        runs = [seeded_tosa_inputs(tensors, seed) for seed in seeds]
        return compare_with_tosa(source, [compiled], runs, bench)[1]
    runs = [seeded_inputs(tensors, seed) for seed in seeds]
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
