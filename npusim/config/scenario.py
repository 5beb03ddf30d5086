"""What to run: a platform and its jobs."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from npusim.config.base import Settings
from npusim.config.limits import Limits
from npusim.config.platform import Platform, one_of

LOG_FORMATS = ("core-22.02", "core-22.05", "core-22.11", "mlek", "executorch")

Duration = Annotated[float, Field(ge=0, le=1e9)]
Interval = Annotated[float, Field(ge=1e-6, le=1e9)]


def _portable(path: str) -> str:
    if re.search(r"[\b\f\n\r\t]", path):
        raise ValueError(f"{path!r:.60} holds an escape; write a path with / or in single quotes")
    return path.replace("\\", os.sep)


FileName = Annotated[str, AfterValidator(_portable)]
Names = Annotated[
    tuple[FileName, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=str | list[str],
    ),
]


class Job(Settings):
    """One model, and when it runs."""

    name: str = ""
    """What logs and reports call it. Without one, the model's file name."""
    model: FileName | None = None
    """The model's file, relative to the scenario."""
    network: Any = None
    """A network described as layers, in place of a model."""
    method: str | None = None
    """The method of an ExecuTorch program. Without one, `forward` or the only one."""
    tensors: FileName | None = None
    """The `.ptd` of an ExecuTorch program. Without one, the file of the same name beside it."""
    input: Names = ()
    """For each input tensor, a file or a generator such as "random:1"."""
    expected: Names = ()
    """For each output tensor, a file to compare it with."""
    period_ms: Interval | None = None
    """The time between releases. Without one, the job is released once."""
    deadline_ms: Interval | None = None
    """The longest response that is not a miss. Without one, the period."""
    priority: int = 0
    """Higher runs first."""
    offset_ms: Duration = 0
    """When the first release is."""
    preprocess_ms: Duration = 0
    """CPU time before each inference of a scheduled job."""
    postprocess_ms: Duration = 0
    """CPU time after it."""
    prints: bool = False
    """Whether a scheduled job prints its log each time, which holds the CPU."""

    @model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if (self.model is None) == (self.network is None):
            raise ValueError("give either a model or a network")
        return self


class Scenario(Settings):
    """A scenario file."""

    platform: Mapping[str, Any] = Field(default_factory=dict)
    """A `preset` (a name or a file), and any of the platform's keys to change."""
    jobs: Annotated[tuple[Job, ...], Field(min_length=1, max_length=256)]
    """What runs on it."""
    duration_ms: Interval | None = None
    """How long periodic jobs are released for. Without one, ten periods of every job."""
    phasing: Annotated[str, one_of("free", "fixed")] = "free"
    """Whether jobs' clocks drift, so that deadlines must hold at any offsets, or keep step."""
    arenas: Annotated[str, one_of("separate", "shared")] = "separate"
    """Jobs that share an arena need less memory, and cannot overlap."""
    log_format: Annotated[str, one_of(*LOG_FORMATS)] = LOG_FORMATS[0]
    """The firmware whose log is printed."""
    print_bytes: Annotated[int, Field(ge=0)] = 512
    """How much of each output the log holds; 0 leaves the CRC alone."""
    max_rmse: Annotated[float, Field(ge=0)] | None = None
    """The RMSE by which an output may differ from what is expected, in steps of its type."""
    atol: Annotated[float, Field(ge=0)] | None = None
    """The amount by which each value may differ from what is expected, in real units."""
    threshold_ms: Duration | None = None
    """The latency above which a run fails."""
    sweep: Mapping[str, Any] = Field(default_factory=dict)
    """For `npusim sweep`: keys, each with the list of values to try."""
    limits: Limits = Field(default_factory=Limits)
    """Bounds on size and work."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_misplaced_keys(cls, values: Any) -> Any:
        homes: dict[str, type[Settings]] = {"platform": Platform, "jobs": Job, "limits": Limits}
        for key in values if isinstance(values, Mapping) else ():
            for home, model in homes.items():
                if key in model.model_fields and key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'; did you mean '{home}.{key}'?")
        return values

    @property
    def shares_arena(self) -> bool:
        return self.arenas == "shared"

    @property
    def is_scheduled(self) -> bool:
        first = self.jobs[0]
        timed = first.period_ms or first.deadline_ms or first.preprocess_ms or first.postprocess_ms
        return len(self.jobs) > 1 or bool(timed)


def with_program(
    settings: Mapping[str, Any] | None, method: str | None, tensors: "str | os.PathLike[str] | None"
) -> dict[str, Any]:
    """Add the options that choose within an ExecuTorch program. They go to the first job."""
    named = {"jobs.0.method": method, "jobs.0.tensors": tensors and os.fspath(tensors)}
    return {key: value for key, value in named.items() if value} | dict(settings or {})
