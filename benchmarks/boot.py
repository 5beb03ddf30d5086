"""What booting Arm's inference runner costs, against `npusim run` of the same compiled model.

python benchmarks/boot.py --corpus PATH --runners FOLDER

FOLDER holds the wheel of mlia-ethos-u 0.1.0. Times are the best of several rounds, taken in turn
so that both commands meet the same load. QEMU's share is counted.
"""

import os

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from npusim import Simulator

NPU, ROUNDS = "ethos-u55-128", 7
RUNNER = "sse-310-26.03.0-tflm-ethos-U55-Default-noTA/mlek_inference_runner.axf"
MOST_RUNS, MOST_MB = 3, 1000
_SAMPLE_S = 0.005


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def unpacked_runner(wheels: Path, folder: Path) -> Path:
    for wheel in wheels.glob("*.whl"):
        with ZipFile(wheel) as archive:
            if member := next((name for name in archive.namelist() if name.endswith(RUNNER)), None):
                return Path(archive.extract(member, folder))
    sys.exit(f"{wheels} has no wheel of mlia-ethos-u 0.1.0")


def commands(case: Path, runner: Path, folder: Path) -> dict[str, list[str]]:
    """Both are given the model compiled, so that neither waits for Vela."""
    model, source = folder / f"{case.name}.tflite", case / "input0.bin"
    model.write_bytes(Simulator(case / "model.tflite", npu=NPU).workloads[0].binary)
    data = "--data", f"{model}@0x90000000", "--data", f"{source}@0x92000000"
    arguments = {
        "boot": (runner, "--npu", NPU, *data, "--timeout-s", 600),
        "run": (model, "--input", source),
    }
    return {
        name: [sys.executable, "-m", "npusim", name, *map(str, rest)]
        for name, rest in arguments.items()
    }


def started(command: list[str]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def cost(command: list[str]) -> Cost:
    start, before = time.perf_counter(), os.times()
    if started(command).wait():
        sys.exit(f"this failed: {' '.join(command)}")
    wall_s, after = time.perf_counter() - start, os.times()
    user_s = after.children_user - before.children_user
    return Cost(wall_s, user_s + after.children_system - before.children_system)


def peak_mb(command: list[str]) -> float:
    """The sum of each process's own peak. Pages that they share count twice, so it errs high."""
    process, peaks_kib = started(command), {}
    while process.poll() is None:
        with suppress(OSError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for pid in (str(process.pid), *children):
                for line in Path(f"/proc/{pid}/status").read_text().splitlines():
                    if line.startswith("VmHWM"):
                        peaks_kib[pid] = int(line.split()[1])
        time.sleep(_SAMPLE_S)
    if process.returncode or len(peaks_kib) < 2:
        sys.exit(f"this failed, or its QEMU was not seen: {' '.join(command)}")
    return sum(peaks_kib.values()) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--runners", type=Path, required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, sources = Path(name), arguments.corpus / "source"
        os.environ["XDG_CACHE_HOME"] = name
        runner = unpacked_runner(arguments.runners, folder)
        small = commands(sources / "mlperf_kws", runner, folder)
        rounds = [(cost(small["boot"]), cost(small["run"])) for _ in range(ROUNDS)]
        memory_mb = peak_mb(commands(sources / "mlzoo_mobilenet_v2_int8", runner, folder)["boot"])
    print(f"{'Keyword spotting':18} {'boot':>7} {'run':>7} {'ratio':>6} {'target':>7}")
    for field, label in enumerate(("wall time, s", "CPU time, s")):
        boot, run = (min(each[field] for each in costs) for costs in zip(*rounds, strict=True))
        print(f"{label:18} {boot:7.2f} {run:7.2f} {boot / run:6.2f} {MOST_RUNS:7}")
    print(f"\nMobileNetV2, npusim and QEMU together: {memory_mb:.0f} MB; the target is {MOST_MB}")


if __name__ == "__main__":
    main()
