"""What long schedules and whole chips cost to simulate, each as a ratio within one run.

python benchmarks/schedules.py --corpus PATH

Targets: an hour of a job with a period of 20 ms takes at most 100 MB more than a minute. A minute
of two cores with three jobs each and a camera costs at most twice what the two cores cost apart.
"""

import argparse
import tempfile
import time
from pathlib import Path

import tomli_w
from scaling import measure

from npusim import Simulator

JOBS = {  # each model's period in milliseconds
    "hp": {"mlperf_vww": 33.3, "emza_yolo_fastest_face": 100, "mlperf_resnet8": 50},
    "he": {"mlperf_kws": 20, "mlperf_ad01": 64, "mlzoo_rnnoise": 10},
}
CAMERA = {"memory": "sram", "write_mb_s": 61.4, "period_ms": 33.3, "active_ms": 10}


def scenario(path: Path, corpus: Path, cores: list[str], **keys: object) -> Path:
    jobs = [
        {"name": name, "model": str(corpus / "source" / name / "model.tflite"), "core": core}
        | {"period_ms": period_ms, "priority": -round(period_ms), "preprocess_ms": 0.5}
        for core in cores
        for name, period_ms in JOBS[core].items()
    ]
    presets = {core: {"preset": f"alif-ensemble-{core}"} for core in cores}
    path.write_text(tomli_w.dumps({"duration_ms": 60_000, "cores": presets, "jobs": jobs, **keys}))
    return path


def seconds_in_process(path: Path) -> float:
    """Compiled models come from the cache, and everything else is worked out afresh."""
    start = time.process_time()
    Simulator(path).estimate()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", required=True, type=Path)
    corpus = parser.parse_args().corpus.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart = [scenario(folder / f"{core}.toml", corpus, [core]) for core in JOBS]
        shared = {"shared_memories": {"sram": {}, "mram": {}}, "masters": [CAMERA]}
        paths = [*apart, scenario(folder / "chip.toml", corpus, list(JOBS), **shared)]
        *each, whole = (min(seconds_in_process(path) for _ in range(3)) for path in paths)
        print(f"a minute of the chip: {whole:.2f} s, {whole / sum(each):.2f} times its cores apart")
        run = ["run", str(corpus / "source/mlperf_kws/model.tflite"), "--set=jobs.0.period_ms=20"]
        _, minute, hour = (
            measure([*run, f"--set=duration_ms={ms}"], folder) for ms in (1, 6e4, 36e5)
        )
        print(f"an hour: {hour[0]:.1f} s, and {hour[1] - minute[1]:.0f} MB more than a minute")


if __name__ == "__main__":
    main()
