"""`npusim eval`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npusim.cli import options


def command(
    target: options.TargetArgument,
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="A folder of inputs, an .npz or a stacked .npy.")
    ],
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Rows of NAME,LABEL, or a label for each sample.")
    ] = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="The classes' names, in the model's order.")
    ] = None,
    json_path: options.JsonOption = None,
    csv_path: options.CsvOption = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Write outputN.npy and samples.csv.")
    ] = None,
    jobs: options.JobsOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Run many inputs: outputs and CRCs, and accuracy if there are labels."""
    from npusim.commands.evaluate import evaluate
    from npusim.report.evaluation import print_evaluation
    from npusim.report.progress import progress_bar

    settings = options.overrides(assignments, method, tensors, vela_options=vela_options)
    common = platform, npu, memory_mode, settings
    files = {"labels": labels, "classes": classes, "json": json_path, "csv": csv_path}
    with progress_bar() as progress:
        running = {"jobs": jobs, "scheduler": scheduler, "progress": progress, "keep_rows": False}
        found = evaluate(target, dataset, *common, output_dir=output_dir, **files, **running)
    options.finish(found, print_evaluation, json_path, csv_path)
