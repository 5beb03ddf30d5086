"""Where an expected output came from, if it is not what a healthy board gives."""

from typing import NamedTuple

import numpy as np

from npusim.studies.crosscheck import litert
from npusim.studies.crosscheck.records import Cause, Diagnosed
from npusim.studies.crosscheck.twin import Turn, Twin, Values
from npusim.studies.logs import LoggedInference, VerdictKind


class BadByte(NamedTuple):
    """The first byte at which the firmware found its output and the expected one to differ."""

    output: int
    offset: int
    expected: int
    network: int

    def within(self, outputs: Values) -> int | None:
        data = outputs.data[self.output] if self.output < len(outputs.data) else b""
        return data[self.offset] if self.offset < len(data) else None


def bad_byte(logged: LoggedInference) -> BadByte | None:
    for verdict in logged.verdicts:
        if verdict.kind is VerdictKind.EXPECTED_DATA:
            index, offset, expected, network = (
                int(verdict.fields[key]) for key in ("index", "offset", "expected", "network")
            )
            return BadByte(index, offset, expected & 0xFF, network & 0xFF)  # a char may be signed
    return None


def first_bad_byte(expected: Values, outputs: Values) -> BadByte | None:
    for index, (wanted, got) in enumerate(zip(expected.data, outputs.data, strict=True)):
        if wanted != got:
            at = int(np.argmax(np.frombuffer(wanted, np.uint8) != np.frombuffer(got, np.uint8)))
            return BadByte(index, at, wanted[at], got[at])
    return None


def origin(twin: Twin, turn: Turn, expected: Values | BadByte) -> Diagnosed:
    """For a board that agrees with the simulation. `expected` is whole, or the firmware's line."""
    whose = "in the firmware" if isinstance(expected, BadByte) else "given"
    candidates = litert.outputs_of(twin, turn)
    for kernels, outputs in candidates.items():
        if (
            first_bad_byte(outputs, turn.outputs) == expected
            if isinstance(expected, BadByte)
            else outputs.data == expected.data
        ):
            return Diagnosed(
                Cause.LITERT_ROUNDING,
                f"The expected output {whose} is what LiteRT's {kernels} give, and they round "
                "differently from TFLite Micro and the NPU. The board is right: take the expected "
                "output from npusim run --output-dir, or from TFLite Micro.",
            )
    if candidates:
        rest = "LiteRT does not give it either, so it is of another input or model"
    elif litert.can_run(twin):
        rest = "LiteRT could not be run on this model, to see whether it came from there"
    else:
        rest = "To see whether it came from LiteRT, give the uncompiled .tflite as the target"
    return Diagnosed(
        Cause.WRONG_EXPECTED,
        f"As far as the log shows, the board agrees with the simulation, and the expected output "
        f"{whose} does not. {rest}.",
    )
