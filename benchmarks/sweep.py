"""Print what a re-timed point of a sweep costs against one run of Vela, on one thread.

python benchmarks/sweep.py [--corpus PATH]

The model is MLPerf Tiny's visual wake words: the trained one from a corpus, or else its layers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from npusim import Simulator
from npusim.studies.engines import open_engine
from npusim.studies.sweep.axes import grid_of
from npusim.studies.sweep.journal import Journal
from npusim.studies.sweep.run import run_sweep
from npusim.workload.target import Target

_SCENARIO = Path(__file__).parents[1] / "scenarios" / "visual_wake_words.toml"
_KEY = "platform.memories.ext.read_latency_cycles"
_POINTS = 20
_TARGET = 0.1


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of some runs, with child processes where the system counts them."""

    def now() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    seconds = []
    for _ in range(repeats):
        began = now()
        work()
        seconds.append(now() - began)
    return min(seconds)


def sweep(model: Path, points: int) -> None:
    """Each has a journal of its own, so that nothing is resumed."""
    grid = grid_of(Target.of(model), {}, [f"{_KEY}=64:{63 + points}"])
    journal = Journal(model.with_stem(os.urandom(8).hex()))
    with open_engine(jobs=1) as engine:
        done = run_sweep(grid, engine, journal, lambda *_: None)
    journal.path.unlink()
    assert not done.resumed and all(each.latency_ms for each in done.measurements)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    corpus = parser.parse_args().corpus
    simulator = Simulator(corpus / "source/mlperf_vww/model.tflite" if corpus else _SCENARIO)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "vww.tflite")
        model.write_bytes(simulator.workloads[0].file.data)
        vela = [
            sys.executable,
            "-m",
            "ethosu.vela",
            model.name,
            "--accelerator-config=ethos-u55-128",
        ]
        compile_s = cpu_seconds(
            lambda: subprocess.run(vela, cwd=folder, check=True, capture_output=True)
        )
        one_s = cpu_seconds(lambda: sweep(model, 1))
        point_s = (cpu_seconds(lambda: sweep(model, 1 + _POINTS)) - one_s) / _POINTS
        long_s = (cpu_seconds(lambda: sweep(model, 1 + 10 * _POINTS), 1) - one_s) / (10 * _POINTS)
    others = [simulator.with_settings({_KEY: 65 + n}) for n in range(_POINTS)]
    estimate_s = cpu_seconds(lambda: [each.estimate() for each in others]) / _POINTS
    print(f"one run of vela                    {compile_s * 1e3:8.1f} ms")
    for title, seconds in (
        (f"a re-timed point, of {_POINTS}", point_s),
        (f"a re-timed point, of {10 * _POINTS}", long_s),
        ("  of which Simulator.estimate", estimate_s),
    ):
        print(f"{title:34} {seconds * 1e3:8.1f} ms  {seconds / compile_s:.3f} of vela")
    print(f"target: {_TARGET} of vela; {'met' if point_s <= _TARGET * compile_s else 'NOT met'}")


if __name__ == "__main__":
    main()
