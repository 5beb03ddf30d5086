"""What to run: a platform and its jobs."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from npusim.config.base import Settings, WrongKey, suggest
from npusim.config.chip import Duration, Interval, Master, SharedMemory
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.values import Budget, one_of

LOG_FORMATS = ("core-22.02", "core-22.05", "core-22.11", "mlek", "executorch")

_PLACEMENT = "weights_in", "arena_in", "io_in", "sram_budget_kib"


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
    core: str | None = None
    """The core that runs it, if the scenario has several."""
    weights_in: str | None = None
    """The memory that holds this job's model, if not its platform's."""
    arena_in: str | None = None
    """The memory that holds this job's arena, if not its platform's."""
    io_in: str | None = None
    """The memory that holds this job's inputs and outputs, if not its platform's."""
    sram_budget_kib: Budget | None = None
    """The SRAM that Vela should plan this job for, if not its platform's."""
    after: str | None = None
    """The job whose end releases this one, in place of a period."""
    every: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    """With `after`: only each so-manyth end releases it."""
    period_ms: Interval | None = None
    """The time between releases. Without one, the job is released once."""
    deadline_ms: Interval | None = None
    """The longest response that is not a miss. Without one, the period. In a chain it counts from
    the release of the first job."""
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

    @model_validator(mode="after")
    def _has_one_cause(self) -> Self:
        if self.after is not None and (self.period_ms or self.offset_ms):
            raise WrongKey("after", "a job that follows another has no period_ms or offset_ms")
        if self.after is None and self.every != 1:
            raise WrongKey("every", "it needs `after`, the job whose ends are counted")
        return self

    @property
    def placement(self) -> dict[str, Any]:
        """The keys of its platform that this job sets for itself."""
        return {key: value for key in _PLACEMENT if (value := getattr(self, key)) is not None}


class Scenario(Settings):
    """A scenario file."""

    platform: Mapping[str, Any] = Field(default_factory=dict)
    """A `preset` (a name or a file), and any of the platform's keys to change."""
    cores: Annotated[Mapping[str, Mapping[str, Any]], Field(max_length=64)] = Field(
        default_factory=dict
    )
    """In place of `platform`: each CPU with its NPU, by name, with the keys of a platform."""
    shared_memories: Mapping[str, SharedMemory] = Field(default_factory=dict)
    """The memories that the cores share, by name. All others are each core's own."""
    masters: Annotated[tuple[Master, ...], Field(max_length=64)] = ()
    """Cameras, displays and DMAs that use the memories."""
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

    @model_validator(mode="after")
    def _knows_every_core(self) -> Self:
        if self.cores and self.platform:
            key = next(iter(self.platform))
            example = f"cores.{next(iter(self.cores))}.{key}"
            raise WrongKey(f"platform.{key}", f"this scenario has cores; set {example} instead")
        for number, (job, core) in enumerate(zip(self.jobs, self.job_cores, strict=True)):
            if job.core is None and len(self.cores) > 1:
                raise WrongKey(f"jobs.{number}.core", f"name one of {', '.join(self.cores)}")
            if core not in self.core_tables:
                hint = suggest(core, list(self.cores)) if self.cores else f"add [cores.{core}]"
                raise WrongKey(f"jobs.{number}.core", f"there is no core '{core}'; {hint}")
        return self

    @model_validator(mode="after")
    def _has_whole_chains(self) -> Self:
        names = self._job_names
        for number, job in enumerate(self.jobs):
            if job.after is not None and names.count(job.after) != 1:
                missing = f"there is no job '{job.after}'; {suggest(job.after, names)}"
                twice = f"several jobs are called '{job.after}'; give each its own name"
                raise WrongKey(f"jobs.{number}.after", twice if job.after in names else missing)
        triggers = self.triggers
        for number, job in enumerate(self.jobs):
            chain = [number]
            while (earlier := triggers[chain[-1]]) is not None:
                chain.append(earlier)
                if earlier in chain[:-1]:
                    cycle = " after ".join(f"'{names[n]}'" for n in chain[chain.index(earlier) :])
                    raise WrongKey(f"jobs.{earlier}.after", f"these jobs form a cycle: {cycle}")
            if job.every > 1 and not self.jobs[chain[-1]].period_ms:
                reason = f"'{names[chain[-1]]}' runs only once, so this job would never run"
                raise WrongKey(f"jobs.{number}.every", reason)
        return self

    @property
    def core_tables(self) -> Mapping[str, Mapping[str, Any]]:
        """Each core's keys, by name. A scenario without cores has one, whose name is empty."""
        return self.cores or {"": self.platform}

    @property
    def job_cores(self) -> list[str]:
        first = next(iter(self.core_tables))
        return [first if job.core is None else job.core for job in self.jobs]

    @property
    def triggers(self) -> list[int | None]:
        """For each job, the number of the job that it follows."""
        names = self._job_names
        return [None if job.after is None else names.index(job.after) for job in self.jobs]

    @property
    def master_names(self) -> list[str]:
        """A name that is taken gets the master's number."""
        names: list[str] = []
        for number, master in enumerate(self.masters):
            name = master.name or f"master {number}"
            while name in names:
                name += f" {number}"
            names.append(name)
        return names

    @property
    def _job_names(self) -> list[str]:
        return [job.name or PurePath(job.model or "network").stem for job in self.jobs]

    @property
    def shares_arena(self) -> bool:
        return self.arenas == "shared"

    @property
    def is_scheduled(self) -> bool:
        first = self.jobs[0]
        timed = first.period_ms or first.deadline_ms or first.preprocess_ms or first.postprocess_ms
        return len(self.jobs) > 1 or bool(timed or self.masters)


def with_program(
    settings: Mapping[str, Any] | None, method: str | None, tensors: "str | os.PathLike[str] | None"
) -> dict[str, Any]:
    """Add the options that choose within an ExecuTorch program. They go to the first job."""
    named = {"jobs.0.method": method, "jobs.0.tensors": tensors and os.fspath(tensors)}
    return {key: value for key, value in named.items() if value} | dict(settings or {})
