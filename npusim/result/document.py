"""A result as JSON. Scripts rely on these keys: add to them, and change none."""

from dataclasses import asdict
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from npusim.config.platform import Platform
from npusim.findings import findings_json
from npusim.result.outputs import top_classes

if TYPE_CHECKING:
    from npusim.result.records import Inference, JobResult, Layer, Release, Result

SCHEMA = 1


def result_json(result: "Result") -> dict[str, Any]:
    document = {
        "schema": SCHEMA,
        **_inference(result),
        "memory": [asdict(use) for use in result.memory],
        "confidence": asdict(result.confidence) | {"caveats": list(result.confidence.caveats)},
        "platform": _platform(result.platform),
        **findings_json(result.findings),
    }
    if any(core.name for core in result.cores):
        document["cores"] = {core.name: _platform(core.platform) for core in result.cores}
    if len(result.inferences) > 1 and not result.jobs:  # a failure left nothing to schedule
        document["unscheduled"] = list(map(_inference, result.inferences))
    if result.jobs:
        document |= {"jobs": [_job(job) for job in result.jobs], "load": dict(result.load)}
    return document | _if_known(mean_power_mw=result.mean_power_mw)


def _platform(platform: Platform) -> dict[str, Any]:
    return platform.model_dump(mode="json", exclude={"origins", "description"})


def _if_known(**figures: float | None) -> dict[str, float]:
    return {key: value for key, value in figures.items() if value is not None}


def _inference(inference: "Inference") -> dict[str, Any]:
    crcs = zip_longest(range(len(inference.output_tensors)), inference.crc32)
    return {
        "name": inference.name,
        "model_sha256": inference.model_sha256,
        "inputs": list(inference.input_notes),
        "inputs_sha256": inference.inputs_sha256,
        "outputs": [_output(inference, index, crc) for index, crc in crcs],
        "latency_ms": inference.latency_ms,
        "latency_range_ms": inference.latency_range_ms and list(inference.latency_range_ms),
        **_if_known(energy_uj=inference.energy_uj),
        "npu": asdict(inference.npu) | {"pmu_not_modelled": list(inference.npu.pmu_not_modelled)},
        "host": asdict(inference.host),
        "layers": [_layer(layer) for layer in inference.layers],
    }


def _layer(layer: "Layer") -> dict[str, Any]:
    """There can be tens of thousands, and `asdict` takes twenty times as long."""
    fused = [dict(each) for each in layer.fused]
    return vars(layer) | {"memory_bytes": dict(layer.memory_bytes), "fused": fused}


def _output(inference: "Inference", index: int, crc32: str | None) -> dict[str, Any]:
    tensor = inference.output_tensors[index]
    top = top_classes(inference, index)
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype.name,
        "crc32": crc32,
        "top_classes": [{"index": number, "score": score} for number, score in top],
    }


def _job(job: "JobResult") -> dict[str, Any]:
    figures = {key: value for key, value in vars(job).items() if key != "alone"}
    return figures | {
        "core": job.alone.core or None,
        "worst_release": job.worst_release and _release(job.worst_release),
        "misses": list(map(_release, job.misses)),
        "alone": _inference(job.alone),
    }


def _release(release: "Release") -> dict[str, Any]:
    delays = [vars(delay) | {"held_by": list(delay.held_by)} for delay in release.delays]
    return vars(release) | {"delays": delays}
