"""Count the work of a doorbell's sweep: three NPUs, four clocks and three SRAM budgets.

    python benchmarks/doorbell_sweep.py --corpus PATH

It starts with an empty cache. Each model must be compiled once for each NPU and budget, whatever
the clock, and no tensor may be computed. The work is counted by a profiler, which slows it.
"""

import argparse
import cProfile
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import npusim
from npusim.functional.engine import Engine
from npusim.models import vela

VARIED = {
    "platform.npu": ["ethos-u55-64", "ethos-u55-128", "ethos-u55-256"],
    "platform.npu_mhz": [100, 200, 300, 400],
    "platform.sram_budget_kib": [400, 800, 1600],
}
JOBS = {
    "mlperf_kws": "priority = 3\nperiod_ms = 100\npreprocess_ms = 4",
    "mlperf_vww": "priority = 2\nperiod_ms = 200\npreprocess_ms = 6",
    "mlzoo_mobilenet_v2_int8": "period_ms = 2000\ndeadline_ms = 500\npreprocess_ms = 10",
}


class Work(NamedTuple):
    points: int
    vela_runs: int
    streams_computed: int


def work_of(target: Path, **options: Any) -> Work:
    """Sweep in this process, and count the calls that start Vela or compute tensors."""
    with cProfile.Profile() as profile:
        found = npusim.sweep(target, jobs=1, **options)
    entries = [each for each in profile.getstats() if not isinstance(each.code, str)]
    vela_runs = sum(
        call.callcount
        for each in entries
        if each.code.co_filename == vela.__file__
        for call in each.calls or ()
        if call.code is subprocess.run.__code__
    )
    computed = sum(each.callcount for each in entries if each.code is Engine.run.__code__)
    return Work(len(found.points), vela_runs, computed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    models = parser.parse_args().corpus.absolute() / "source"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        scenario = Path(folder, "doorbell.toml")
        jobs = (
            f"[[jobs]]\nname = '{name}'\nmodel = '{models / name}/model.tflite'\n{keys}\n"
            for name, keys in JOBS.items()
        )
        scenario.write_text("duration_ms = 4000\n" + "".join(jobs))
        began = time.monotonic()
        work = work_of(scenario, platform="corstone-300", vary=VARIED)
    builds = len(JOBS) * work.points // len(VARIED["platform.npu_mhz"])
    print(f"{work.points} points in {time.monotonic() - began:.0f} s")
    print(f"{work.vela_runs} runs of Vela for {builds} distinct builds")
    print(f"{work.streams_computed} command streams computed")
    return work.vela_runs != builds or work.streams_computed > 0


if __name__ == "__main__":
    sys.exit(main())
