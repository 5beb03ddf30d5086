"""npusim's speed against its peers, as ratios measured in one run on one thread.

python benchmarks/speed.py --corpus PATH

Times are the best of several rounds, taken in turn with the peer's so that both meet the same load.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from npusim import Simulator
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build, settle
from npusim.simulator.target import Target

SCRIPTS = Path(sysconfig.get_path("scripts"))
MOBILENET = "mlzoo_mobilenet_v2_int8"
MLPERF = ("mlperf_kws", "mlperf_vww", "mlperf_resnet8")
U55, U85 = "ethos-u55-128", "ethos-u85-256"


class Row(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    most: float | None  # the target for ours / theirs
    unit: str = "ms"


def race(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int, in_a_row: int = 1
) -> list[float]:
    times = [
        [
            min(timeit.repeat(work, "gc.enable()", repeat=in_a_row, number=1))
            for work in (ours, theirs)
        ]
        for _ in range(rounds)
    ]
    return list(1e3 * np.min(times, axis=0))


def process(*command: object, cache: Path | None = None) -> None:
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    subprocess.run(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, check=True)


def vela(model: Path, npu: str, folder: Path) -> Callable[[], None]:
    return partial(
        process, SCRIPTS / "vela", model, "--accelerator-config", npu, "--output-dir", folder
    )


def inference(sources: Path) -> Iterator[Row]:
    cases = [(name, "Performance", 4) for name in (*MLPERF, "emza_yolo_fastest_face")]
    for name, strategy, times in [*cases, (MOBILENET, "Performance", 10), (MOBILENET, "Size", 6)]:
        model = sources / name / "model.tflite"
        simulator = Simulator(model, npu=U55, settings={"platform.optimise": strategy})
        [tensor] = simulator.inputs
        x = np.fromfile(sources / name / "input0.bin", tensor.dtype).reshape(tensor.shape)
        wheel = runtime.Interpreter.from_file(str(model), arena_size=1 << 24)

        def reference(wheel: runtime.Interpreter = wheel, x: np.ndarray = x) -> np.ndarray:
            wheel.set_input(x, 0)
            wheel.invoke()
            return wheel.get_output(0)

        assert np.array_equal(simulator.infer([x])[0], reference())
        times_ms = race(partial(simulator.infer, [x]), reference, 6, in_a_row=4)
        label = f"warm infer, {name}" + ", for size" * (strategy == "Size")
        yield Row(label, "tflite-micro", *times_ms, 1 / times)


def estimation(sources: Path, folder: Path) -> Iterator[Row]:
    model = sources / MOBILENET / "model.tflite"
    for npu in (U55, U85):
        cache = Cache()
        simulator = Simulator(
            build(settle(Target.of(model).on(None, npu, None, None), cache), cache)
        )

        def estimate(simulator: Simulator = simulator, cache: Cache = cache) -> None:
            cache.prepared.timings.clear()  # or else it would measure a look-up
            simulator.estimate()

        estimate()
        times_ms = race(estimate, vela(model, npu, folder), 3)
        yield Row(f"warm estimate, {MOBILENET}, {npu}", "vela", *times_ms, 1)


def sweeping(sources: Path, folder: Path) -> Iterator[Row]:
    """A sweep of one point is taken off, which leaves what each further point costs."""
    model, points = sources / "mlperf_vww" / "model.tflite", 40
    empty_caches = (folder / f"sweep{number}" for number in count())  # so that nothing resumes

    def sweep(size: int) -> None:
        vary = f"platform.memories.ext.read_latency_cycles=64:{63 + size}"
        process(
            SCRIPTS / "npusim",
            "sweep",
            model,
            "--vary",
            vary,
            "--jobs",
            1,
            cache=next(empty_caches),
        )

    one_ms, compile_ms = race(partial(sweep, 1), vela(model, U55, folder), 5)
    many_ms, again_ms = race(partial(sweep, 1 + points), vela(model, U55, folder), 5)
    point_ms = (many_ms - one_ms) / points
    yield Row(
        "a re-timed point of a sweep, mlperf_vww", "vela", point_ms, min(compile_ms, again_ms), 0.1
    )


def commands(sources: Path, folder: Path) -> Iterator[Row]:
    run = partial(process, SCRIPTS / "npusim", "run", folder / "model_vela.tflite")
    for name in (*MLPERF, MOBILENET):
        compile_it = vela(sources / name / "model.tflite", U55, folder)
        compile_it()
        times_ms = race(partial(run, cache=folder / "cache"), compile_it, 5)
        yield Row(f"npusim run, {name}", "vela", *times_ms, 1.5 if name == MOBILENET else 1)
    empty_caches = (folder / f"cache{number}" for number in count())
    times_ms = race(lambda: run(cache=next(empty_caches)), compile_it, 3)
    yield Row(f"npusim run, {MOBILENET}, first run", "vela", *times_ms, 3)
    if sys.platform == "linux":
        peak_mb = peak_memory_mb(folder / "model_vela.tflite", next(empty_caches))
        yield Row(f"npusim run, {MOBILENET}, memory", "the limit", peak_mb, 500, 1, "MB")
    python = partial(process, sys.executable, "-c")
    times_ms = race(
        partial(process, SCRIPTS / "npusim", "--help"), partial(python, "import numpy"), 9
    )
    yield Row("npusim --help", "import numpy", *times_ms, 2)
    imports = "import numpy, simpy, typer, rich.table; from pydantic import BaseModel, Field"
    times_ms = race(
        partial(python, imports), vela(sources / MLPERF[0] / "model.tflite", U55, folder), 5
    )
    yield Row("only importing the libraries that a run needs", "vela", *times_ms, None)


def peak_memory_mb(model: Path, cache: Path) -> float:
    """Asked of a small go-between, since a child's peak starts from its parent's size."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, SCRIPTS / "npusim", "run", model]
    return (
        int(subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": str(cache)})) / 1e3
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    sources = parser.parse_args().corpus / "source"
    print(f"{'work':54}{'ours':>11}{'peer':>11}  {'':14}{'ratio':>7}{'target':>8}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed = (each(sources, folder) for each in (estimation, sweeping, commands))
        for rows in (inference(sources), *timed):
            for work, peer, ours, theirs, most, unit in rows:
                figures = f"{ours:8.1f} {unit}{theirs:8.1f} {unit}  {peer:14}"
                verdict = (
                    f"{most:8.3f}  {'met' if ours <= most * theirs else 'MISSED'}" if most else ""
                )
                print(f"{work:54}{figures}{ours / theirs:7.3f}{verdict}", flush=True)


if __name__ == "__main__":
    main()
