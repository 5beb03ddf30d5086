"""The time and the memory that `npusim crosscheck` takes to read a long log.

python benchmarks/logs.py [--megabytes 100]

Each kind of log is read at a tenth of that size too. The time is the CPU's, less that of a log
with one inference. It fails if the time is out of proportion, or the memory is 200 MB or more.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from npusim import Simulator

MOST_MB, MOST_GROWTH = 200, 1.5  # the second is of the time for each megabyte
SCENARIO = Path(__file__).parents[1] / "scenarios/keyword_spotting.toml"
EDGE_IMPULSE = "Timing: DSP 3 ms, inference 812 us, anomaly 0 ms\nPredictions:\n" + "".join(
    f"  class {n}: 0.08203\n" for n in range(12)
)
FAULT = (
    "*** Booting Zephyr OS ***\n"
    + "[00:00:00.001,000] <inf> app: a line that says nothing of the NPU\n" * 10
    + "[00:00:00.014,000] <err> os: ***** USAGE FAULT *****\n"
    "[00:00:00.014,000] <err> os:   Stack overflow (context area not valid)\n"
    "[00:00:00.014,000] <err> os: Faulting instruction address (r15/pc): 0x8000d2e6\n"
)


def units() -> dict[str, bytes]:
    """What each kind of log repeats."""
    printed = {
        name: Simulator(SCENARIO, settings={"log_format": name}).run().uart
        for name in ("core-22.11", "mlek")
    }
    texts = printed | {
        "Edge Impulse": EDGE_IMPULSE,
        "a boot loop of CPU faults": FAULT,
        "one endless benchmark": "Ethos-u cycle counter: 123456\n",
        "other tasks' lines": "[00:00:01.000,000] <inf> net: 64 bytes received\n",
        "one endless line": "0x00,",
    }
    noise = {"garbled": random.Random(0).randbytes(1 << 16)}
    return {name: text.encode() for name, text in texts.items()} | noise


def cost(unit: bytes, megabytes: float, path: Path) -> tuple[float, float]:
    """The CPU's seconds, and the peak memory in MB."""
    piece = unit * (1 + 10_000 // len(unit)) if megabytes else unit
    with path.open("wb") as file:
        file.writelines(piece for _ in range(max(1, round(megabytes * 1e6 / len(piece)))))
    # Linux starts a child's peak at its parent's size, so a small process starts the command.
    launcher = "import subprocess, sys, resource as r; subprocess.run(sys.argv[1:], stdout=-3)"
    launcher += "; u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    command = [sys.executable, "-c", launcher, sys.executable, "-m", "npusim", "crosscheck", path]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    if finished.stderr:
        sys.exit(finished.stderr)
    seconds, peak = map(float, finished.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    whole, passed = parser.parse_args().megabytes, True
    print(f"| Log | {whole / 10:g} MB, s | {whole:g} MB, s | Peak memory, MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, unit in units().items():
            costs = (cost(unit, size, Path(folder, "board.log")) for size in (0, whole / 10, whole))
            (start, _), (tenth, _), (seconds, peak_mb) = costs
            tenth, seconds = max(tenth - start, 0), seconds - start
            print(f"| {name} | {tenth:.1f} | {seconds:.1f} | {peak_mb:.0f} |", flush=True)
            # Starting takes a little more or less each time, which the last term allows for.
            passed &= peak_mb < MOST_MB and seconds <= 10 * MOST_GROWTH * (tenth + start / 4)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
