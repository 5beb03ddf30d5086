"""Hold the board against an expected output, and say where a wrong one came from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from npusim.findings import Finding, Kind, verdict
from npusim.inputs import Input
from npusim.logs import LoggedInference, LoggedTensor, VerdictKind
from npusim.result.checks import Tolerance, expected_check
from npusim.studies.crosscheck import litert, scores, tensors
from npusim.studies.crosscheck.records import Cause, Diagnosis
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Turn, Values


class BadByte(NamedTuple):
    """The first byte at which the firmware found its output and the expected one to differ."""

    output: int
    offset: int
    expected: int
    network: int

    def within(self, outputs: Values) -> int | None:
        data = outputs.data[self.output] if self.output < len(outputs.data) else b""
        return data[self.offset] if self.offset < len(data) else None


def board_checks(
    logged: LoggedInference,
    simulated: Values,
    wanted: Sequence[Input],
    allowed: Sequence[Tolerance],
) -> Iterator[Finding]:
    """The simulation stands in for what is not printed only if it agrees with what is."""
    expected = Values([each.array for each in wanted])
    for index, each in enumerate(wanted):
        seen = logged.outputs[index] if index < len(logged.outputs) else LoggedTensor()
        item, ours = f"expected output {index}", simulated.arrays[index]
        if not tensors.is_printed(seen):
            detail = "the log does not show this output, so the board's was not compared"
            yield verdict(Kind.EXPECTED, False, detail, "make the firmware print it", item=item)
        elif scores.lacks_classes(seen):
            detail = "the log does not show which class has which score"
            yield verdict(Kind.EXPECTED, False, detail, scores.NAME_CLASSES, item=item)
        elif seen.is_whole:
            board = np.frombuffer(seen.data, ours.dtype).reshape(ours.shape)
            yield expected_check(index, board, each.array, allowed[index], each.clipped)
        elif tensors.agrees(seen, simulated, index):
            check = expected_check(index, ours, each.array, allowed[index], each.clipped)
            if seen.crc32 is None and len(seen.values) < ours.size:
                partly = "the part that the board printed is the simulation's, of which "
                check = replace(check, detail=partly + check.detail)
            yield check
        elif not tensors.agrees(seen, expected, index):
            detail = tensors.difference(seen, expected, index, "expected")
            detail += "; too little is printed to allow a tolerance" * (not allowed[index].is_exact)
            yield verdict(Kind.EXPECTED, False, detail, item=item)
        elif each.clipped:
            yield expected_check(index, each.array, each.array, allowed[index], each.clipped)
        else:
            yield verdict(Kind.EXPECTED, True, "what the board printed is equal", item=item)


def bad_byte(logged: LoggedInference) -> BadByte | None:
    for said in logged.verdicts:
        if said.kind is VerdictKind.EXPECTED_DATA:
            index, offset, expected, network = (
                int(said.fields[key]) for key in ("index", "offset", "expected", "network")
            )
            return BadByte(index, offset, expected & 0xFF, network & 0xFF)  # a char may be signed
    return None


def first_bad_byte(expected: Values, outputs: Values) -> BadByte | None:
    for index, (wanted, got) in enumerate(zip(expected.data, outputs.data, strict=True)):
        if wanted != got:
            at = int(np.argmax(np.frombuffer(wanted, np.uint8) != np.frombuffer(got, np.uint8)))
            return BadByte(index, at, wanted[at], got[at])
    return None


def origin(twin: Twin, turn: Turn, expected: Values | BadByte) -> Diagnosis:
    """Say where an expected output came from, if the board and the simulation both differ."""
    whose = "in the firmware" if isinstance(expected, BadByte) else "given"
    candidates = litert.outputs_of(twin, turn)
    for kernels, outputs in candidates.items():
        if (
            first_bad_byte(outputs, turn.outputs) == expected
            if isinstance(expected, BadByte)
            else outputs.data == expected.data
        ):
            return Diagnosis(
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
    return Diagnosis(
        Cause.WRONG_EXPECTED,
        f"As far as the log shows, the board agrees with the simulation, and the expected output "
        f"{whose} does not. {rest}.",
    )
