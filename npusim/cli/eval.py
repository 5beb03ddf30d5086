"""`npusim eval`"""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npusim.cli import options
from npusim.errors import BadInput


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
    labels: options.LabelsOption = None,
    classes: options.ClassesOption = None,
    min_top1: Annotated[
        float | None, Option(metavar="X", help="Fail below this share, from 0 to 1.")
    ] = None,
    min_auc: Annotated[
        float | None, Option(metavar="X", help="Fail below this AUC, from 0 to 1.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Fail if accuracy fell since this earlier JSON.")
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="MODEL", help="Compare with this model, such as the float one.")
    ] = None,
    cutoff: options.CutoffOption = None,
    scores_output: Annotated[
        int | None, Option(metavar="N", min=0, help="The output to judge, counted from 0.")
    ] = None,
    stream: options.StreamOption = False,
    clip_score: Annotated[
        str | None, Option(metavar="HOW", help="Score a clip by its steps' last, max or mean.")
    ] = None,
    state: Annotated[
        list[str] | None,
        Option(metavar="OUT:IN", help="Feed this output to this input at the next step."),
    ] = None,
    json_path: options.JsonOption = None,
    csv_path: options.CsvOption = None,
    html: options.HtmlOption = None,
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

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    files = {"labels": labels, "classes": classes, "json": json_path, "csv": csv_path, "html": html}
    demands = {"min_top1": min_top1, "min_auc": min_auc, "baseline": baseline}
    scoring = {"reference": reference, "cutoff": cutoff, "scores_output": scores_output}
    clips = {"stream": stream, "clip_score": clip_score, "state": list(map(_pair, state or ()))}
    asked = {"output_dir": output_dir, **files, **demands, **scoring, **clips}
    with progress_bar() as progress:
        running = {"jobs": jobs, "scheduler": scheduler, "progress": progress, "keep_rows": False}
        found = evaluate(target, dataset, *common, **asked, **running)
    options.finish(found, print_evaluation, json_path, csv_path, html)


def _pair(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch("([0-9]{1,9}):([0-9]{1,9})", text)):
        raise BadInput(f"--state {text}: write the numbers of an output and an input, as in 1:2")
    return int(match[1]), int(match[2])
