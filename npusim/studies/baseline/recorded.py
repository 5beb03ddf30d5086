"""Read what a comparison needs from a run's JSON, as any release wrote it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from npusim.errors import BadInput
from npusim.files import decode_text, read_bytes
from npusim.findings import Kind
from npusim.result.document import SCHEMA

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]

_LARGEST_BYTES = 256 << 20
_STREAM_OFFSET = re.compile(r" at (\d+:)?\d+$")  # ends the name of a layer that has no source


class RecordedLayer(BaseModel):
    name: str
    operator: str
    unit: Literal["npu", "cpu"]
    time_ms: Amount
    bound: str
    macs: int

    @property
    def title(self) -> str:
        """The name without its offset, which every compile moves. That leaves only a shape."""
        return _STREAM_OFFSET.sub("", self.name)

    @property
    def work(self) -> tuple[str, int]:
        return self.operator, self.macs

    @property
    def identity(self) -> tuple[str, str] | None:
        return (self.name, self.operator) if self.title == self.name else None


class _Output(BaseModel):
    crc32: str | None


class RecordedInference(BaseModel):
    name: str
    model_sha256: str | None = None  # npusim 0.1.0 wrote no digests
    inputs_sha256: str | None = None
    outputs: list[_Output]
    latency_ms: Amount | None
    layers: list[RecordedLayer]


class RecordedJob(BaseModel):
    priority: int
    period_ms: Amount | None
    deadline_ms: Amount | None
    worst_response_ms: Amount
    worst_case_ms: Amount | None = None
    alone: RecordedInference


class RecordedMemory(BaseModel):
    area: str
    memory: str
    used_bytes: Amount
    tensor_bytes: Amount | None = None
    pools: dict[str, Amount] = {}
    jobs: list[str] = []

    @property
    def name(self) -> str:
        return self.area + f" of {', '.join(self.jobs)}" * bool(self.jobs)


class _Check(BaseModel):
    name: str
    passed: bool
    kind: str | None = None

    @property
    def is_of_baseline(self) -> bool:
        """npusim 0.1.0 wrote no kinds, so its checks are told by the names that it gave them."""
        return self.kind == Kind.BASELINE if self.kind else self.name.startswith("baseline ")


class RecordedRun(RecordedInference):
    """What the comparison reads of a result's JSON."""

    schema_number: int = Field(alias="schema")
    memory: list[RecordedMemory]
    platform: dict[str, Any]
    cores: dict[str, Any] = {}
    checks: list[_Check]
    jobs: list[RecordedJob] = []

    @property
    def inferences(self) -> list[RecordedInference]:
        return [job.alone for job in self.jobs] or [self]


def read_baseline(path: Path) -> RecordedRun:
    """A run that failed only against its own baseline will do, so a change can be accepted."""
    text = decode_text(read_bytes(path, _LARGEST_BYTES, replaceable_by="--json"), path)
    fix = "npusim run --json FILE"
    try:
        run = RecordedRun.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        raise BadInput(f"{path}: not a whole result of `{fix}` ({cause})") from None
    if run.schema_number != SCHEMA:
        raise BadInput(
            f"{path}: has schema {run.schema_number}, not {SCHEMA}; write it anew: {fix}"
        )
    failed = [c.name for c in run.checks if not c.passed and not c.is_of_baseline]
    if failed or any(inference.latency_ms is None for inference in run.inferences):
        check = failed[0] if failed else "firmware"
        raise BadInput(f"{path}: that run failed its check '{check}'; use one that passed")
    return run
