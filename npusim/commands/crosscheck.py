"""`npusim.crosscheck`"""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated

from pydantic import Field

from npusim.commands.arguments import (
    Count,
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
from npusim.files import Outputs
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.crosscheck.counters import Tolerance
from npusim.studies.crosscheck.run import class_names, judge_log, open_log
from npusim.studies.crosscheck.summary import Summary
from npusim.studies.crosscheck.twin import twins_of
from npusim.studies.document import Rows

_MOST_PERCENT = 10**12


@checked
def crosscheck(
    log: File,
    target: PathOrNetwork | None = None,
    platform: Name | None = None,
    npu: str | None = None,
    memory_mode: str | None = None,
    settings: Overrides | None = None,
    *,
    vela_options: Words | None = None,
    method: str | None = None,
    tensors: File | None = None,
    inputs: Sources | None = None,
    expected: Sources | None = None,
    classes: File | None = None,
    keep_state: bool = False,
    tolerance_percent: float | None = None,
    tolerance_cycles: Annotated[int, Field(ge=0)] | None = None,
    beat_tolerance_percent: float | None = None,
    inferences: Count | None = None,
    baud: int = 115_200,
    idle_seconds: float = 10,
    json: File | None = None,
    on_listening: Callable[[], None] | None = None,
    keep_rows: bool = True,
) -> Summary:
    """Hold a board's log against the simulation, and say why they differ."""
    settings = all_settings(settings, vela_options, method, tensors)
    tolerance = Tolerance(tolerance_percent, tolerance_cycles, beat_tolerance_percent)
    if not all(
        0 <= (each or 0) <= _MOST_PERCENT for each in (tolerance.percent, tolerance.beat_percent)
    ):
        raise BadInput("a tolerance must be a percentage from 0, such as 5")
    given = platform, npu, memory_mode, settings or None, inputs, expected, classes
    if target is None and (
        keep_state or tolerance != Tolerance() or any(each is not None for each in given)
    ):
        raise BadInput("these options are for a simulation; give a model or scenario after the log")
    input_names, input_values = names_or_values(inputs)
    expected_names, expected_values = names_or_values(expected)
    own = {"jobs.0.input": input_names, "jobs.0.expected": expected_names}
    with (
        Outputs({"--json": json}) as outputs,
        closing(Rows("inferences", json, keep=keep_rows)) as rows,
    ):
        summary = Summary(rows)
        # A serial port is read from now on, so that nothing is lost while the model is compiled.
        logged = open_log(log, baud, idle_seconds, on_listening, summary)
        if target is not None:
            chosen = Target.of(target).on(platform, npu, memory_mode, settings)
            simulator = Simulator(chosen.with_settings(own))
            labels = class_names(classes, simulator) if classes else []
            summary.twins = twins_of(
                simulator, labels, input_values, expected_values, keep_state=keep_state
            )
        judge_log(summary, logged, tolerance, inferences)
        rows.write(outputs, summary.outline())
    return summary
