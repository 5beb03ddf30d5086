"""TFLite Micro, as the simulator sees it.

The kernels and the support tables are imported late, because `inspect` needs neither, and
nor does a model that runs wholly on the NPU.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.model import COPY, ETHOS_U, Model
from firmware_model.runtime.runner import Runner
from firmware_model.runtime.spec import ArenaUse, RuntimeSpec
from firmware_model.tflm.arena_use import arena_use
from firmware_model.tflm.methods import RESOLVER_METHODS
from npusim.findings import Finding


def _start(*arguments: Any) -> Runner:
    from firmware_model.tflm.interpreter import Interpreter

    return Interpreter(*arguments)


def _only_starts_the_npu(model: Model) -> bool:
    """Return whether the model has no host operator, and nothing that TFLite Micro cannot read."""
    return all(
        all(operator.name == ETHOS_U and not operator.appended for operator in graph.operators)
        and not any(tensor.appended for tensor in graph.tensors)
        for graph in model.subgraphs
    )


def _host_findings(model: Model, portable: frozenset[str]) -> list[Finding]:
    if _only_starts_the_npu(model):
        return []
    from firmware_model.tflm.support import host_findings

    return host_findings(model, portable)


def _core_findings(model: Model, has_helium: bool, portable: frozenset[str]) -> list[Finding]:
    if _only_starts_the_npu(model):
        return []
    from firmware_model.tflm.support import core_findings

    return core_findings(model, has_helium, portable)


def _lacks(name: str) -> bool:
    return name not in RESOLVER_METHODS


def _resolver_lines(names: list[str]) -> list[str]:
    calls = [f"resolver.{RESOLVER_METHODS[name]}();" for name in names if name in RESOLVER_METHODS]
    return [f"tflite::MicroMutableOpResolver<{len(names)}> resolver;", *calls]


@cache
def tflite_micro(portable: frozenset[str]) -> RuntimeSpec:
    """The operators in `portable` use no kernel of CMSIS-NN's."""
    return RuntimeSpec(
        _start,
        partial(arena_use, portable=portable),
        reads_file_in_place=True,
        host_findings=partial(_host_findings, portable=portable),
        core_findings=partial(_core_findings, portable=portable),
        built_in=frozenset({COPY}),
        lacks=_lacks,
        how_to_register="register these in the firmware",
        registration=_resolver_lines,
        declarations=lambda model, arena, _: [f"alignas(16) uint8_t tensor_arena[{arena}];"],
    )


TFLITE_MICRO = tflite_micro(frozenset())


def without_interpreter(arena_bytes: int | None) -> RuntimeSpec:
    """Describe generated code, which calls TFLite Micro's kernels and declares its own arena."""

    def declared(model: Model, has_helium: bool) -> ArenaUse:
        tensor_bytes = plan_arena(model).size_bytes
        size_bytes = max(arena_bytes or 0, tensor_bytes)
        parts = {"tensors": tensor_bytes, "records": size_bytes - tensor_bytes}
        return ArenaUse(parts, size_bytes, size_bytes)

    return replace(
        TFLITE_MICRO,
        arena_use=declared,
        reads_file_in_place=False,
        built_in=frozenset({COPY, ETHOS_U}),
        registration=lambda _: [],
        declarations=lambda *_: [],
    )
