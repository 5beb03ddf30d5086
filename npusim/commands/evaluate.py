"""`npusim.evaluate`"""

from contextlib import closing
from pathlib import Path

from npusim.commands.arguments import Count, File, Name, Overrides, PathOrNetwork, checked
from npusim.config.scenario import with_program
from npusim.config.vela_words import with_vela_options
from npusim.errors import BadInput
from npusim.files import Outputs, is_same
from npusim.parallel import Progress, no_progress, open_workers
from npusim.report.evaluation import earlier_results, sample_files
from npusim.simulator.target import Target
from npusim.studies.document import Rows
from npusim.studies.evaluate.records import Evaluated, sum_up
from npusim.studies.evaluate.run import load_model, open_evaluation


@checked
def evaluate(
    target: PathOrNetwork,
    dataset: File,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: list[str] | tuple[str, ...] | None = None,
    method: str | None = None,
    tensors: File | None = None,
    labels: File | None = None,
    classes: File | None = None,
    json: File | None = None,
    csv: File | None = None,
    output_dir: File | None = None,
    jobs: Count | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    keep_rows: bool = True,
) -> Evaluated:
    """Run many inputs: outputs and CRCs, and accuracy if there are labels."""
    settings = with_program(with_vela_options(settings, vela_options), method, tensors)
    if is_same(output_dir, dataset):
        raise BadInput(f"{output_dir}: outputs would be taken for samples; use another folder")
    with (
        Outputs({"--json": json, "--csv": csv}) as outputs,
        closing(Rows("samples", json, keep=keep_rows)) as rows,
    ):
        chosen = Target.of(target).on(platform, npu, memory_mode, settings)
        chosen.check_paths(chosen.scenario().replace(jobs=()), dataset, labels, classes)
        own = [Path(chosen.name), *earlier_results([json, csv], output_dir)]
        with (
            open_workers(jobs, scheduler) as workers,
            open_evaluation(load_model(chosen, workers), dataset, labels, classes, own) as study,
            sample_files(study, outputs, csv, output_dir) as write,
        ):
            found = sum_up(study, study.answers(workers, progress), rows, write)
        rows.write(outputs, found.outline())
    return found
