"""The portable operators against PyTorch's kernels and ExecuTorch's, where those are installed.

ExecuTorch's runtime for a PC replaces a few portable kernels with optimised ones.
"""

from functools import cache

import numpy as np
import pytest

from firmware_model.executorch.operators.portable import KERNELS
from tests.support.portable_cases import CASES

torch = pytest.importorskip("torch")

CHANNELS_LAST = [0, 2, 3, 1]


def each_case(wanted=lambda case: True):
    numbers = [pytest.param(n, id=f"{c.name}-{n}") for n, c in enumerate(CASES) if wanted(c)]
    return pytest.mark.parametrize("number", numbers)


def each_tensor(change, value):
    if isinstance(value, list | tuple):
        return [each_tensor(change, item) for item in value]
    return change(value) if isinstance(value, np.ndarray | torch.Tensor) else value


def tensors_in(value):
    found = []
    each_tensor(found.append, value)
    return found


def operator(name):
    namespace, _, rest = name.partition("::")
    if namespace == "dim_order_ops":
        pytest.importorskip("executorch.exir.passes.dim_order_ops_registry")
    base, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), base)
    return packet, getattr(packet, overload or "default")


@cache
def in_torch(number):
    """Return the case's arguments in the schema's order, before and after PyTorch's kernel."""
    case = CASES[number]
    packet, overload = operator(case.name)
    schema = overload._schema.arguments
    inputs = [a for a in schema if not a.is_out]
    values = [*case.arguments, *(a.default_value for a in inputs[len(case.arguments) :])]

    def call(function, values, **keywords):
        values = each_tensor(lambda x: torch.from_numpy(x.copy()), values)
        named = dict(zip(schema, values, strict=False))
        keywords = {a.name: value for a, value in named.items() if a.kwarg_only} | keywords
        result = function(*(value for a, value in named.items() if not a.kwarg_only), **keywords)
        return each_tensor(torch.Tensor.numpy, result), each_tensor(torch.Tensor.numpy, values)

    # The functional form tells the outputs' shapes and types.
    results, _ = call(packet, values, **{"dtype": getattr(torch, case.dtype)} if case.dtype else {})
    blanks = each_tensor(lambda x: np.full(x.shape, 77).astype(x.dtype), results)
    values += {0: [], 1: [blanks]}.get(len(schema) - len(inputs), blanks)
    if case.name.startswith("dim_order_ops::_empty"):
        return values, values  # Its `out` form cannot be called in Python, and writes nothing.
    return values, call(overload, values)[1]


def written(name, arguments):
    return tensors_in([arguments[position] for position in KERNELS[name].writes])


def computed(name, arguments, layout=np.copy):
    arguments = each_tensor(layout, arguments)
    KERNELS[name].compute(*arguments)
    return arguments


def assert_close(ours, theirs):
    for got, wanted in zip(tensors_in(ours), tensors_in(theirs), strict=True):
        tolerance = {"float16": 2e-3, "float32": 4e-6, "complex64": 4e-6, "float64": 1e-12}
        if error := tolerance.get(wanted.dtype.name):
            np.testing.assert_allclose(got, wanted, rtol=error, atol=error, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


@each_case(lambda case: case.as_in_torch)
def test_a_kernel_agrees_with_pytorch_in_any_layout(number):
    name = CASES[number].name
    before, after = in_torch(number)
    assert_close(computed(name, before), after)
    assert_close(computed(name, before, lambda x: x.copy("F")), after)
    if effort := KERNELS[name].effort:
        assert all(isinstance(amount, int) and amount >= 0 for amount in effort(*before))


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_writes_what_its_schema_says(name):
    schema = operator(name)[1]._schema.arguments
    outputs = [i for i, a in enumerate(schema) if a.is_out] or [0]
    assert [position % len(schema) for position in KERNELS[name].writes] == outputs


@each_case()
def test_an_output_of_another_shape_is_refused(number):
    name = CASES[number].name
    arguments = each_tensor(np.copy, in_torch(number)[0])
    position = KERNELS[name].writes[0]
    if position and any(x.size for x in written(name, arguments)):
        arguments[position] = each_tensor(lambda x: np.stack([x, x]), arguments[position])
        with pytest.raises(ValueError):
            KERNELS[name].compute(*arguments)


def damaged(value):
    yield None
    if isinstance(value, list):
        yield from ([], value * 2)
        for index, item in enumerate(value):
            yield from ([*value[:index], bad, *value[index + 1 :]] for bad in damaged(item))
    elif isinstance(value, np.ndarray):
        yield from (3, value.ravel(), value[None], value.ravel()[:0], value != 0)
        yield np.full(value.shape, 2**40)
    else:
        yield from (0, -1, -(2**31), 2**31 - 1, 2**63 - 1, 1e30, np.nan, "?", [1], np.zeros(2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KERNELS)
def test_wild_arguments_are_refused_or_harmless(name):
    kernel, refusals = KERNELS[name], 0
    for number in [n for n, case in enumerate(CASES) if case.name == name][:3]:
        arguments = in_torch(number)[0]
        for position, value in enumerate(arguments):
            for bad in damaged(value):
                wild = [*arguments[:position], bad, *arguments[position + 1 :]]
                for function in filter(None, (kernel.effort, kernel.compute)):
                    try:
                        function(*each_tensor(np.copy, wild))
                    except ValueError:
                        refusals += 1
    assert refusals


def in_executorch(name, arguments, channels_last=()):
    """Run a program of one instruction, with the tensors at those positions channels-last."""
    runtime = pytest.importorskip("executorch.extension.pybindings.portable_lib")
    from executorch.exir import schema
    from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
    from executorch.exir.tensor import scalar_type_enum

    values, given, places = [], [], {}
    planned_bytes = 16

    def emit(value, last):
        nonlocal planned_bytes
        match value:
            case np.ndarray():
                order = CHANNELS_LAST if last and value.ndim == 4 else [*range(value.ndim)]
                source = torch.from_numpy(value)
                tensor = torch.empty_permuted(value.shape, order, dtype=source.dtype).copy_(source)
                item = schema.Tensor(
                    scalar_type=scalar_type_enum(tensor.dtype),
                    storage_offset=0,
                    sizes=list(value.shape),
                    dim_order=order,
                    requires_grad=False,
                    layout=0,
                    data_buffer_idx=0,
                    allocation_info=schema.AllocationDetails(1, planned_bytes, 0),
                    shape_dynamism=schema.TensorShapeDynamism.STATIC,
                )
                planned_bytes += 16 * (value.nbytes // 16 + 1)
                places[id(value)] = len(values)
                given.append((len(values), tensor))
            case list() if name.startswith("aten::index") and tensors_in(value):
                item = schema.OptionalTensorList([emit(x, last) for x in value])
            case [np.ndarray(), *_]:
                item = schema.TensorList([emit(x, last) for x in value])
            case [float(), *_]:
                item = schema.DoubleList(value)
            case list():
                item = schema.IntList([emit(x, last) for x in value])
            case None:
                item = schema.Null()
            case _:
                kinds = {
                    bool: schema.Bool,
                    int: schema.Int,
                    float: schema.Double,
                    str: schema.String,
                }
                item = kinds[type(value)](value)
        values.append(schema.EValue(item))
        return len(values) - 1

    arguments = each_tensor(np.copy, arguments)
    last = {position % len(arguments) for position in channels_last}
    numbers = [emit(value, position in last) for position, value in enumerate(arguments)]
    outputs = [places[id(x)] for x in written(name, arguments)]
    values.append(schema.EValue(schema.TensorList(outputs)))
    returned = outputs[0] if len(outputs) == 1 else len(values) - 1
    call = schema.Instruction(schema.KernelCall(0, [*numbers, returned]))
    base, _, overload = name.partition(".")
    plan = schema.ExecutionPlan(
        name="forward",
        container_meta_type=schema.ContainerMetadata("", ""),
        values=values,
        inputs=[number for number, _ in given],
        outputs=outputs,
        chains=[schema.Chain([], [], [call], None)],
        operators=[schema.Operator(base, overload)],
        delegates=[],
        non_const_buffer_sizes=[0, planned_bytes],
    )
    program = schema.Program(
        0, [plan], [schema.Buffer(b"")], [], [], schema.SubsegmentOffsets(0, [])
    )
    data = bytes(serialize_pte_binary(PTEFile(program)))
    module = runtime._load_for_executorch_from_buffer(data)
    return [x.numpy() for x in module.forward([tensor for _, tensor in given])]


@each_case(lambda case: case.in_runtime)
def test_a_kernel_agrees_with_executorch(number):
    name = CASES[number].name
    before, _ = in_torch(number)
    assert_close(written(name, computed(name, before)), in_executorch(name, before))


def passes_as_channels_last(case):
    kernel = KERNELS[case.name]
    ranks = {x.ndim for x in tensors_in(case.arguments)}
    return case.in_runtime and ranks == {4} and not (kernel.plain_order or kernel.misread_order)


@each_case(passes_as_channels_last)
def test_a_kernel_with_no_rule_against_channels_last_is_right_for_it_in_executorch(number):
    name = CASES[number].name
    before, _ = in_torch(number)
    if any(x.ndim != 4 for x in written(name, before)):
        pytest.skip("its output cannot be channels-last")
    theirs = in_executorch(name, before, channels_last=range(len(before)))
    assert_close(written(name, computed(name, before)), theirs)
