"""The quantised kernels against ExecuTorch's own, where it is installed."""

from importlib import import_module

import numpy as np
import pytest

from firmware_model.executorch.operators import kernel_for
from tests.firmware_model.executorch.quantized_cases import (
    CORTEX_M,
    QUANTIZED,
    SCALAR_TYPES,
    cases,
)

torch = pytest.importorskip("torch")
schema = pytest.importorskip("executorch.exir.schema")

CASES = 40
# These are defined in floats in Python, and so may be one step from the C kernels that we follow.
ROUNDED_OTHERWISE = ("softmax", "quantized_avg_pool2d", "quantized_div")


def as_method(label, name, arguments, writes):
    """Return a method that makes one call. Its inputs are the tensors that the call only reads."""
    outputs = [position % len(arguments) for position in writes]
    values, inputs, planned_bytes = [], [], 0
    for position, value in enumerate(arguments):
        if isinstance(value, np.ndarray):
            order = [0, 1, 2, 3][: value.ndim] if value.flags.c_contiguous else [0, 2, 3, 1]
            place = schema.AllocationDetails(1, planned_bytes, 0)
            kind = schema.ScalarType(SCALAR_TYPES[value.dtype.name])
            static = schema.TensorShapeDynamism.STATIC
            values.append(schema.Tensor(kind, 0, [*value.shape], order, False, 0, 0, place, static))
            planned_bytes += value.nbytes + -value.nbytes % 16
            inputs += [] if position in outputs else [position]
        elif value is None:
            values.append(schema.Null())
        else:
            values.append((schema.Double if isinstance(value, float) else schema.Int)(value))
    values.append(schema.TensorList(outputs))
    returned = len(arguments) if len(outputs) > 1 else outputs[0]
    call = schema.Instruction(schema.KernelCall(0, [*range(len(arguments)), returned]))
    return schema.ExecutionPlan(
        name=label,
        container_meta_type=schema.ContainerMetadata("", ""),
        values=[schema.EValue(value) for value in values],
        inputs=inputs,
        outputs=outputs,
        chains=[schema.Chain([], [], [call], None)],
        operators=[schema.Operator(*name.split("."))],
        delegates=[],
        non_const_buffer_sizes=[0, planned_bytes],
    )


def as_torch(value):
    if not isinstance(value, np.ndarray):
        return value
    order = torch.contiguous_format if value.flags.c_contiguous else torch.channels_last
    return torch.from_numpy(value).clone(memory_format=order)


def spread(weights, down, across):
    """PyTorch has no dilated convolution of integers, so the gaps are filled with zeros."""
    count, height, width, depth = weights.shape
    wide = np.zeros((count, (height - 1) * down + 1, (width - 1) * across + 1, depth), np.int8)
    wide[:, ::down, ::across] = weights
    return wide


@pytest.mark.parametrize("name", QUANTIZED)
def test_a_quantized_decomposed_kernel_equals_the_one_in_executorchs_runtime(name):
    runtime = import_module("executorch.extension.pybindings.portable_lib")
    import_module("executorch.kernels.quantized")
    serialize = import_module("executorch.exir._serialize._program")
    kernel, calls = kernel_for(name), cases(name, CASES)
    methods = [as_method(str(n), name, call, kernel.writes) for n, call in enumerate(calls)]
    program = schema.Program(0, methods, [], [], [], schema.SubsegmentOffsets(0, [0]))
    data = bytes(serialize.serialize_pte_binary(serialize.PTEFile(program)))
    module = runtime._load_for_executorch_from_buffer(data)
    for method, arguments in zip(methods, calls, strict=True):
        expected = module.run_method(method.name, [as_torch(arguments[i]) for i in method.inputs])
        kernel.compute(*arguments)
        # A matrix product adds its floats in another order.
        tolerance = 1e-5 if "mixed" in name else 0
        for position, want in zip(method.outputs, expected, strict=True):
            np.testing.assert_allclose(arguments[position], want, 0, tolerance, err_msg=method.name)


@pytest.mark.parametrize("name", CORTEX_M)
def test_a_cortex_m_kernel_equals_its_python_definition(name):
    import_module("executorch.exir.passes._quant_patterns_and_replacements")
    import_module("executorch.backends.cortex_m.passes")
    short = name.removeprefix("cortex_m::").removesuffix(".out")
    if not hasattr(torch.ops.cortex_m, short):
        pytest.skip("this release of ExecuTorch does not have the operator")
    definition = getattr(torch.ops.cortex_m, short).default
    for seed, (*arguments, out) in enumerate(cases(name, CASES)):
        kernel_for(name).compute(*arguments, out)
        if short in ("quantized_conv2d", "quantized_depthwise_conv2d"):
            arguments[1], arguments[5] = spread(arguments[1], *arguments[5]), [1, 1]
        arguments = [as_torch(value) for value in arguments]
        if short.endswith("per_tensor"):
            arguments[-1] = {1: torch.int8, 2: torch.int16}[arguments[-1]]
        if len(definition._schema.arguments) > len(arguments):
            arguments.insert(4, False)  # The average pool gained ceil_mode after release 1.4.
        tolerance = int(short in ROUNDED_OTHERWISE)
        want = definition(*arguments).double()
        np.testing.assert_allclose(out, want, 0, tolerance, err_msg=str(seed))
