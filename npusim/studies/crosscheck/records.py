"""What a cross-check finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from npusim.findings import Finding, Judged, Kind, note, unchecked, verdict
from npusim.logs import Fault, LoggedInference


class Cause(StrEnum):
    """Scripts rely on these names."""

    # A replay gives the board's outputs.
    ZERO_INPUT = "zero-input"
    UINT8_INPUT = "uint8-input"
    CHANNEL_ORDER = "channel-order"
    LAYOUT = "layout"
    STALE_INPUT = "stale-input"
    STALE_OUTPUT = "stale-output"
    STATE_NOT_RESET = "state-not-reset"
    STATE_RESET = "state-reset"
    DIFFERENT_INPUT = "different-input"
    PICTURE_RESIZE = "picture-resize"
    PIXEL_SCALE = "pixel-scale"
    LITERT_ROUNDING = "litert-rounding"
    # The model has an operator that boards compute in another way.
    CMSIS_NN = "cmsis-nn"
    # The log says so.
    WRONG_EXPECTED = "wrong-expected"
    WRONG_MODEL = "wrong-model"
    WRONG_NPU = "wrong-npu"
    BUS_ERROR = "bus-error"
    PARSE_ERROR = "parse-error"
    WEIGHT_DECODER_FAULT = "weight-decoder-fault"
    ECC_FAULT = "ecc-fault"
    BRANCH_FAULT = "branch-fault"
    NPU_STOPPED = "npu-stopped"
    TIMEOUT = "timeout"
    BAD_PAYLOAD = "bad-payload"
    MISALIGNED = "misaligned"
    FAST_MEMORY = "fast-memory"
    DRIVER_INIT = "driver-init"
    ARENA_TOO_SMALL = "arena-too-small"
    MISSING_OPERATOR = "missing-operator"
    RESOURCE_VARIABLES = "resource-variables"
    INVALID_MODEL = "invalid-model"
    BUFFER_MISMATCH = "buffer-mismatch"
    OPERATOR_FAILED = "operator-failed"
    MISSING_BACKEND = "missing-backend"
    BACKEND_INIT = "backend-init"
    NOT_SUPPORTED = "not-supported"
    EXTERNAL_DATA = "external-data"
    RUNTIME_ERROR = "runtime-error"
    CPU_FAULT = "cpu-fault"
    DAMAGED_CAPTURE = "damaged-capture"
    # The counters say so.
    DIFFERENT_BINARY = "different-binary"
    MEMORY_PLACEMENT = "memory-placement"
    SLOWER_MEMORY = "slower-memory"
    FASTER_MEMORY = "faster-memory"


@dataclass(frozen=True)
class Diagnosis:
    """Why a check failed."""

    cause: Cause
    detail: str


def quoted(fault: Fault) -> str:
    return f'"{fault.text.rstrip(".,")}".'


def quoting(fault: Fault, cause: Cause, advice: str) -> Diagnosis:
    return Diagnosis(cause, f"{quoted(fault)} {advice}")


@dataclass(frozen=True)
class Figure:
    """One quantity, from the log and from the simulation."""

    name: str
    board: int | str
    simulated: int | str | None = None
    passed: bool | None = None  # None if it is only shown
    allowed: int | None = None  # how far apart the two may be


@dataclass
class JudgedInference(Judged):
    """All that was found about one inference."""

    number: int  # from 1
    logged: LoggedInference
    input_note: str | None = None
    figures: list[Figure] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    ruled_out: Sequence[str] = ()
    has_evidence: bool = False  # an output, a count of the NPU or a time, which can be judged

    def judge(self, kind: Kind, problem: str | None, otherwise: str) -> None:
        self.findings.append(verdict(kind, not problem, problem or otherwise))

    def remark(self, kind: Kind, detail: str) -> None:
        self.findings.append(note(kind, detail))

    def leave_unchecked(self, kind: Kind, detail: str, fix: str = "") -> None:
        self.findings.append(unchecked(kind, detail, fix))

    def to_json(self) -> dict[str, Any]:
        logged = self.logged
        return {
            "line": logged.line,
            "dialect": logged.dialect,
            "job": logged.job,
            "crc32": [crc_text(tensor.crc32) for tensor in logged.outputs],
            "npu_active_cycles": logged.npu_active_cycles,
            "npu_total_cycles": logged.npu_total_cycles,
            "pmu": dict(logged.pmu),
            "cpu_cycles": logged.cpu_cycles,
            "latency_ms": logged.latency_ms,
            "arena_bytes": logged.arena_bytes,
            "input": self.input_note,
            "figures": [vars(figure) for figure in self.figures],
            "failed_checks": [check.name for check in self.checks if not check.passed],
            "causes": [diagnosis.cause for diagnosis in self.diagnoses],
        }


def crc_text(crc32: int | None) -> str | None:
    return None if crc32 is None else f"{crc32:08x}"
