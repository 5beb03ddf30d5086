"""Find the kernels that refuse their tensors' dim orders, or silently misread them."""

from collections.abc import Iterator

from firmware_model.executorch.executor import kernels_of
from firmware_model.executorch.method import Call, Items, Method, TensorValue
from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.runtime.validation import describe
from npusim.findings import Finding, Kind, verdict


def refused_orders(method: Method) -> Iterator[Finding]:
    graph = method.subgraphs[0]
    for operator, kernel in kernels_of(method):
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
