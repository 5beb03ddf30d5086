"""What ExecuTorch asks of a build: its memory pools, and the kernels to link."""

import shlex
from collections.abc import Iterator

from firmware_model.executorch.executor import BUILT_IN, Executor, unmodelled
from firmware_model.executorch.method import Call, Items, Method, TensorValue
from firmware_model.executorch.operators import kernel_for
from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.runtime.arena import align
from firmware_model.runtime.model import Model
from firmware_model.runtime.spec import ArenaUse, RuntimeSpec
from firmware_model.runtime.validation import describe
from npusim.findings import Finding, Kind, unchecked, verdict

_LIBRARIES = {"quantized_decomposed": "quantized_ops_lib", "cortex_m": "cortex_m_ops_lib"}


def _arena_use(model: Model, has_helium: bool) -> ArenaUse:
    assert isinstance(model, Method)
    pools = {"planned": sum(model.planned_bytes), "scratch": model.scratch_bytes}
    parts = pools | {"unplanned": model.unplanned_bytes}
    in_method_pool = sum(map(align, model.planned_bytes)) + model.unplanned_bytes
    needed_bytes = in_method_pool + model.table_bytes + align(model.scratch_bytes)
    return ArenaUse(parts, sum(parts.values()), needed_bytes, pools)


def _declarations(use: ArenaUse, fast_scratch_bytes: int) -> list[str]:
    """These are the settings of Arm's example runner."""
    scratch_bytes = align(use.parts["scratch"])
    sizes = {
        "METHOD_ALLOCATOR": use.needed_bytes - scratch_bytes,
        "SCRATCH_TEMP_ALLOCATOR": scratch_bytes,
        "FAST_SCRATCH_TEMP_ALLOCATOR": fast_scratch_bytes,
    }
    return [f"-DET_ARM_BAREMETAL_{pool}_POOL_SIZE={size}" for pool, size in sizes.items() if size]


def _host_findings(model: Model) -> list[Finding]:
    assert isinstance(model, Method)
    findings = [*model.findings, *_refused_orders(model)]
    if names := unmodelled(model):
        detail = f"npusim does not model {', '.join(names[:20])}, so it cannot run this program"
        findings.append(unchecked(Kind.OPERATORS, detail))
    detail = (
        f"the method's pool allows {model.table_bytes:,} bytes for ExecuTorch's own tables, "
        "which is an estimate, and the scratch pool allows nothing for a kernel's temporaries"
    )
    fix = "leave some room, or read method_allocator_used in the runner's log"
    return [*findings, unchecked(Kind.SIZES, detail, fix)]


def _core_findings(model: Model, has_helium: bool) -> list[Finding]:
    """Helium's fully connected kernel needs `kernel_sum`, and the others need the bias."""
    assert isinstance(model, Method)
    for operator in model.subgraphs[0].operators:
        if operator.name == "cortex_m::quantized_linear" and len(operator.options.arguments) > 3:
            bias, kernel_sum = (model.values[n] for n in operator.options.arguments[2:4])
            if has_helium and kernel_sum is None:
                detail = "was exported for a core without Helium, so CMSIS-NN refuses it here"
            elif not has_helium and kernel_sum is not None and bias is None:
                detail = "was exported for Helium, so it loses its bias on this core"
            else:
                continue
            fix = "export it again for this CPU"
            return [verdict(Kind.CMSIS_NN, False, f"{operator.name} {detail}", fix)]
    return []


def _refused_orders(method: Method) -> Iterator[Finding]:
    graph = method.subgraphs[0]
    for operator in (each for each in graph.operators if each.name not in BUILT_IN):
        if (kernel := kernel_for(operator.options.kernel)) is None:
            continue
        alike = _orders(method, operator.options, kernel.same_order)
        plain = _orders(method, operator.options, kernel.plain_order)
        is_mixed = len(set(map(_is_plain, alike))) > 1
        is_refused = is_mixed or not all(map(_is_plain, plain))
        if is_refused or _is_misread(method, operator.options, kernel):
            fault = "refuses" if is_refused else "gives wrong values for"
            cause = "tensors of mixed dim orders" if is_mixed else "a channels-last tensor"
            detail = f"ExecuTorch's kernel {fault} {cause} in {describe(operator, graph)}"
            fix = "export the model with contiguous tensors there, or delegate that operator"
            yield verdict(Kind.OPERATORS, False, detail, fix)
            return


def _is_misread(method: Method, call: Call, kernel: Kernel) -> bool:
    """Axes of size 1 make no difference to where an element lies."""
    tensors = _tensors(method, call, kernel.misread_order)
    if kernel.axis is not None and len({tensor.dim_order for tensor in tensors}) == 1:
        dims = [method.values[number] for number in call.arguments[kernel.axis :][:1]]
        if dims in ([0], [-len(tensors[0].dim_order)]):
            return False
    for number, order in tensors:
        sizes = method.subgraphs[0].tensors[number].shape
        if not _is_plain(tuple(axis for axis, size in zip(order, sizes, strict=True) if size > 1)):
            return True
    return False


def _orders(method: Method, call: Call, positions: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [tensor.dim_order for tensor in _tensors(method, call, positions)]


def _tensors(method: Method, call: Call, positions: tuple[int, ...]) -> list[TensorValue]:
    count = len(call.arguments)
    values = [method.values[call.arguments[n]] for n in positions if -count <= n < count]
    lists = [each.values for each in values if isinstance(each, Items)]
    values += [method.values.get(item) for items in lists for item in items]
    return [each for each in values if isinstance(each, TensorValue)]


def _is_plain(order: tuple[int, ...]) -> bool:
    return list(order) == sorted(order)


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
    core_findings=_core_findings,
    built_in=BUILT_IN,
    kernel_name=lambda operator: ascii(operator.options.kernel)[1:-1],
    how_to_register="link these kernels into the ExecuTorch runtime",
    registration=_registration,
    declarations=_declarations,
)
