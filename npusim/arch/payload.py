"""The payload of an ethos-u operator: which NPU it is for, and where its commands are."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from npusim.arch.spec import NpuSpec, npu_with_config

COP1, COP2 = b"COP1", b"COP2"
_OPTIMIZER_CONFIG, _COMMAND_STREAM, _NOP = 1, 2, 5
_HEAD_BYTES = 32  # in either format, the NPU is named within these


@dataclass(frozen=True)
class OptimizerConfig:
    """The CONFIG and ID registers of the NPU that the model was compiled for."""

    config: int
    id: int


@dataclass(frozen=True)
class CommandStream:
    offset: int
    size_bytes: int


class PayloadError(Exception):
    """What the driver prints, and the line of `ethosu_driver.c` that prints it."""

    def __init__(self, text: str, line: int) -> None:
        super().__init__(text)
        self.line = line


def actions(payload: bytes) -> Iterator[OptimizerConfig | CommandStream]:
    if payload[:4] not in (COP1, COP2):
        found = int.from_bytes(payload[:4], "little")
        raise PayloadError(
            f"Custom Operator Payload: {found} is not correct, expected 31504f43", 658
        )
    if len(payload) % 4:
        raise PayloadError(f"custom_data_size=0x{len(payload):x} not a multiple of 4", 665)
    try:
        yield from _cop1(payload) if payload[:4] == COP1 else _cop2(payload)
    except struct.error:
        # The C driver would read on past the end, and stop at the first word it does not know.
        raise PayloadError("UNSUPPORTED driver_action_command: 0", 717) from None


def npus_named_in(memory: bytes) -> Iterator[NpuSpec]:
    """Yield the NPU of each payload that lies anywhere in these bytes."""
    for found in re.finditer(COP1 + b"|" + COP2, memory):
        with suppress(PayloadError):
            first = next(actions(memory[found.start() : found.start() + _HEAD_BYTES]), None)
            if isinstance(first, OptimizerConfig) and (spec := npu_with_config(first.config)):
                yield spec


def _cop1(payload: bytes) -> Iterator[OptimizerConfig | CommandStream]:
    offset = 4
    while offset < len(payload):
        action, length_high, length = struct.unpack_from("<BBH", payload, offset)
        offset += 4
        if action == _OPTIMIZER_CONFIG:
            yield OptimizerConfig(*struct.unpack_from("<II", payload, offset))
            offset += 8
        elif action == _COMMAND_STREAM:
            size_bytes = 4 * (length_high << 16 | length)
            yield CommandStream(offset, size_bytes)
            offset += size_bytes
        elif action != _NOP:
            raise PayloadError(f"UNSUPPORTED driver_action_command: {action}", 717)


def _cop2(payload: bytes) -> Iterator[OptimizerConfig | CommandStream]:
    offset = 16
    while offset < len(payload):
        entry_type, entry_bytes, metadata_bytes = struct.unpack_from("<III", payload, offset)
        if entry_type != 1 or entry_bytes < 4 + metadata_bytes:
            raise PayloadError(f"UNSUPPORTED driver_action_command: {entry_type}", 717)
        yield OptimizerConfig(*struct.unpack_from("<II", payload, offset + 24))
        yield CommandStream(offset + 12 + metadata_bytes, entry_bytes - 4 - metadata_bytes)
        offset += 8 + entry_bytes
