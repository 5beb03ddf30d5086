"""`npusim.check`"""

from pathlib import Path

from npusim.commands.arguments import (
    File,
    Name,
    Overrides,
    PathOrNetwork,
    Words,
    all_settings,
    checked,
)
from npusim.config.sizes import parse_size
from npusim.files import Outputs
from npusim.simulator.target import Target
from npusim.studies.check import Checked, check_target
from npusim.studies.check.resolver import read_resolver
from npusim.studies.document import write_json


@checked
def check(
    target: PathOrNetwork,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    arena: int | float | str | None = None,
    operators: Path | Name | list[str] | tuple[str, ...] | set[str] | None = None,
    json: File | None = None,
) -> Checked:
    """Say whether a model will run on a board and, if not, what fixes it."""
    settings = all_settings(settings, vela_options, method, tensors)
    if not isinstance(operators, Path | str | None):
        operators = ",".join(operators)
    if isinstance(arena, float) and arena.is_integer():
        arena = int(arena)
    with Outputs({"--json": json}) as outputs:
        chosen = Target.of(target).on(platform, npu, memory_mode, settings)
        size = None if arena is None else parse_size(str(arena), "--arena")
        found = check_target(chosen, size, None if operators is None else read_resolver(operators))
        write_json(outputs, json, found)
    return found
