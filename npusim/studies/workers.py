"""Carry models to workers: compile each once, and simulate it where there are no files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from npusim.config.platform import NpuTiming
from npusim.errors import NpusimError
from npusim.models.fitting import Build, compile_to_fit
from npusim.models.vela import Compiled
from npusim.parallel.tasks import Engine, Task
from npusim.simulator.loader import Loader, ModelFile, Setup
from npusim.simulator.simulator import Simulator
from npusim.soc.npu import Prepared


def compile_all(
    engine: Engine, builds: Sequence[Build]
) -> Iterator[tuple[Build, Compiled | NpusimError]]:
    tasks = (Task(number, _compiler, build) for number, build in enumerate(builds))
    for number, outcome in engine.run(tasks, len(builds)):
        yield builds[number], outcome


def _compiler() -> Callable[[Build], Compiled | NpusimError]:
    def compile_one(build: Build) -> Compiled | NpusimError:
        try:
            return compile_to_fit(build)
        except NpusimError as error:
            return error

    return compile_one


class Bench:
    """Simulators of the same models, which share what has been decoded."""

    def __init__(self, files: tuple[ModelFile, ...], built: Mapping[Build, Compiled]) -> None:
        self._files, self._built, self._loader = files, built, Loader()
        self._prepared = Prepared(self._loader.programs)
        self._npu_timing: NpuTiming | None = None

    def simulator(self, setup: Setup) -> Simulator:
        setup = replace(setup, files=self._files)
        if self._npu_timing != setup.platform.npu_timing:
            self._npu_timing = setup.platform.npu_timing
            self._prepared.schedules.clear()  # there would be more for every such design
        self._loader.workloads(setup, self._built)
        return Simulator.from_setup(setup, self._loader, self._prepared)
