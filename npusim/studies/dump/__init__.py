"""The tensors between layers, with the values that the compiled model gave them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import count

from npusim.arrays import Array
from npusim.errors import NpusimError
from npusim.models.workload import Workload
from npusim.program.stream import Programs
from npusim.simulator.simulator import Simulator
from npusim.simulator.verification.bench import Bench
from npusim.simulator.verification.follow import Follower
from npusim.simulator.verification.inputs import seeded_inputs
from npusim.simulator.verification.reference import Reference
from npusim.simulator.verification.watch import watch
from npusim.studies.dump.written import Dumped, written_tensors

_LONGEST_NAME = 120
_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")  # Windows has no such files.


def dump_tensors(simulator: Simulator) -> dict[str, Dumped]:
    """Each tensor by the name of its file. With several jobs, each has a folder."""
    files: dict[str, Dumped] = {}
    taken: set[str] = set()
    for number, workload in enumerate(simulator.workloads):
        folder = f"{_file_name(workload.name)}/" * (len(simulator.workloads) > 1)
        for tensor in _tensors(simulator, workload, simulator.inputs_of(number)):
            stem = folder + _file_name(tensor.layer)
            names = (f"{stem}{f'_{n}' * (n > 1)}.npy" for n in count(1))
            name = next(name for name in names if name.lower() not in taken)
            taken.add(name.lower())
            files[name] = tensor
    return files


def _tensors(simulator: Simulator, workload: Workload, inputs: list[Array]) -> list[Dumped]:
    limits = simulator.scenario.limits
    if workload.is_compiled_here and workload.file.kind == "tflite":
        bench = Bench(simulator.platform.npu, Programs(), limits)
        # A second input tells layers apart whose results are alike for a plain one, such as zeros.
        for runs in [inputs, seeded_inputs(workload.model.inputs, 0)], [inputs]:
            with suppress(NpusimError):  # The reference may refuse an input or a layer.
                if found := list(_of_source_layers(workload, runs, bench)):
                    return found
    return written_tensors(workload, inputs, simulator.platform, limits)


def _of_source_layers(
    workload: Workload, runs: Sequence[Sequence[Array]], bench: Bench
) -> Iterator[Dumped]:
    """The stream names no tensor, so each is recognised as `verify` does it."""
    assert workload.file.model
    graph = workload.file.model.subgraphs[0]
    with closing(Reference(workload.file.model, runs, bench.platform, bench.limits)) as reference:
        watched = watch(graph, workload, runs, bench)
        if watched.failure:
            return
        follower = Follower(reference, watched, {})
        follower.differences()
    for operator in graph.operators:
        for index in filter(follower.was_seen, operator.outputs):
            yield Dumped(graph.tensors[index].name or operator.name, follower.values[index][0])


def _file_name(layer: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", layer)[:_LONGEST_NAME].strip(".") or "_"
    return f"_{name}" if _DEVICES.match(name) else name
