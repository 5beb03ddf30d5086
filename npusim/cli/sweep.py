"""`npusim sweep`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from npusim.cli import options
from npusim.files import Outputs


def command(
    target: options.TargetArgument,
    varied: Annotated[
        list[str] | None,
        Option("--vary", metavar="KEY=A,B,...", help="Values to try, or a range FIRST:LAST:STEP."),
    ] = None,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    threshold_ms: Annotated[
        float | None, Option(metavar="X", help="Name the smallest designs this fast; fail if none.")
    ] = None,
    json_path: options.JsonOption = None,
    csv_path: options.CsvOption = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the front as .png, .svg or .pdf.")
    ] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report as one page.")] = None,
    jobs: options.JobsOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Explore designs: time every combination of settings, and show the Pareto front."""
    from npusim.parallel import open_workers
    from npusim.report.console import terminal
    from npusim.report.plot import check_can_plot, plot_sweep
    from npusim.report.progress import progress_bar
    from npusim.report.sweep import print_sweep, sweep_csv
    from npusim.simulator.target import Target
    from npusim.studies.sweep.axes import grid_of
    from npusim.studies.sweep.document import sweep_json
    from npusim.studies.sweep.journal import Journal
    from npusim.studies.sweep.run import run_sweep

    paths = {"--json": json_path, "--csv": csv_path, "--html": html, "--plot": plot}
    if plot:
        check_can_plot(plot)
    settings = options.settings_of(platform, npu, memory_mode, assignments)
    if threshold_ms is not None:
        settings["threshold_ms"] = threshold_ms
    with Outputs(paths) as outputs:
        grid = grid_of(Target.of(target), settings, varied or ())
        with open_workers(jobs, scheduler) as engine, progress_bar() as progress:
            sweep = run_sweep(grid, engine, Journal(target), progress)
        document = sweep_json(sweep)
        options.write_json(outputs, json_path, document)
        if csv_path:
            outputs.write(csv_path, sweep_csv(document))
        if plot:
            with outputs.open(plot) as file:
                plot_sweep(document, file, plot.suffix)
        if html:
            from npusim.report.page import sweep_page

            outputs.write(html, sweep_page(document).encode(errors="backslashreplace"))
    if not outputs.takes_standard_output:
        print_sweep(terminal(), document, sweep.resumed)
    raise typer.Exit(0 if all(check["passed"] for check in document["checks"]) else 1)
