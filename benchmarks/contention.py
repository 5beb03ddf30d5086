"""Hold the sharing of memories against two whole NPU pipelines that run on one set of ports.

python benchmarks/contention.py --corpus PATH [--pairs N]

Target: 5% at the median and 15% at worst. This compares two models, and neither with silicon.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from random import Random
from statistics import median

from npusim import Simulator
from npusim.arch.areas import Area
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build, settle
from npusim.simulator.target import Target
from npusim.timing.pipeline import Pipeline
from npusim.timing.port import Ports
from npusim.timing.schedule import COMMAND_REGION
from npusim.timing.system import port_timing, rules_of, usual_link

MODELS = (
    "mlperf_ad01", "mlperf_kws", "mlperf_resnet8", "mlperf_vww", "mlzoo_cnn_s",
    "mlzoo_kws_micronet_m", "mlzoo_rnnoise", "emza_yolo_fastest_face", "tflm_person_detect",
)  # fmt: skip
SYSTEMS = (
    {"preset": "alif-ensemble-hp", "weights_in": "mram"},
    {"preset": "alif-ensemble-hp", "weights_in": "ospi"},
    {"preset": "alif-ensemble-hp", "weights_in": "sram"},
    {"preset": "alif-ensemble-he", "weights_in": "mram"},
    {"preset": "alif-ensemble-e8", "weights_in": "mram"},
    {"preset": "renesas-ra8p1", "weights_in": "mram"},
)
NO_DRIVER = {"setup_cycles": 0, "start_cycles": 0, "interrupt_cycles": 0, "cache": "none"}
AREAS = {COMMAND_REGION: Area.CONSTANTS, 0: Area.CONSTANTS, 1: Area.ARENA, 2: Area.FAST_SCRATCH}
shared_cache = cache(Cache)


def compared(jobs: list[dict], system: dict, delay: float) -> list[tuple[float, float, float]]:
    """Each stream's cycles alone, by the quick way, and by the pipelines.

    The shorter stream starts after `delay` of the time by which it is shorter.
    """
    core = system | {"driver": NO_DRIVER, "enforce_sizes": False}
    table = {
        "cores": {"a": core, "b": core},
        "shared_memories": {"sram": {}, system["weights_in"]: {}},
        "phasing": "fixed",
        "jobs": [job | {"core": name, "name": name} for job, name in zip(jobs, "ab", strict=True)],
    }
    simulator = Simulator(build(settle(Target(table, "a pair"), shared_cache()), shared_cache()))
    platform, spec = simulator.platform, simulator.platform.spec
    timings = [each.timeline.npu[0].timing for each in simulator.estimate().inferences]
    alone = [timing.active_cycles for timing in timings]
    starts = [round(delay * (max(alone) - cycles)) for cycles in alone]
    khz = 1e3 * platform.npu_mhz
    offsets = {f"jobs.{n}.offset_ms": start / khz for n, start in enumerate(starts)}
    quick = [
        job.worst_response_ms * khz for job in simulator.with_settings(offsets).estimate().jobs
    ]

    rules, ports = rules_of(platform, spec), Ports()
    links = {region: usual_link(platform, area) for region, area in AREAS.items()}
    regions = {n: port_timing(link, spec, rules, platform.npu_mhz) for n, link in links.items()}
    pipelines = [Pipeline(timing.recording.schedule, regions, ports) for timing in timings]
    ends = []
    for at, number in sorted(zip(starts, (0, 1), strict=True)):
        ports.env.run(ports.env.timeout(at - ports.env.now))
        ends.append(pipelines[number].start())
    ports.env.run(ports.env.all_of(ends))
    plain = [each.end - at for each, at in zip(pipelines, starts, strict=True)]
    return list(zip(alone, quick, plain, strict=True))


def seeded_pairs(corpus: Path, count: int) -> Iterator[tuple[str, float, float]]:
    """Yield for each stream what it is, how much it is slowed, and the error in per cent."""
    for seed in range(count):
        random = Random(seed)
        names, system = random.choices(MODELS, k=2), SYSTEMS[seed % len(SYSTEMS)]
        jobs = [{"model": str(corpus / "source" / name / "model.tflite")} for name in names]
        rows = compared(jobs, system, random.choice((0, random.random())))
        for name, other, (alone, quick, plain) in zip(names, names[::-1], rows, strict=True):
            where = " ".join(system.values())
            yield f"{name} beside {other} on {where}", plain / alone, 100 * (quick / plain - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", required=True, type=Path)
    parser.add_argument("--pairs", type=int, default=72)
    arguments = parser.parse_args()
    errors = []
    for what, slowing, error in seeded_pairs(arguments.corpus, arguments.pairs):
        print(f"{what:<80}{slowing:5.2f} times as long, error {error:+5.1f}%", flush=True)
        errors.append(abs(error))
    print(f"median {median(errors):.1f}%, worst {max(errors):.1f}%")


if __name__ == "__main__":
    main()
