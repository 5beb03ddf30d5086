"""`npusim.boards`"""

from npusim.commands.arguments import (
    Count,
    File,
    Overrides,
    PathOrNetwork,
    Words,
    all_settings,
    checked,
)
from npusim.files import Outputs
from npusim.parallel import Progress, no_progress, open_workers
from npusim.report.page.boards import boards_page
from npusim.simulator.target import Target
from npusim.studies.boards.records import Boards
from npusim.studies.boards.run import try_boards
from npusim.studies.document import write_json


@checked
def boards(
    target: PathOrNetwork,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    threshold_ms: float | None = None,
    json: File | None = None,
    html: File | None = None,
    jobs: Count | None = None,
    progress: Progress = no_progress,
) -> Boards:
    """Try a model on every board: its latency, whether it fits, and why not."""
    settings = all_settings(settings, vela_options, method, tensors)
    if threshold_ms is not None:
        settings["threshold_ms"] = threshold_ms
    with Outputs({"--json": json, "--html": html}) as outputs:
        with open_workers(jobs, None, progress) as workers:
            found = try_boards(Target.of(target), settings, workers, progress)
        write_json(outputs, json, found)
        if html:
            outputs.write(html, boards_page(found).encode())
    return found
