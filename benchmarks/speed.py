"""npusim's speed against its peers, as ratios measured in one run on one thread.

python benchmarks/speed.py --corpus PATH [--only inference evaluation ...]

Times are the best of several rounds, taken in turn with the peer's so that both meet the same load.
They are CPU time, with that of child processes, but for `eval` on two processes. Needs a Unix.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

import argparse
import resource
import subprocess
import sys
import sysconfig
import tempfile
import time
import timeit
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime

from npusim import Simulator
from npusim.functional.fast.machine_code import machine_code
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build, settle
from npusim.simulator.target import Target

SCRIPTS = Path(sysconfig.get_path("scripts"))
MOBILENET = "mlzoo_mobilenet_v2_int8"
DEEPLAB = "coral_deeplabv3_dm05_uint8"  # its ARG_MAX becomes 65,000 operations
MLPERF = ("mlperf_kws", "mlperf_vww", "mlperf_resnet8")
U55, U85 = "ethos-u55-128", "ethos-u85-256"
NPUSIM = sys.executable, "-m", "npusim"
BUILDS = [(npu, "Performance") for npu in (U55, "ethos-u65-256", U85)]
# The targets against tflite-micro, with the extra `fast` and without it.
TIMES_AS_FAST = dict.fromkeys(MLPERF, (12, 4)) | {
    "emza_yolo_fastest_face": (None, 4),
    MOBILENET: (20, 10),
}


class Row(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    most: float | None  # the target for ours / theirs
    unit: str = "ms"


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def race(
    ours: Callable[[], object],
    theirs: Callable[[], object],
    rounds: int,
    clock: Callable[[], float] = cpu_seconds,
) -> list[float]:
    times = [
        [timeit.timeit(work, "gc.enable()", clock, number=1) for work in (ours, theirs)]
        for _ in range(rounds)
    ]
    return list(1e3 * np.min(times, axis=0))


def process(*command: object, cache: Path | None = None, status: int = 0) -> None:
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    finished = subprocess.run(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    assert finished.returncode == status, command


def vela(model: Path, npu: str, folder: Path) -> Callable[[], None]:
    return partial(
        process, SCRIPTS / "vela", model, "--accelerator-config", npu, "--output-dir", folder
    )


def inference(sources: Path, folder: Path) -> Iterator[Row]:
    """Each contender has a few runs in a row, and then the next has its turn."""
    machine_code().compile()
    assert machine_code().runner, "needs the extra `fast`"
    for name, (with_kernels, without) in TIMES_AS_FAST.items():
        model = sources / name / "model.tflite"
        peers = {"tflite-micro": micro(model), "XNNPACK": xnnpack(model)}
        ours, targets = {}, {}
        for npu, strategy in BUILDS + [(U55, "Size")] * (name == MOBILENET):
            cache, settings = Cache(), {"platform.optimise": strategy}
            design = build(settle(Target.of(model).on(None, npu, None, settings), cache), cache)
            label = f"{name}, {npu.removeprefix('ethos-')}" + ", for size" * (strategy == "Size")
            cache.prepared.payback.announce(10**6)
            ours[label], targets[label] = Simulator(design), with_kernels
            if npu == U55:
                plain = Cache()
                plain.prepared = replace(cache.prepared, payback=None)
                label += ", numpy"
                ours[label] = Simulator(replace(design, cache=plain))
                targets[label] = 6 if strategy == "Size" else without
        [tensor] = design.workloads[0].model.inputs
        x = np.fromfile(sources / name / "input0.bin", tensor.dtype).reshape(tensor.shape)
        work = {label: partial(each.infer, [x]) for label, each in ours.items()}
        expected = peers["tflite-micro"](x)
        assert all(np.array_equal(infer()[0], expected) for infer in work.values())
        work |= {label: partial(each, x) for label, each in peers.items()}
        times_ms = dict(zip(work, in_turn(work.values()), strict=True))
        for label, times in targets.items():
            figures = times_ms[label], times_ms["tflite-micro"], times and 1 / times
            yield Row(f"warm infer, {label}", "tflite-micro", *figures)
        first = next(iter(ours))
        yield Row(f"warm infer, {first}", "XNNPACK", times_ms[first], times_ms["XNNPACK"], None)


def in_turn(contenders: Collection[Callable[[], object]], rounds: int = 8) -> list[float]:
    """The least CPU time of each, in milliseconds. Quick ones have more runs in a round."""

    def least(work: Callable[[], object]) -> float:
        timer = timeit.Timer(work, "gc.enable()", time.process_time)
        first = timer.timeit(1)
        return min([first, *timer.repeat(min(30, int(0.1 / first)), 1)])

    return list(1e3 * np.min([list(map(least, contenders)) for _ in range(rounds)], axis=0))


def micro(model: Path) -> Callable[[np.ndarray], np.ndarray]:
    wheel = runtime.Interpreter.from_file(str(model), arena_size=1 << 24)

    def infer(x: np.ndarray) -> np.ndarray:
        wheel.set_input(x, 0)
        wheel.invoke()
        return wheel.get_output(0)

    return infer


def xnnpack(model: Path) -> Callable[[np.ndarray], np.ndarray]:
    """It is LiteRT's default. Its rounding is its own, so it shows only what speed is possible."""
    litert = Interpreter(str(model), num_threads=1)
    litert.allocate_tensors()
    first, last = litert.get_input_details()[0]["index"], litert.get_output_details()[0]["index"]

    def infer(x: np.ndarray) -> np.ndarray:
        litert.set_tensor(first, x)
        litert.invoke()
        return litert.get_tensor(last)

    return infer


def evaluation(sources: Path, folder: Path) -> Iterator[Row]:
    """A small model's samples take no longer than starting Python, so it has no target."""
    for name, size, rounds, most in ((MOBILENET, 224, 1, 1 / 1.7), ("mlperf_vww", 96, 2, None)):
        samples = np.random.default_rng(0).integers(-128, 128, (2000, size, size, 3), np.int8)
        np.save(folder / "all.npy", samples)
        np.save(folder / "few.npy", samples[:10])
        command = partial(process, *NPUSIM, "eval", sources / name / "model.tflite")
        machine_code().compile()
        command(folder / "few.npy")  # so that the cache has the compiled model and its weights
        two, one = (partial(command, folder / "all.npy", "--jobs", jobs) for jobs in (2, 1))
        work = f"eval of 2,000 samples, {name}, two processes"
        yield Row(work, "one process", *race(two, one, rounds, time.perf_counter), most)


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
        yield Row(f"npusim run, {name}", "vela", *times_ms, 1.5 if name == MOBILENET else 1.2)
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
    imports = (  # with the garbage collector and pydantic's plug-ins off, as a run nearly has them
        "import gc, os; gc.disable(); os.environ['PYDANTIC_DISABLE_PLUGINS'] = '1';"
        "import ai_edge_litert.schema_py_generated, numpy, rich.console, rich.table, simpy, typer;"
        "from pydantic import BaseModel, Field, TypeAdapter; TypeAdapter(int); gc.freeze()"
    )
    times_ms = race(
        partial(python, imports), vela(sources / MLPERF[0] / "model.tflite", U55, folder), 5
    )
    yield Row("only importing the libraries that a run needs", "vela", *times_ms, None)


def first_run(sources: Path, folder: Path) -> Iterator[Row]:
    """The run includes a compile. It ends with status 1, as TFLite Micro has no uint8 resize."""
    model = sources / DEEPLAB / "model.tflite"
    empty_caches = (folder / f"first{number}" for number in count())
    run = partial(process, *NPUSIM, "run", model, "--npu", U55, status=1)
    times_ms = race(lambda: run(cache=next(empty_caches)), vela(model, U55, folder), 3)
    yield Row(f"npusim run, {DEEPLAB}, first run", "vela", *times_ms, 5)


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
    groups = {
        each.__name__: each
        for each in (inference, evaluation, estimation, sweeping, commands, first_run)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups, help="groups of rows")
    arguments = parser.parse_args()
    print(f"{'work':64}{'ours':>13}{'peer':>13}  {'':14}{'ratio':>7}{'target':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            for row in groups[name](arguments.corpus / "source", Path(folder)):
                work, peer, ours, theirs, most, unit = row
                figures = f"{ours:10.2f} {unit}{theirs:10.2f} {unit}  {peer:14}"
                verdict = (
                    f"{most:8.3f}  {'met' if ours <= most * theirs else 'MISSED'}" if most else ""
                )
                print(f"{work:64}{figures}{ours / theirs:7.3f}{verdict}", flush=True)


if __name__ == "__main__":
    main()
