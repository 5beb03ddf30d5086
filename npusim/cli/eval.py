"""`npusim eval`"""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from npusim.cli import options
from npusim.errors import BadInput
from npusim.files import Outputs


def command(
    target: options.TargetArgument,
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="A folder of inputs, an .npz or a stacked .npy.")
    ],
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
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
    from npusim.parallel import open_workers
    from npusim.report.console import terminal
    from npusim.report.evaluation import earlier_results, print_evaluation, write_evaluation
    from npusim.report.progress import progress_bar
    from npusim.simulator.target import Target
    from npusim.studies.evaluate.run import Answer, load_model, open_evaluation

    if output_dir and output_dir.resolve() == dataset.resolve():
        raise BadInput(f"{output_dir}: outputs would be taken for samples; use another folder")
    with Outputs({"--json": json_path, "--csv": csv_path}) as outputs:
        chosen = Target.of(target).with_settings(
            options.settings_of(platform, npu, memory_mode, assignments)
        )
        chosen.check_paths(chosen.scenario().replace(jobs=()), dataset, labels, classes)
        own_files = [target, *earlier_results([json_path, csv_path], output_dir)]
        with (
            open_workers(jobs, scheduler) as engine,
            open_evaluation(
                load_model(chosen, engine), dataset, labels, classes, own_files
            ) as study,
        ):

            def answers() -> Generator[Answer, None, None]:
                with progress_bar() as progress:
                    for done, answer in enumerate(study.answers(engine), 1):
                        progress("samples", done, study.dataset.count)
                        yield answer

            with closing(answers()) as each:
                written = write_evaluation(study, each, outputs, json_path, csv_path, output_dir)
    if not outputs.takes_standard_output:
        print_evaluation(terminal(), written)
    raise Exit(0 if all(finding.passed for finding in written.findings) else 1)
