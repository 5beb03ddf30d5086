"""The options that commands share, and what they mean."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from os import devnull
from os.path import realpath
from pathlib import Path
from typing import Annotated, Any

import typer

from firmware_model.errors import BadInput

STANDARD_STREAM = Path("-")

TargetArgument = Annotated[
    Path, typer.Argument(metavar="TARGET", help="A scenario (.toml) or a model.", readable=False)
]
PlatformOption = Annotated[
    str | None,
    typer.Option(
        "--platform", metavar="NAME|FILE", help="A preset, a platform file or a Vela ini."
    ),
]
NpuOption = Annotated[
    str | None, typer.Option("--npu", metavar="NPU", help="Such as ethos-u55-128, or none.")
]
MemoryModeOption = Annotated[
    str | None,
    typer.Option("--memory-mode", metavar="MODE", help="Shared_Sram, Sram_Only or Dedicated_Sram."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key: platform.npu_mhz=400."),
]
InputOption = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="X",
        help="For each input: a file, zeros, random:SEED, mlek or tflm-benchmark.",
    ),
]
JsonOption = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write the result as JSON; - is standard output."),
]
CsvOption = Annotated[
    Path | None,
    typer.Option("--csv", metavar="FILE", help="Write every row; - is standard output."),
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", metavar="N", min=1, help="Processes to use; by default, one a core."
    ),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
    ),
]


def settings_of(
    platform: str | None,
    npu: str | None,
    memory_mode: str | None,
    assignments: Sequence[str] | None,
) -> dict[str, Any]:
    """The options as scenario keys. A value of None changes nothing."""
    from npusim.config.tables import parse_value

    settings: dict[str, Any] = {
        "platform.preset": platform,
        "platform.npu": npu,
        "platform.memory_mode": memory_mode,
    }
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise BadInput(f"--set {assignment}: write KEY=VALUE, as in platform.npu_mhz=400")
        settings[key.strip()] = parse_value(value)
    return settings


def check_apart(outputs: Mapping[str, Path | None], inputs: Iterable[Path | str | None]) -> None:
    """No output, given by its option, may replace another, or a file that the command reads."""
    for (one, its), (other, theirs) in combinations(outputs.items(), 2):
        if is_same(its, theirs):
            where = "standard output" if its == STANDARD_STREAM else its
            raise BadInput(f"{one} and {other} cannot both go to {where}")
    for read in inputs:
        for option, path in outputs.items():
            if path != STANDARD_STREAM and is_same(path, read):
                raise BadInput(f"{path}: {option} would overwrite an input; name another file")


def is_same(one: Path | str | None, other: Path | str | None) -> bool:
    return bool(one and other and realpath(one) == realpath(other) != realpath(devnull))


def write_output(path: Path, data: bytes) -> None:
    from npusim.files import write_bytes

    if path == STANDARD_STREAM:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        write_bytes(path, data)


def write_json(path: Path | None, document: Mapping[str, Any]) -> None:
    """Every document has `schema` and `checks`."""
    import json

    from npusim.result.records import SCHEMA

    if path:
        complete = {"schema": SCHEMA, **document, "checks": document.get("checks", [])}
        write_output(path, (json.dumps(complete, indent=2) + "\n").encode())
