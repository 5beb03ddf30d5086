"""`npusim.calibrate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter

from npusim.commands.arguments import File, Name, Overrides, Words, checked
from npusim.config.vela_words import with_vela_options
from npusim.files import Outputs
from npusim.simulator.target import common_settings
from npusim.studies.calibrate import fit_platform
from npusim.studies.calibrate.platform_file import platform_text
from npusim.studies.calibrate.records import Calibration
from npusim.studies.document import write_json


def _files(value: Any) -> list[Path]:
    """Take one path, a list of them, or a list of pairs of a log and its model."""
    if isinstance(value, list | tuple):
        return [path for each in value for path in _files(each)]
    return [TypeAdapter(File).validate_python(value)]


@checked
def calibrate(
    measurements: Annotated[list[Path], PlainValidator(_files)],
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    output: File | None = None,
    json: File | None = None,
) -> Calibration:
    """Fit a platform file to measurements of your own board."""
    with Outputs({"--output": output, "--json": json}) as outputs:
        found = fit_platform(
            measurements,
            common_settings(platform, npu, memory_mode, with_vela_options(settings, vela_options)),
        )
        if found.passed:
            text = platform_text(found, output.parent if output else None)
            found = replace(
                found, platform_text=text, platform_file=str(output) if output else None
            )
            if output:
                outputs.write(output, text.encode(errors="replace"))
        write_json(outputs, json, found)
    return found
