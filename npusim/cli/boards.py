"""`npusim boards`"""

from typing import Annotated

from typer import Option

from npusim.cli import options


def command(
    target: options.TargetArgument,
    threshold_ms: Annotated[
        float | None, Option(metavar="X", help="Mark the boards that are this fast; fail if none.")
    ] = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    json_path: options.JsonOption = None,
    html: options.HtmlOption = None,
    jobs: options.JobsOption = None,
) -> None:
    """Try a model on every board: its latency, whether it fits, and why not."""
    from npusim.commands.boards import boards
    from npusim.report.boards import print_boards
    from npusim.report.progress import progress_bar

    settings = options.overrides(assignments, method, tensors, vela_options)
    with progress_bar() as bar:
        found = boards(
            target,
            settings,
            threshold_ms=threshold_ms,
            json=json_path,
            html=html,
            jobs=jobs,
            progress=bar,
        )
    options.finish(found, print_boards, json_path, html)
