"""`npusim.evaluate`"""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pydantic import FiniteFloat, NonNegativeInt

from npusim.commands.arguments import (
    Count,
    File,
    Name,
    Overrides,
    PathOrNetwork,
    Share,
    Words,
    all_settings,
    checked,
)
from npusim.errors import BadInput
from npusim.files import Outputs, is_same
from npusim.parallel import Progress, no_progress, open_workers
from npusim.parallel.pool import Pool
from npusim.report.page.evaluation import ShownSamples, evaluation_page
from npusim.report.sample_files import earlier_results, sample_files
from npusim.simulator.target import Target
from npusim.studies.document import Rows
from npusim.studies.evaluate.baseline import Baseline
from npusim.studies.evaluate.demands import Demands
from npusim.studies.evaluate.model import load_model, load_reference
from npusim.studies.evaluate.reading import ClipScore
from npusim.studies.evaluate.records import Evaluated
from npusim.studies.evaluate.run import Request, open_evaluation
from npusim.studies.evaluate.totals import sum_up


@checked
def evaluate(
    target: PathOrNetwork,
    dataset: File,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    labels: File | None = None,
    classes: File | None = None,
    min_top1: Share | None = None,
    min_auc: Share | None = None,
    baseline: File | None = None,
    reference: PathOrNetwork | None = None,
    cutoff: FiniteFloat | None = None,
    scores_output: NonNegativeInt | None = None,
    stream: bool = False,
    clip_score: ClipScore | None = None,
    state: Sequence[tuple[NonNegativeInt, NonNegativeInt]] = (),
    json: File | None = None,
    csv: File | None = None,
    html: File | None = None,
    output_dir: File | None = None,
    jobs: Count | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    keep_rows: bool = True,
) -> Evaluated:
    """Run many inputs: outputs and CRCs, and accuracy if there are labels."""
    settings = all_settings(settings, vela_options, method, tensors)
    if is_same(output_dir, dataset):
        raise BadInput(f"{output_dir}: outputs would be taken for samples; use another folder")
    if (state or clip_score) and not stream:
        raise BadInput(f"{'--state' if state else '--clip-score'} is for clips; give --stream too")
    request = Request(dataset, labels, classes, stream, clip_score, cutoff, scores_output)
    with (
        Outputs({"--json": json, "--csv": csv, "--html": html}) as outputs,
        closing(Rows("samples", json, keep=keep_rows)) as rows,
    ):
        chosen = Target.of(target).on(platform, npu, memory_mode, settings)
        chosen.check_paths(chosen.scenario().replace(jobs=()), dataset, labels, classes)
        demands = Demands(min_top1, min_auc, Baseline(baseline) if baseline else None)
        own = [Path(chosen.name), *earlier_results([json, csv, html], output_dir)]
        own += [each for each in (baseline, reference) if isinstance(each, Path)]
        with open_workers(jobs, scheduler, progress) as workers:
            # One model gains nothing from a worker of this computer, which would have to start.
            compilers = workers if scheduler else Pool(1)
            model, other = load_model(chosen, compilers).with_state(state), None
            if reference:
                limits = model.setup.scenario.limits
                other = load_reference(reference, limits, compilers).with_state(state)
            with (
                open_evaluation(model, request, own, other) as study,
                sample_files(study, outputs, csv, output_dir) as write,
            ):
                demands.check_possible(study)
                shown = ShownSamples(write)
                found = sum_up(
                    study,
                    study.answers(workers, progress),
                    demands,
                    rows,
                    shown.add if html else write,
                )
        if html:
            outputs.write(html, evaluation_page(found, shown).encode())
        rows.write(outputs, found.outline())
    return found
