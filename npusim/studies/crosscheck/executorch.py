"""The causes of ExecuTorch's errors, with the fixes that apply to its runtime and its pools."""

from collections.abc import Iterator, Sequence

from npusim.logs import Fault, FaultKind, Pool, Runtime, Stage
from npusim.studies.crosscheck.records import Cause, Diagnosis, quoted, quoting

_MOST_OPERATORS_NAMED = 20
_SIZES = "npusim check gives the size needed."
_POOLS = {
    Pool.METHOD: (
        "The method allocator is too small. It holds the planned buffers, the loaded method and "
        "the inputs."
    ),
    Pool.TEMP: (
        "The temp allocator (temp_allocator) is too small. It holds a delegate's scratch and the "
        "kernels' temporaries."
    ),
    Pool.PLANNED_FAST: "The pool for the planned buffer with mem_id 3 is too small, or absent.",
    Pool.FILES: "The pool for the model and the inputs that semihosting reads is too small.",
    Pool.PLANNED: "A planned buffer is smaller than the method's memory plan.",
}
_RUNNER_FIXES = {
    Pool.METHOD: f"Raise ET_ARM_BAREMETAL_METHOD_ALLOCATOR_POOL_SIZE; {_SIZES}",
    Pool.TEMP: f"Raise ET_ARM_BAREMETAL_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE; {_SIZES}",
    Pool.PLANNED_FAST: "Set ET_ARM_BAREMETAL_PLANNED_FAST_MEMORY_SIZE to at least its size.",
    Pool.FILES: "Raise ET_ARM_BAREMETAL_SEMIHOSTING_FILE_ALLOCATOR_POOL_SIZE.",
    Pool.PLANNED: "Give each buffer the size that MethodMeta::memory_planned_buffer_size returns.",
}
_KIT_FIXES = _RUNNER_FIXES | {
    Pool.METHOD: f"Raise the use case's ACTIVATION_BUF_SZ; {_SIZES}",
    Pool.TEMP: f"Enlarge the temporary allocator pool in the kit's build; {_SIZES}",
}
_ALIGN_PROGRAM = "Put the .pte on 16 bytes: declare its array with alignas(16), or move it."
_ALIGN_REGIONS = {
    1: (
        "Base 1 is the scratch, which comes from the temp allocator. Declare that pool with "
        "alignas(16), and align the allocation too: allocate(size, 16) in EthosUBackend.cpp."
    ),
    2: "Base 2 is the fast scratch. Declare the array of ethosu_fast_scratch with alignas(16).",
}
_LINK = (
    "Link the kernels: quantized_ops_lib for quantized_decomposed, cortex_m_ops_lib for cortex_m, "
    "and the others by building with this .pte or naming them in EXECUTORCH_SELECT_OPS_LIST. "
    "npusim check lists all that the program needs."
)
_SAME_RELEASE = "Export the program and build the runtime from the same release of ExecuTorch."
_PTD = "Give load_method the .ptd that was exported with it, or export with no external constants."
_DRIVER = (
    "The backend gives this status for any failure. Check that the program was exported for the "
    "board's NPU, and build the driver with its logging on."
)
_ADVICE = {
    FaultKind.FAST_MEMORY: (
        Cause.FAST_MEMORY,
        "Raise ET_ARM_BAREMETAL_FAST_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE, or export with a memory "
        "mode whose arena_cache_size fits it.",
    ),
    FaultKind.MISSING_BACKEND: (
        Cause.MISSING_BACKEND,
        "Link that backend's library with --whole-archive, or the linker drops its registration. "
        "The Ethos-U's is executorch_delegate_ethos_u.",
    ),
    FaultKind.EXTERNAL_DATA: (
        Cause.EXTERNAL_DATA,
        f"The program keeps tensors in a .ptd, which Arm's runners never open. {_PTD}",
    ),
    FaultKind.NO_SUCH_NPU: (
        Cause.DRIVER_INIT,
        "No driver is registered for the NPU that the program was exported for. Call ethosu_init "
        "first, and check the target in the compile spec.",
    ),
    FaultKind.BUFFER_MISMATCH: (
        Cause.BUFFER_MISMATCH,
        "The inputs do not fit the method's tensors; npusim inspect lists those.",
    ),
}
# The names and numbers are those of ExecuTorch's runtime/core/error.h.
_NO_MEMORY, _INVALID_PROGRAM, _NO_BACKEND_MEMORY = 0x21, 0x23, 0x31
_STATUSES = {
    0x01: ("Internal", Cause.RUNTIME_ERROR, f"the runtime contradicts itself. {_SAME_RELEASE}"),
    0x02: (
        "InvalidState",
        Cause.RUNTIME_ERROR,
        "something was used before it was set up. Check that the method has loaded, and has its "
        "planned buffers and any .ptd.",
    ),
    0x03: ("EndOfMethod", Cause.RUNTIME_ERROR, "step() was called after the last instruction."),
    0x04: ("AlreadyLoaded", Cause.RUNTIME_ERROR, "the firmware loads the same thing twice."),
    0x10: (
        "NotSupported",
        Cause.NOT_SUPPORTED,
        "this build of the runtime lacks something that the program uses, such as a type, a "
        f"dynamic shape or a dim order. {_SAME_RELEASE}",
    ),
    0x11: (
        "NotImplemented",
        Cause.NOT_SUPPORTED,
        f"this release of the runtime lacks something that the program uses. {_SAME_RELEASE}",
    ),
    0x12: (
        "InvalidArgument",
        Cause.RUNTIME_ERROR,
        "a call got a value that it cannot take. Check the method's name, and that every input is "
        "set with the type and shape that npusim inspect lists.",
    ),
    0x13: (
        "InvalidType",
        Cause.RUNTIME_ERROR,
        "a value has the wrong type. Check the inputs against those that npusim inspect lists.",
    ),
    0x14: (
        "OperatorMissing",
        Cause.MISSING_OPERATOR,
        f"the firmware lacks a kernel that the program calls. {_LINK}",
    ),
    0x15: (
        "RegistrationExceedingMaxKernels",
        Cause.RUNTIME_ERROR,
        "more kernels are linked than the registry holds. Link fewer, or raise MAX_KERNEL_NUM.",
    ),
    0x16: (
        "RegistrationAlreadyRegistered",
        Cause.RUNTIME_ERROR,
        "two libraries register the same kernel. Link only one of them.",
    ),
    0x20: (
        "NotFound",
        Cause.MISSING_BACKEND,
        "the program needs a backend or named data that the firmware lacks. Link "
        "executorch_delegate_ethos_u with --whole-archive, and give any .ptd.",
    ),
    0x22: (
        "AccessFailed",
        Cause.RUNTIME_ERROR,
        "a file could not be read. Check the paths of the program and its inputs.",
    ),
    _INVALID_PROGRAM: (
        "InvalidProgram",
        Cause.INVALID_MODEL,
        "the runtime cannot read the program. Check that the whole .pte was flashed, at the "
        "address that the firmware reads, and that a .bpte has a runner built with ET_BUNDLE_IO.",
    ),
    0x24: (
        "InvalidExternalData",
        Cause.EXTERNAL_DATA,
        f"the program's external tensors are absent, or are another program's. {_PTD}",
    ),
    0x25: (
        "OutOfResources",
        Cause.RUNTIME_ERROR,
        "the runtime has run out of something other than a pool, such as room in a fixed table.",
    ),
    0x30: (
        "DelegateInvalidCompatibility",
        Cause.BACKEND_INIT,
        f"the backend cannot run this version of the delegate. {_SAME_RELEASE}",
    ),
    0x32: (
        "DelegateInvalidHandle",
        Cause.RUNTIME_ERROR,
        "the delegate's handle is not valid. Check that nothing overwrites the heap or the method "
        "allocator's pool.",
    ),
}
_POOL_OF_STAGE = {
    **dict.fromkeys((Stage.METHOD, Stage.BACKEND, Stage.INPUTS), Pool.METHOD),
    **dict.fromkeys((Stage.KERNEL, Stage.DELEGATE, Stage.EXECUTION), Pool.TEMP),
}


def own_advice(fault: Fault, faults: Sequence[Fault], runtime: Runtime) -> Diagnosis | None:
    """Diagnose a fault whose fix is ExecuTorch's own. `faults` are all those of the inference."""
    said = quoted(fault)
    match fault.kind:
        case FaultKind.ALLOCATION:
            return _full_pool(said, faults, runtime)
        case FaultKind.MISALIGNED:
            advice = _ALIGN_REGIONS.get(int(fault.fields.get("region", 0)), _ALIGN_PROGRAM)
            return quoting(fault, Cause.MISALIGNED, advice)
        case FaultKind.MISSING_OPERATOR:
            names = (str(each.fields["operator"]) for each in faults if each.kind is fault.kind)
            others = list(dict.fromkeys(names))[1:_MOST_OPERATORS_NAMED]
            also = f" It also lacks {', '.join(others)}." * bool(others)
            return Diagnosis(Cause.MISSING_OPERATOR, f"{said}{also} {_LINK}")
        case kind if kind in _ADVICE:
            return quoting(fault, *_ADVICE[kind])
    return None


def last_words(faults: Sequence[Fault], runtime: Runtime) -> Iterator[Diagnosis]:
    """Where no line names the cause, the first status or abort does. Later ones only pass it on."""
    for fault in faults:
        if fault.kind is FaultKind.ABORT:
            yield Diagnosis(Cause.RUNTIME_ERROR, f'The firmware aborted with "{fault.text}".')
            return
        if fault.kind is FaultKind.STATUS and "status" in fault.fields:
            yield _status(fault, faults, runtime)
            return


def _status(fault: Fault, faults: Sequence[Fault], runtime: Runtime) -> Diagnosis:
    status, stage = int(fault.fields["status"]), fault.fields["stage"]
    reason = fault.fields.get("reason")
    said = f'"{fault.text}", after "{reason}".' if reason else f'"{fault.text}".'
    if status in (_NO_MEMORY, _NO_BACKEND_MEMORY):
        if stage is Stage.BACKEND:
            said += " The backend takes its handle from the heap, so check that first. Otherwise:"
        return _full_pool(said, faults, runtime)
    unknown = ("not a known status", Cause.RUNTIME_ERROR, "see ExecuTorch's runtime/core/error.h.")
    name, cause, meaning = _STATUSES.get(status, unknown)
    if stage is Stage.KERNEL:
        cause = Cause.OPERATOR_FAILED
        meaning = (
            f"the kernel of {fault.fields['operator']} refuses its arguments. Check that it is "
            "built for these types, and that its tensors have the same dim order."
        )
    elif stage is Stage.BACKEND and status == _INVALID_PROGRAM:
        cause = Cause.BACKEND_INIT
        meaning = (
            "the backend cannot read its delegate. That may hold TOSA that Vela has not compiled, "
            "so export with an Ethos-U compile spec. If npusim check passes the file, the board's "
            "copy is damaged, or its runtime is from another release."
        )
    elif stage in (Stage.DELEGATE, Stage.EXECUTION) and status == _INVALID_PROGRAM:
        cause = Cause.OPERATOR_FAILED
        meaning = f"the delegate failed. {_SAME_RELEASE if reason else _DRIVER}"
    return Diagnosis(cause, f"{said} {status:#x} is {name}: {meaning}")


def _full_pool(said: str, faults: Sequence[Fault], runtime: Runtime) -> Diagnosis:
    """An allocator does not know its own name, so a later line or the stage must give it."""
    naming = next((fault for fault in faults if "pool" in fault.fields), None)
    stages = (Stage(str(fault.fields["stage"])) for fault in faults if "stage" in fault.fields)
    pools = [_POOL_OF_STAGE[stage] for stage in stages if stage in _POOL_OF_STAGE][:1]
    if naming:
        pools = [Pool(str(naming.fields["pool"]))]
        said += f' "{naming.text}".' * (naming.text not in said)
    fixes = _KIT_FIXES if runtime is Runtime.KIT_EXECUTORCH else _RUNNER_FIXES
    advice = " Or: ".join(
        f"{_POOLS[pool]} {fixes[pool]}" for pool in pools or (Pool.METHOD, Pool.TEMP)
    )
    doubt = "" if pools else " The log does not say which pool it is."
    return Diagnosis(Cause.ARENA_TOO_SMALL, f"{said}{doubt} {advice}")
