"""`npusim.inspect`"""

from npusim.commands.arguments import (
    File,
    Name,
    Overrides,
    PathOrNetwork,
    Words,
    all_settings,
    checked,
)
from npusim.errors import BadInput
from npusim.files import Outputs
from npusim.formats.c_files import in_form_of
from npusim.simulator.target import Target, common_settings
from npusim.studies.document import write_json
from npusim.studies.inspection import Inspection, inspect_target


@checked
def inspect(
    target: PathOrNetwork,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    disassemble: bool = False,
    save: File | None = None,
    json: File | None = None,
) -> Inspection:
    """Show what a model holds and needs. With an NPU or platform, as compiled for it."""
    settings = all_settings(settings, vela_options, method, tensors)
    settings = common_settings(platform, npu, memory_mode, settings)
    with Outputs({"--json": json, "--save": save}) as outputs:
        found = inspect_target(Target.of(target), settings, disassemble=disassemble)
        if save and not found.binary:
            raise BadInput(f"{target}: it holds no model file that --save could write")
        if save:
            outputs.write(save, in_form_of(save, found.binary))
        if save and len(found.models) > 1:
            first = found.models[0]["name"]
            found.remarks.append(f"--save wrote only the first job's model, {first}")
        write_json(outputs, json, found)
    return found
