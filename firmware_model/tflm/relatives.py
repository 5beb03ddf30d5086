"""The other runtimes of a `.tflite`: code generated from it, and LiteRT under Linux.

Both run the operators in the same order as TFLite Micro, so they share its interpreter.
"""

from dataclasses import replace
from typing import Any

from firmware_model.runtime.model import COPY, ETHOS_U, Model
from firmware_model.runtime.runner import Runner
from firmware_model.runtime.spec import ArenaUse, RuntimeSpec
from firmware_model.tflm.arena_use import arena_use
from firmware_model.tflm.spec import TFLITE_MICRO
from npusim.findings import Finding, Kind, note, unchecked

# Any implementation of these gives the same values, or can differ only in a tie of its rounding.
_CONVERSIONS = frozenset({COPY, ETHOS_U, "QUANTIZE", "DEQUANTIZE"})


def _without_records(model: Model, helium: bool) -> ArenaUse:
    parts = {name: n for name, n in arena_use(model, helium).parts.items() if name != "records"}
    return ArenaUse(parts, sum(parts.values()), sum(parts.values()))


def _generator_findings(model: Model) -> list[Finding]:
    """A generator calls CMSIS-NN, and has no more kernels than TFLite Micro has."""
    detail = "the arena is that of generated code, which has no interpreter"
    fix = 'if your firmware has TFLite Micro, set platform.runtime = "tflm-cmsis-nn"'
    findings = [*TFLITE_MICRO.host_findings(model), note(Kind.PLATFORM, detail, fix)]
    if names := _computing(model):
        detail = f"the code generator may lack a kernel that TFLite Micro has: {names}"
        findings.append(unchecked(Kind.OPERATORS, detail, "look in its list of operators"))
    return findings


def _start_litert(*arguments: Any) -> Runner:
    from firmware_model.tflm.interpreter import LiteRtInterpreter

    return LiteRtInterpreter(*arguments)


def _litert_findings(model: Model) -> list[Finding]:
    from firmware_model.tflm.support.litert import missing_kernels

    findings = missing_kernels(model)
    if names := _computing(model):
        detail = (
            "a board's optimised kernels can round otherwise than LiteRT's reference kernels, "
            f"which compute these here: {names}"
        )
        findings.append(unchecked(Kind.OUTPUTS, detail))
    return findings


def _litert_trial(model: Model) -> list[Finding]:
    from firmware_model.tflm.support.litert import refusals

    return refusals(model)


def _computing(model: Model) -> str:
    names = {operator.name[:60] for graph in model.subgraphs for operator in graph.operators}
    return ", ".join(sorted(names - _CONVERSIONS))


GENERATED = replace(
    TFLITE_MICRO,
    arena_use=_without_records,
    reads_file_in_place=False,
    host_findings=_generator_findings,
    built_in=frozenset({COPY, ETHOS_U}),
    registration=lambda names: [],
    declarations=lambda model, arena, fast_scratch: [],
)
LITERT = RuntimeSpec(
    _start_litert,
    host_findings=_litert_findings,
    trial_findings=_litert_trial,
    registration=lambda names: [],
)
