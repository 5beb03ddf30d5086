"""A result as JSON. Scripts rely on these keys: add to them, and change none."""

from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from firmware_model.findings import findings_json
from npusim.result.records import SCHEMA, Inference, JobResult, Result, top_classes


def result_json(result: Result) -> dict[str, Any]:
    document = {
        "schema": SCHEMA,
        **_inference(result),
        "memory": [asdict(use) for use in result.memory],
        "confidence": asdict(result.confidence) | {"caveats": list(result.confidence.caveats)},
        "platform": result.platform.model_dump(mode="json", exclude={"origins", "description"}),
        **findings_json(result.findings),
    }
    if result.jobs:
        document |= {"jobs": [_job(job) for job in result.jobs], "load": dict(result.load)}
    return document


def _inference(inference: Inference) -> dict[str, Any]:
    crcs = zip_longest(range(len(inference.output_tensors)), inference.crc32)
    return {
        "name": inference.name,
        "model_sha256": inference.model_sha256,
        "inputs": list(inference.input_notes),
        "inputs_sha256": inference.inputs_sha256,
        "outputs": [_output(inference, index, crc) for index, crc in crcs],
        "latency_ms": inference.latency_ms,
        "npu": asdict(inference.npu) | {"pmu_not_modelled": list(inference.npu.pmu_not_modelled)},
        "host": asdict(inference.host),
        "layers": [asdict(layer) for layer in inference.layers],
    }


def _output(inference: Inference, index: int, crc32: str | None) -> dict[str, Any]:
    tensor = inference.output_tensors[index]
    top = top_classes(inference, index)
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype.name,
        "crc32": crc32,
        "top_classes": [{"index": number, "score": score} for number, score in top],
    }


def _job(job: JobResult) -> dict[str, Any]:
    figures = {key: value for key, value in vars(job).items() if key != "alone"}
    return figures | {"alone": _inference(job.alone)}
