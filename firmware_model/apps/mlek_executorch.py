"""The lines of the evaluation kit's runner that are its own when it is built for ExecuTorch."""

from collections.abc import Iterator
from math import prod

from firmware_model.apps.program import Program
from firmware_model.log import kit_info

# These are the settings of the runner for the Corstone-300. A pool that is too small is enlarged.
_MODEL_AT, _MODEL_BYTES = 0x9000_0000, 32 << 20
_METHOD_POOL_BYTES = 2 << 20
_TEMP_POOL_AT, _TEMP_POOL_BYTES = 0x9400_0000, 32 << 20
_POINTER_BYTES = 4
# The runner calls int8, int64 and bool "unknown". Other types are assumed to fare alike.
_TYPES = {"int32": "int32", "float32": "fp32"}


def _log(level: str, place: str, text: str) -> str:
    return f"{level} [ExecuTorch: {place}()] {text}\n"


def setting_up(program: Program, pool_address: int) -> str:
    method = program.method
    method_pool = f"Base: {pool_address:#x}, size: {_method_pool_bytes(program)} bytes"
    temp_pool = f"Base: {_TEMP_POOL_AT:#x}, size: {_temp_pool_bytes(program)} bytes"
    return kit_info(
        "Initialising ExecuTorch runtime",
        f"Model pointer: {_MODEL_AT:#x}",
        f"Model PTE file loaded. Size: {max(_MODEL_BYTES, len(program.data))} bytes.",
        f"Model buffer loaded, has {program.method_count} methods",
        f'Method found "{method.method}"',
        f"Setting up method allocator pool. {method_pool}.",
        *(
            f"Setting up planned buffer {n}, size {size}."
            for n, size in enumerate(method.planned_bytes)
        ),
        f"Total planned memory allocated: {program.planned_bytes} bytes",
        f"Setting up temporary allocator pool. {temp_pool}.",
    )


def loaded(program: Program) -> str:
    method, blobs = program.method, (each.blob for each in program.delegates.values())
    addresses = (_MODEL_AT + program.data.find(blob) for blob in blobs)
    text = "".join(_log("I", "EthosUBackend.cpp:122 init", f"data:{at:#x}") for at in addresses)
    text += kit_info(
        f"Method memory allocated: {method.table_bytes} bytes",
        f"Method {method.method} loaded.",
        "Preparing inputs...",
        f"Inputs allocated: {_input_bytes(program)} bytes.",
        f"Preparing outputs; count: {len(method.outputs)}",
        "Outputs prepared",
        *_tensors(program),
        *_instructions(program),
    )
    return (
        text
        + _memory(program, program.method.lookup_bytes)
        + kit_info("Model initialisation complete")
    )


def memory_after_running(program: Program) -> str:
    return _memory(program, max(program.method.lookup_bytes, program.method.scratch_bytes))


def allocation_failed(program: Program) -> str:
    failed = f'Loading of method "{program.method.method}" failed with status 0x21'
    return kit_info(failed) + "ERROR - Failed to initialise model\n"


def invoke_failed(program: Program) -> str:
    text = _log("E", "EthosUBackend.cpp:331 execute", "Ethos-U invocation failed error (-1)")
    if len(program.delegates) == 1:  # Of several, it is not known here which one failed.
        failed = f"CALL_DELEGATE execute failed at instruction {min(program.delegates)}: 0x23"
        text += _log("E", "method.cpp:1421 execute_instruction", failed)
    return text + "ERROR - Inference failed.\n" + memory_after_running(program)


def _tensors(program: Program) -> Iterator[str]:
    graph = program.method.subgraphs[0]
    for heading, numbers in ("input tensors: ", graph.inputs), ("output tensors:", graph.outputs):
        yield f"Number of {heading} {len(numbers)}"
        for number in numbers:
            tensor = graph.tensors[number]
            yield f"Tensor: {tensor.size_bytes} bytes; {prod(tensor.shape)} elements"
            yield f"\tShape:\t{program.sizes(number)}"
            yield f"\tType:\t{_TYPES.get(tensor.dtype.name, 'unknown')}"


def _instructions(program: Program) -> Iterator[str]:
    yield f"Number of operators: {len(program.kernels)}"
    for number, kernel in enumerate(program.kernels):
        name, _, overload = kernel.partition(".")
        yield f"\tOperator {number}: {name}.{overload}"
    yield "Delegate calls:"
    calls = [f"\tInst {number}: {each.backend}" for number, each in program.delegates.items()]
    yield from calls or ["\t(none)"]
    if calls:
        mode = program.method.memory_mode
        yield f"NPU memory mode: {mode}" if mode else "Unable to infer NPU memory mode."


def _memory(program: Program, temp_peak_bytes: int) -> str:
    used = _used_bytes(program)
    return kit_info(
        f"\tMethod memory: Used: {used}; Peak: {used}; Available: {_method_pool_bytes(program)}",
        f"\tTemp memory: Used: 0; Peak: {temp_peak_bytes}; Available: {_temp_pool_bytes(program)}",
    )


def _input_bytes(program: Program) -> int:
    """The kit gives each input a buffer of its own, even though the program plans one."""
    return sum(_POINTER_BYTES + tensor.size_bytes for tensor in program.method.inputs)


def _used_bytes(program: Program) -> int:
    return program.planned_bytes + program.method.table_bytes + _input_bytes(program)


def _method_pool_bytes(program: Program) -> int:
    return max(_METHOD_POOL_BYTES, _used_bytes(program))


def _temp_pool_bytes(program: Program) -> int:
    return max(_TEMP_POOL_BYTES, program.method.scratch_bytes)
