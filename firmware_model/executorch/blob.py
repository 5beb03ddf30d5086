"""Read the blob of an ExecuTorch Ethos-U delegate: Vela's raw output as named blocks."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

from firmware_model.runtime.arena import align
from npusim.findings import Finding, Kind, unchecked, verdict

_BLOCK_HEADER = struct.Struct("<16sI?11x")  # name, length, whether the data is a key
_BLOCKS = {
    b"vela_bin_stream", b"cmd_data", b"weight_data", b"scratch_size", b"scratch_data", b"inputs",
    b"outputs", b"vela_end_stream",
}  # fmt: skip


@dataclass(frozen=True)
class VelaIo:
    """The place where the command stream reads an input or writes an output."""

    shape: tuple[int, ...]  # four dimensions before September 2025, six since
    element_bytes: int
    offset: int
    region: int

    @property
    def size_bytes(self) -> int:
        # Older releases of ExecuTorch write an unused dimension as 0.
        return prod(size or 1 for size in self.shape) * self.element_bytes


@dataclass(frozen=True)
class Blob:
    payload: bytes
    constants: bytes
    scratch_bytes: int
    inputs: list[VelaIo]
    outputs: list[VelaIo]
    findings: list[Finding]  # on what today's runtime refuses


def read_blob(data: bytes, named_data: Callable[[bytes], bytes]) -> Blob:
    blocks: dict[bytes, bytes] = {}
    position = 0
    while b"vela_end_stream" not in blocks:
        name, size_bytes, is_key = _BLOCK_HEADER.unpack_from(data, position)
        position += _BLOCK_HEADER.size
        content = data[position : position + size_bytes]
        blocks[name.rstrip(b"\0")] = named_data(content) if is_key else content
        position += align(size_bytes)
    if b"scratch_data" in blocks:  # before May 2025 the scratch memory itself was stored
        scratch_bytes = len(blocks[b"scratch_data"])
    else:
        (scratch_bytes,) = struct.unpack("<I", blocks[b"scratch_size"])
    inputs, outputs = _slots(blocks[b"inputs"]), _slots(blocks[b"outputs"])
    findings = list(_refusals(blocks, has_trailer=position != len(data)))
    return Blob(
        blocks[b"cmd_data"], blocks[b"weight_data"], scratch_bytes, inputs, outputs, findings
    )


def _refusals(blocks: dict[bytes, bytes], *, has_trailer: bool) -> Iterator[Finding]:
    """These follow `vela_bin_read` in ExecuTorch's `VelaBinStream.cpp`."""
    fix = "export it again, with the release of ExecuTorch that the firmware has"
    if unknown := [name.decode(errors="replace") for name in blocks if name not in _BLOCKS]:
        detail = f"ExecuTorch refuses a delegate with the unknown block {unknown[0]!r}"
        yield verdict(Kind.PAYLOAD, False, detail, fix)
    elif has_trailer:
        detail = "ExecuTorch refuses a delegate that does not end with its last block"
        yield verdict(Kind.PAYLOAD, False, detail, fix)
    if b"scratch_data" in blocks:
        detail = "a delegate has a scratch_data block, which needs an old runtime: before May 2025"
        yield unchecked(Kind.PAYLOAD, detail, fix)


def _slots(block: bytes) -> list[VelaIo]:
    count, *words = struct.unpack(f"<{len(block) // 4}I", block)
    if not count:
        return []
    if len(words) not in (7 * count, 9 * count):
        raise ValueError(count)
    rows = struct.iter_unpack(f"<{len(words) // count}I", block[4:])
    return [VelaIo(row[:-3], *row[-3:]) for row in rows]
