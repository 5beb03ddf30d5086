"""`npusim.verify`"""

from typing import Annotated

from pydantic import Field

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
from npusim.errors import BadInput, KernelFailed
from npusim.files import Outputs
from npusim.simulator.target import Target
from npusim.studies.document import write_json
from npusim.studies.verify import Verified, verify_target


@checked
def verify(
    source: PathOrNetwork,
    compiled: File | None = None,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    inputs: Sources | None = None,
    runs: Annotated[int, Field(ge=0, le=1000)] = 8,
    json: File | None = None,
) -> Verified:
    """Find the first layer where the NPU leaves the reference."""
    settings = all_settings(settings, vela_options, method, tensors)
    names, values = names_or_values(inputs)
    with Outputs({"--json": json}) as outputs:
        target = Target.of(source).on(platform, npu, memory_mode, settings)
        try:
            found = verify_target(
                target.with_settings({"jobs.0.input": names}), compiled, runs, values
            )
        except KernelFailed as error:
            if runs:
                raise BadInput(f"{error}. To run only your own inputs, give --runs 0") from None
            raise
        write_json(outputs, json, found)
    return found
