"""Show that time and memory grow no faster than the work, at ten times the usual size.

python benchmarks/scaling.py [CASE ...]

Each figure is of a whole `npusim` process, less that of the same command with next to no work.
The target is for the ratio of the CPU times. Models are compiled beforehand, so Vela's own
growth is not counted. Needs a Unix.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree

import numpy as np

from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.writer import write_tflite

NPUSIM = (sys.executable, "-m", "npusim")
MOST_TIME_RATIO = 11
BLOCK = '{ type = "depthwise", kernel = 3 }, { type = "conv", filters = 32, kernel = 1 }'


def scenario(folder: Path, blocks: int = 4, height: int = 24, job: str = "", top: str = "") -> str:
    layers = f'[{{ type = "repeat", times = {blocks}, layers = [{BLOCK}] }}]'
    network = f"network = {{ input = [{height}, 24, 32], layers = {layers} }}"
    (folder / "s.toml").write_text(f"{top}\n[[jobs]]\n{job}\n{network}\n")
    return "s.toml"


def compiled(folder: Path, **sizes: int) -> list[str]:
    options = ["--npu", "ethos-u55-128", "--save", "m.tflite"]
    measure(["inspect", scenario(folder, **sizes), *options], folder)
    return ["run", "m.tflite"]


def operations(folder: Path, count: int) -> list[str]:
    """For a U55, Vela turns this transpose into one kernel for each row."""
    byte, scale, axes = np.dtype("int8"), Quantization((1.0,), (0,)), np.int32([0, 1, 3, 2])
    tensors = (
        Tensor("input", (1, count, 6, 8), byte, scale),
        Tensor("axes", axes.shape, axes.dtype, data=axes.tobytes()),
        Tensor("output", (1, count, 8, 6), byte, scale),
    )
    graph = Subgraph(tensors, (Operator("TRANSPOSE", (0, 1), (2,)),), (0,), (2,))
    (folder / "t.tflite").write_bytes(write_tflite(Model((graph,))))
    measure(["inspect", "t.tflite", "--npu", "ethos-u55-128", "--save", "m.tflite"], folder)
    return ["run", "m.tflite"]


def periods(folder: Path, count: int) -> list[str]:
    return ["run", scenario(folder, job="period_ms = 1", top=f"duration_ms = {count}")]


def sweep(folder: Path, points: int) -> list[str]:
    vary = f"platform.npu_mhz=100:{99 + points}"  # so that every point is the same work
    return ["sweep", scenario(folder), "--vary", vary, "--jobs", "1"]


def samples(folder: Path, count: int) -> list[str]:
    np.save(folder / "samples.npy", np.zeros((count, 6, 24, 32), np.int8))
    return ["eval", compiled(folder, height=6)[1], "samples.npy", "--jobs", "1"]


def log(folder: Path, kilobytes: int) -> list[str]:
    measure(["run", scenario(folder), "--uart", "one.log"], folder)
    inference = (folder / "one.log").read_bytes() + b"[sensor] all is well\r\n" * 1000
    with (folder / "long.log").open("wb") as file:
        for _ in range(1 + kilobytes * 1000 // len(inference)):
            file.write(inference)
    return ["crosscheck", "long.log"]


CASES: dict[str, tuple[Callable[[Path, int], list[str]], int]] = {
    "layers": (lambda folder, layers: compiled(folder, blocks=max(1, layers // 2)), 100),
    "input rows": (lambda folder, rows: compiled(folder, height=rows), 2000),
    "operations": (operations, 4000),
    "periods": (periods, 20_000),
    "sweep points": (sweep, 150),
    "samples": (samples, 2000),
    "log kilobytes": (log, 10_000),
}


def measure(arguments: list[str], folder: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes, with nothing in the cache from an earlier run."""
    rmtree(folder / "cache", ignore_errors=True)
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    command = [*NPUSIM, *arguments]
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main() -> None:
    sizes = f"{'usual':>8}{'s':>8}{'MB':>8}{'10 times: s':>14}{'MB':>8}"
    print(f"{'':16}{sizes}{'time ratio':>12}{'target':>8}")
    for name in sys.argv[1:] or CASES:
        prepare, usual = CASES[name]
        figures = []
        for size in (1, usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                arguments = prepare(Path(folder), size)
                figures.append(min(measure(arguments, Path(folder)) for _ in range(3)))
        (idle_s, idle_mb), *working = figures
        (small_s, small_mb), (large_s, large_mb) = ((s - idle_s, mb - idle_mb) for s, mb in working)
        print(
            f"{name:16}{usual:8}{small_s:8.2f}{small_mb:8.0f}{large_s:14.2f}{large_mb:8.0f}"
            f"{large_s / small_s:12.1f}{MOST_TIME_RATIO:8}  "
            + ("met" if large_s <= MOST_TIME_RATIO * small_s else "MISSED"),
            flush=True,
        )


if __name__ == "__main__":
    main()
