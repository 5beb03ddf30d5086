"""The kinds of error that a log reports, and what each one's line tells."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Pool(StrEnum):
    """The memories from which ExecuTorch allocates."""

    METHOD = "method"
    TEMP = "temp"
    PLANNED = "planned"  # a buffer that the firmware gave the method
    PLANNED_FAST = "planned-fast"
    FILES = "files"


class Stage(StrEnum):
    """What ExecuTorch was loading, setting up or running when it returned a status."""

    PROGRAM = "program"
    METHOD = "method"
    BACKEND = "backend"
    INPUTS = "inputs"
    KERNEL = "kernel"
    DELEGATE = "delegate"
    EXECUTION = "execution"


class FaultKind(StrEnum):
    """Each comment names the keys of `Fault.fields`. A key in brackets can be absent."""

    # field (as the driver names it), npu, optimizer: one fault per field. Values are as printed,
    # so product is 0, 1 or 2, macs_per_cc is log2, and a U85's counts of ports are plain numbers.
    CONFIG_MISMATCH = "config-mismatch"
    ARCH_MISMATCH = "arch-mismatch"  # npu, optimizer: each a string such as "1.0.6"
    NPU_ERROR = "npu-error"  # announces NPU_STATUS, which a log may then lack
    NPU_STATUS = "npu-status"  # status (the register), qread (bytes), [cmd_end_reached]
    STOPPED_EARLY = "stopped-early"  # qread, size_bytes (the stream's): drivers of 2021 and before
    TIMEOUT = "timeout"  # [qread]
    BUSY = "busy"  # a job was started while another held the driver
    NO_DRIVER = "no-driver"  # none is registered for the model's NPU: [product], [log2_macs]
    WRONG_DRIVER = "wrong-driver"  # it was built for another product: [got], [expected]
    BAD_PAYLOAD = "bad-payload"  # [found] (the first word), [size_bytes], [action]
    MISALIGNED = "misaligned"  # alignment_bytes, [address], [region]; none means the model
    FAST_MEMORY = "fast-memory"  # available_bytes, requested_bytes
    DRIVER_INIT = "driver-init"  # the NPU could not be set up, reset or powered
    NO_LOCK = "no-lock"  # the driver could not create its mutex or a semaphore
    ALLOCATION = "allocation"  # [requested_bytes], [available_bytes], [pool]
    NO_HEAP = "no-heap"  # the arena itself could not be allocated: [requested_bytes]
    MISSING_OPERATOR = "missing-operator"  # operator
    NEWER_OPERATOR = "newer-operator"  # this release of the runtime does not know it: [operator]
    DYNAMIC_TENSOR = "dynamic-tensor"
    RESOLVER_FULL = "resolver-full"  # capacity
    RESOURCE_VARIABLES = "resource-variables"  # [capacity]; without it, there is no table at all
    INVALID_MODEL = "invalid-model"
    BUFFER_MISMATCH = "buffer-mismatch"  # the job's buffers do not fit: [given, network, index]
    # operator, number, stage ("prepare" or "invoke"), [status], [reason] (the kernel's own line)
    OPERATOR_FAILED = "operator-failed"
    INVOKE_FAILED = "invoke-failed"  # a consequence: the cause, if printed, is an earlier fault
    SETUP_FAILED = "setup-failed"  # likewise
    # cfsr (0 if not known), [exception], [pc], [lr], [bfar], [mmfar], [handler] (of an unexpected
    # interrupt); and Zephyr's [fatal], [assertion], [secure], [reason], [thread] and [interrupt].
    CPU_FAULT = "cpu-fault"
    IMPULSE_STATUS = "impulse-status"  # status: what Edge Impulse's run_classifier returned
    # These four are from the delegate under Linux.
    NO_DELEGATE = "no-delegate"  # the model is compiled, and the delegate is not loaded
    NOT_DELEGATED = "not-delegated"  # it is loaded, and takes no operator
    NOT_COMPILED = "not-compiled"  # it could not run Vela on the board
    NO_ANSWER = "no-answer"  # the Cortex-M did not report success
    # The rest are ExecuTorch's alone.
    STATUS = "status"  # stage, [status], [reason] (the error before it), [operator], [backend]
    MISSING_BACKEND = "missing-backend"  # backend
    EXTERNAL_DATA = "external-data"  # the program needs a .ptd
    NO_SUCH_NPU = "no-such-npu"  # no driver could be reserved
    ABORT = "abort"  # an assertion failed


@dataclass(frozen=True)
class Fault:
    """An error line of the driver, the interpreter or the application."""

    kind: FaultKind
    line: int
    text: str  # the message without its prefix; it is the user's text, so escape it
    fields: Mapping[str, int | str]
