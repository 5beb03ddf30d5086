"""`npusim.export`"""

from pathlib import Path

from npusim.commands.arguments import (
    File,
    Name,
    Overrides,
    PathOrNetwork,
    Sources,
    Words,
    all_settings,
    checked,
    names_or_values,
)
from npusim.errors import BadInput
from npusim.files import Outputs, is_same
from npusim.simulator.target import Target
from npusim.studies.document import write_json
from npusim.studies.export import export_target
from npusim.studies.export.records import CONFIG, MODEL, README, TEST_VECTOR, Exported

_OPTION = "the export"


@checked
def export(
    target: PathOrNetwork,
    folder: File,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    inputs: Sources | None = None,
    json: File | None = None,
) -> Exported:
    """Write a model, a test vector and the firmware's settings as C headers, if `check` passes."""
    settings = all_settings(settings, vela_options, method, tensors)
    names, values = names_or_values(inputs)
    with Outputs({"--json": json}) as outputs:
        for name in MODEL, TEST_VECTOR, CONFIG, README:
            outputs.claim(_OPTION, folder / name)
        if (folder / README).exists() and not (folder / CONFIG).exists():
            raise BadInput(f"{folder / README} is not from an export; name another folder")
        chosen = Target.of(target).on(platform, npu, memory_mode, settings)
        found = export_target(chosen.with_settings({"jobs.0.input": names}), folder, values)
        for name, data in found.files.items():
            # The model may be the copy of the source that an earlier export left here.
            if not (isinstance(target, Path) and is_same(folder / name, target)):
                outputs.claim(_OPTION, folder / name)
                outputs.write(folder / name, data)
        write_json(outputs, json, found)
    return found
