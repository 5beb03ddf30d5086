"""Find the CPU operators that ExecuTorch refuses or gets wrong, without running the program."""

from math import fmod
from typing import Any

import numpy as np

from firmware_model.executorch.executor import changing_values, kernels_of
from firmware_model.executorch.method import Call, Items, Method, TensorValue
from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.runtime.model import Model
from firmware_model.runtime.validation import FAULTS, cannot_run, describe
from npusim.findings import Finding, Kind, Severity, unchecked, verdict

_REPLACE = "export the model with that operator delegated or replaced"


def refused_arguments(method: Model) -> list[Finding]:
    """Try each kernel alone. One that fails on zeros and on ones is taken to fail on any values."""
    assert isinstance(method, Method)
    changing = changing_values(method)
    for operator, kernel in kernels_of(method):
        call: Call = operator.options
        listed = (method.values[each] for each in call.arguments)
        items = (item for each in listed if isinstance(each, Items) for item in each.values)
        if changing.intersection((*call.arguments, *items)):
            continue
        if _fault(method, call, kernel, 0) and (fault := _fault(method, call, kernel, 1)):
            detail = cannot_run(operator, method.subgraphs[0], fault)
            return [verdict(Kind.FIRMWARE, False, detail, _REPLACE)]
    return []


def core_findings(method: Model, has_helium: bool) -> list[Finding]:
    """Find the `cortex_m` operators that CMSIS-NN refuses or changes on this kind of core."""
    assert isinstance(method, Method)
    found: dict[tuple[str, Severity], Finding] = {}
    for operator, _ in kernels_of(method):
        if rule := _CORE_RULES.get(operator.name):
            where = describe(operator, method.subgraphs[0])
            try:
                finding = rule(where, has_helium, *_stand_ins(method, operator.options, None))
            except FAULTS:  # The kernel itself refuses such arguments.
                continue
            if finding:
                found.setdefault((operator.name, finding.severity), finding)
    return list(found.values())


def _linear(where: str, has_helium: bool, *arguments: Any) -> Finding | None:
    """Helium's kernel needs `kernel_sum`, and the others need the bias."""
    bias, kernel_sum = arguments[2:4]
    if has_helium and kernel_sum is None:
        cause = "was exported for a core without Helium, so CMSIS-NN refuses it here"
    elif not has_helium and kernel_sum is not None and bias is None:
        cause = "was exported for Helium, so it loses its bias on this core"
    else:
        return None
    return verdict(Kind.CMSIS_NN, False, f"{where} {cause}", "export it again for this CPU")


def _convolution(where: str, has_helium: bool, *arguments: Any) -> Finding | None:
    """Helium has a kernel for one row, `arm_convolve_1_x_n_s8`, which expects TFLite's padding."""
    image, weights, _, (*_, stride), (*_, padding), (*_, dilation), *_, out = arguments
    (_, channels, rows, columns), (_, height, width, depth) = image.shape, weights.shape
    is_one_row = rows == height == dilation == 1 and depth == channels and (width > 1 or padding)
    if not (has_helium and is_one_row and stride * channels % 4 == 0):
        return None
    fix = "pad its input with an operator of its own, to a length that the kernel's steps fill"
    total = (out.shape[3] - 1) * stride + width - columns
    if 2 * padding + fmod(total, 2) != total:
        return verdict(Kind.CMSIS_NN, False, f"CMSIS-NN refuses the padding of {where}", fix)
    detail = f"on Helium, CMSIS-NN can give wrong values at the ends of the row in {where}"
    return unchecked(Kind.CMSIS_NN, detail, fix) if stride > 1 and total else None


def _transposed(where: str, has_helium: bool, *arguments: Any) -> Finding | None:
    image, _, _, stride, padding = arguments[:5]
    if padding[0] % stride[0] == 0 or (image.shape[1] > 16 and max(stride) <= 2):
        return None
    detail = f"the CMSIS-NN that ExecuTorch 1.4 pins gives wrong values for the padding of {where}"
    return unchecked(Kind.CMSIS_NN, detail, "link a CMSIS-NN that has commit 4a8f5b5d")


_CORE_RULES = {
    "cortex_m::quantized_linear": _linear,
    "cortex_m::quantized_conv2d": _convolution,
    "cortex_m::quantized_transpose_conv2d": _transposed,
}


@np.errstate(all="ignore")
def _fault(method: Method, call: Call, kernel: Kernel, fill: int) -> Exception | None:
    try:
        kernel.compute(*_stand_ins(method, call, fill))
    except FAULTS as fault:
        return fault
    return None


def _stand_ins(method: Method, call: Call, fill: int | None) -> list[Any]:
    """Return a call's arguments, with `fill` in every tensor that is no constant.

    With None, a tensor has only its shape.
    """

    def made(number: int) -> Any:
        if not isinstance(value := method.values.get(number), TensorValue):
            return value
        tensor = method.subgraphs[0].tensors[value.number]
        if fill is None:
            array = np.broadcast_to(0, tensor.shape)
        elif tensor.data is None:
            array = np.full(tensor.shape, fill, tensor.dtype)
        else:
            array = np.frombuffer(bytearray(tensor.data), tensor.dtype).reshape(tensor.shape)
        return array.transpose(np.argsort(value.dim_order))

    values = map(made, call.arguments)
    return [list(map(made, each.values)) if isinstance(each, Items) else each for each in values]
