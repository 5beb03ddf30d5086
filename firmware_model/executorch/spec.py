"""What ExecuTorch asks of a build: its memory pools, and the kernels to link."""

import shlex

from firmware_model.executorch.executor import BUILT_IN, Executor, unmodelled
from firmware_model.executorch.method import Method
from firmware_model.executorch.operators import kernel_for
from firmware_model.executorch.orders import refused_orders
from firmware_model.executorch.support import core_findings, refused_arguments
from firmware_model.runtime.arena import align
from firmware_model.runtime.model import Model
from firmware_model.runtime.spec import ArenaUse, RuntimeSpec
from npusim.findings import Finding, Kind, unchecked, verdict

_RANKED_BYTES = 16  # `topk` pairs each value along its axis with a 64-bit index.
# These are the kernels of ExecuTorch's portable library that npusim leaves out.
_LEFT_OUT = {
    f"aten::{name}"
    for name in (
        "convolution_backward", "masked_select", "max_pool2d_with_indices_backward",
        "native_dropout", "nonzero", "rand", "randn",
    )
}  # fmt: skip
_LIBRARIES = {"quantized_decomposed": "quantized_ops_lib", "cortex_m": "cortex_m_ops_lib"}


def _arena_use(model: Model, has_helium: bool) -> ArenaUse:
    assert isinstance(model, Method)
    pools = {"planned": sum(model.planned_bytes), "scratch": model.scratch_bytes}
    parts = pools | {"unplanned": model.unplanned_bytes}
    in_method_pool = sum(map(align, model.planned_bytes)) + model.unplanned_bytes
    needed_bytes = in_method_pool + model.table_bytes + _temp_pool_bytes(model)
    return ArenaUse(parts, sum(parts.values()), needed_bytes, pools)


def _temp_pool_bytes(method: Method) -> int:
    """The pool is emptied after each use. Of the kernels, only `topk` takes from it."""
    graph, uses = method.subgraphs[0], [method.scratch_bytes, method.lookup_bytes]
    for operator in graph.operators:
        if operator.name == "aten::topk" and operator.inputs:
            uses.append(_RANKED_BYTES * max(graph.tensors[operator.inputs[0]].shape, default=1))
    return align(max(uses))


def pool_bytes(method: Method, needed_bytes: int) -> dict[str, int]:
    """Share the arena out between the two allocators of Arm's example runner."""
    scratch_bytes = _temp_pool_bytes(method)
    return {
        "METHOD_ALLOCATOR": needed_bytes - scratch_bytes,
        "SCRATCH_TEMP_ALLOCATOR": scratch_bytes,
    }


def _declarations(model: Model, needed_bytes: int, fast_scratch_bytes: int) -> list[str]:
    """These are the settings of Arm's example runner."""
    assert isinstance(model, Method)
    sizes = pool_bytes(model, needed_bytes) | {"FAST_SCRATCH_TEMP_ALLOCATOR": fast_scratch_bytes}
    return [f"-DET_ARM_BAREMETAL_{pool}_POOL_SIZE={size}" for pool, size in sizes.items() if size]


def _host_findings(model: Model) -> list[Finding]:
    assert isinstance(model, Method)
    findings = [*model.findings, *refused_orders(model)]
    needed = EXECUTORCH.kernel_names(model)
    if absent := [name for name in needed if name.startswith("aten::") and _lacks(name)]:
        detail = f"ExecuTorch 1.4 has no portable kernel for {', '.join(absent[:20])}"
        fix = "replace that operator, or write its kernel and name it with --operators"
        findings.append(verdict(Kind.OPERATORS, False, detail, fix))
    if names := unmodelled(model):
        detail = f"npusim does not model {', '.join(names[:20])}, so it cannot run this program"
        findings.append(unchecked(Kind.OPERATORS, detail))
    detail = (
        f"the method's pool allows {model.table_bytes:,} bytes for ExecuTorch's own tables, "
        "which is an estimate. Arm's evaluation kit also takes room there for a copy of each input"
    )
    fix = "leave some room, or read method_allocator_used in the runner's log"
    return [*findings, unchecked(Kind.SIZES, detail, fix)]


def _lacks(kernel: str) -> bool:
    return kernel_for(kernel) is None and kernel.partition(".")[0] not in _LEFT_OUT


def _registration(kernels: list[str]) -> list[str]:
    spaces = {name.partition("::")[0] for name in kernels}
    lines = [library for space, library in _LIBRARIES.items() if space in spaces]
    portable = [name for name in kernels if name.partition("::")[0] not in _LIBRARIES]
    return lines + [shlex.quote(f"-DEXECUTORCH_SELECT_OPS_LIST={','.join(portable)}")] * bool(
        portable
    )


EXECUTORCH = RuntimeSpec(
    Executor,
    _arena_use,
    host_findings=_host_findings,
    core_findings=core_findings,
    trial_findings=refused_arguments,
    built_in=BUILT_IN,
    lacks=_lacks,
    kernel_name=lambda operator: ascii(operator.options.kernel)[1:-1],
    how_to_register="link these kernels into the ExecuTorch runtime",
    registration=_registration,
    declarations=_declarations,
)
