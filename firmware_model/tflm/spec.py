"""TFLite Micro, as the simulator sees it."""

from firmware_model.runtime.model import COPY
from firmware_model.runtime.spec import RuntimeSpec
from firmware_model.tflm.arena_use import arena_use
from firmware_model.tflm.interpreter import Interpreter
from firmware_model.tflm.support import RESOLVER_METHODS, host_findings


def _resolver_lines(names: list[str]) -> list[str]:
    calls = [f"resolver.{RESOLVER_METHODS[name]}();" for name in names if name in RESOLVER_METHODS]
    return [f"tflite::MicroMutableOpResolver<{len(names)}> resolver;", *calls]


TFLITE_MICRO = RuntimeSpec(
    Interpreter,
    arena_use,
    reads_file_in_place=True,
    host_findings=host_findings,
    built_in=frozenset({COPY}),
    how_to_register="register these in the firmware",
    registration=_resolver_lines,
)
