"""Watch what reaches the narrowing casts of a TOSA graph, which needs no reference model."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress

from npusim.disk_cache import cache_key, read_entry, write_entry
from npusim.errors import NpusimError
from npusim.functional.recipe import Workspace
from npusim.inputs.generators import generate
from npusim.models.workload import Workload
from npusim.program.operands import Storage
from npusim.program.operations import Dma, Kernel
from npusim.program.weights import WeightStore
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.watch import values_of

# The first two keep wide integers small enough for indices, and the last fills every bit.
_INPUTS = "random:0", "random:1", "mlek"


def saturated(workload: Workload, casts: Mapping[Kernel, range], bench: Bench) -> set[int]:
    """The offsets of the kernels that seeded inputs give a value outside the range of the cast."""
    key = cache_key("casts", workload.file.data, workload.binary, repr(bench.limits))
    if entry := read_entry(key):
        return set(json.loads(entry[0]))
    found = set()

    def observe(kernel: Kernel | Dma, workspace: Workspace) -> None:
        if isinstance(kernel, Kernel) and kernel in casts and isinstance(kernel.ifm, Storage):
            given, fitting = values_of(kernel.ifm, workspace), casts[kernel]
            if int(given.min()) not in fitting or int(given.max()) not in fitting:
                found.add(kernel.offset)

    # Inputs that stop the firmware may have shown the fault before they do.
    with suppress(NpusimError):
        board = bench.board(workload, observe, WeightStore())
        with closing(board.runtime()):
            for word in _INPUTS:
                board.infer(generate(word, workload.model.inputs))
    write_entry(key, [json.dumps(sorted(found)).encode()])
    return found
