"""`npusim sweep`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from npusim.cli import options


def command(
    target: options.TargetArgument,
    varied: Annotated[
        list[str] | None,
        Option("--vary", metavar="KEY=A,B,...", help="Values to try, or a range FIRST:LAST:STEP."),
    ] = None,
    least: Annotated[
        str | None,
        Option(metavar="KEY[=LOW:HIGH]", help="Search for the least value that meets every limit."),
    ] = None,
    most: Annotated[
        str | None, Option(metavar="KEY[=LOW:HIGH]", help="Search for the greatest such value.")
    ] = None,
    margin: Annotated[
        bool, Option("--margin", help="Search for a value that is not too close to call.")
    ] = False,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    threshold_ms: Annotated[
        float | None, Option(metavar="X", help="Name the smallest designs this fast; fail if none.")
    ] = None,
    rank_by: Annotated[
        str | None, Option(metavar="FIGURE", help="Order the designs, as by energy_uj or top1.")
    ] = None,
    dataset: Annotated[
        Path | None, Option(metavar="PATH", help="Give each point's top-1 on these samples.")
    ] = None,
    labels: options.LabelsOption = None,
    classes: options.ClassesOption = None,
    min_top1: Annotated[
        float | None, Option(metavar="X", help="A point below this share is infeasible.")
    ] = None,
    cutoff: options.CutoffOption = None,
    stream: options.StreamOption = False,
    json_path: options.JsonOption = None,
    csv_path: options.CsvOption = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the front as .png, .svg or .pdf.")
    ] = None,
    html: options.HtmlOption = None,
    jobs: options.JobsOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Explore designs: time every combination of settings, and show the Pareto front."""
    from npusim.commands.sweep import sweep
    from npusim.report.progress import progress_bar
    from npusim.report.sweep.terminal import print_sweep

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    files = {"json": json_path, "csv": csv_path, "plot": plot, "html": html}
    asked = {"least": least, "most": most, "margin": margin, "threshold_ms": threshold_ms}
    samples = {"dataset": dataset, "labels": labels, "classes": classes, "stream": stream}
    scoring = {"min_top1": min_top1, "cutoff": cutoff, "rank_by": rank_by}
    with progress_bar() as progress:
        running = {"jobs": jobs, "scheduler": scheduler, "progress": progress}
        found = sweep(
            target, *common, vary=varied, **asked, **samples, **scoring, **files, **running
        )
    options.finish(found, print_sweep, *files.values())
