"""The options that commands share, and what they mean."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

from npusim.errors import BadInput
from npusim.files import STANDARD_STREAM
from npusim.findings import Judged

if TYPE_CHECKING:
    from rich.console import Console

J = TypeVar("J", bound=Judged)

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
VelaOption = Annotated[
    list[str] | None,
    typer.Option("--vela-option", metavar="WORD", help="Add a word to Vela's command line."),
]
MethodOption = Annotated[
    str | None,
    typer.Option("--method", metavar="NAME", help="The method of a .pte; forward by default."),
]
TensorsOption = Annotated[
    Path | None,
    typer.Option(
        "--tensors", metavar="FILE", help="The .ptd of a .pte, if not beside it.", readable=False
    ),
]
InputOption = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="X",
        help="For each input: a file, zeros, random:SEED, mlek or tflm-benchmark.",
    ),
]
LabelsOption = Annotated[
    Path | None,
    typer.Option(
        "--labels", metavar="FILE", help="Rows of NAME,LABEL, or a label for each sample."
    ),
]
ClassesOption = Annotated[
    Path | None,
    typer.Option("--classes", metavar="FILE", help="The classes' names, in the model's order."),
]
CutoffOption = Annotated[
    float | None,
    typer.Option("--cutoff", metavar="X", help="A single score above this means class 1."),
]
StreamOption = Annotated[
    bool, typer.Option("--stream", help="Samples are clips, along which state is kept.")
]
JsonOption = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write the result as JSON; - is standard output."),
]
HtmlOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a report as one page.")
]
TraceOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a Perfetto trace.")]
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


def overrides(
    assignments: Sequence[str] | None,
    method: str | None = None,
    tensors: Path | None = None,
    vela_options: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Parse the values of `--set`, and add the options that are short for a key."""
    from npusim.config.scenario import with_program
    from npusim.config.tables import parse_value
    from npusim.config.vela_words import with_vela_options

    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise BadInput(f"--set {assignment}: write KEY=VALUE, as in platform.npu_mhz=400")
        settings[key.strip()] = parse_value(value)
    return with_program(with_vela_options(settings, vela_options), method, tensors)


def finish(record: J, show: "Callable[[Console, J], None]", *written: Path | None) -> NoReturn:
    """Print the record, unless a file went to standard output, and exit with its verdict."""
    if STANDARD_STREAM not in written:
        from npusim.report.console import terminal

        show(terminal(), record)
    raise typer.Exit(0 if record.passed else 1)
