"""A small assembler, for command streams that are written by hand."""

import struct

import numpy as np

from firmware_model.runtime.model import ETHOS_U, Model, Operator, Subgraph
from firmware_model.runtime.tensor import Tensor
from npusim.arch.commands import COMMANDS, WIDE
from npusim.arch.spec import NPUS
from npusim.config.limits import Limits
from npusim.program.stream import Program


class Stream:
    """`Stream("ethos-u55-128").set(IFM_REGION=1).op("POOL", 1).stop()`"""

    def __init__(self, npu="ethos-u55-128"):
        self.spec, self.data = NPUS[npu], b""
        self._codes = {name: code for code, name in COMMANDS[self.spec.generation].items()}

    def emit(self, name, value=0):
        """A two-word command takes its parameter above its 32 bits of data."""
        code = self._codes[name]
        if code & WIDE:
            self.data += struct.pack("<HHI", code, value >> 32 & 0xFFFF, value & 0xFFFFFFFF)
        else:
            self.data += struct.pack("<HH", code, value & 0xFFFF)
        return self

    def set(self, **registers):
        for name, value in registers.items():
            self.emit(name, value)
        return self

    def op(self, name, parameter=0):
        return self.emit(f"OP_{name}", parameter)

    def stop(self):
        return self.op("STOP", 0xFFFF)

    def feature_map(self, prefix, shape, base, dtype="int8", region=1, zero_point=0, flags=0):
        """One tile of dense NHWC. `flags` are further bits of its PRECISION register."""
        (height, width, depth), dtype = shape, np.dtype(dtype)
        size = dtype.itemsize.bit_length() - 1 << (1 if prefix == "OFM" else 2)
        registers = {
            "REGION": region,
            "BASE0": base,
            "STRIDE_X": depth * dtype.itemsize,
            "STRIDE_Y": width * depth * dtype.itemsize,
            "HEIGHT0_M1": height - 1,
            "WIDTH0_M1": width - 1,
            "ZERO_POINT": zero_point,
            "PRECISION": (dtype.kind == "i") | size | flags,
        }
        if prefix != "IFM2":
            registers["DEPTH_M1"] = depth - 1
        if prefix == "OFM":
            registers |= {"HEIGHT_M1": height - 1, "WIDTH_M1": width - 1}
            limits = np.iinfo(dtype if dtype.itemsize <= 2 else np.int16)
            self.set(ACTIVATION_MIN=int(limits.min), ACTIVATION_MAX=int(limits.max))
            self.block(shape)
        return self.set(**{f"{prefix}_{name}": value for name, value in registers.items()})

    def block(self, shape):
        height, width, depth = (size - 1 for size in shape)
        return self.set(OFM_BLK_HEIGHT_M1=height, OFM_BLK_WIDTH_M1=width, OFM_BLK_DEPTH_M1=depth)

    def dma(self, source, destination, length):
        """Each end is (region word, address)."""
        self.set(DMA0_SRC_REGION=source[0], DMA0_SRC=source[1], DMA0_LEN=length)
        return self.set(DMA0_DST_REGION=destination[0], DMA0_DST=destination[1]).op("DMA_START")

    def program(self):
        return Program(self.data, self.spec, Limits())

    def payload(self):
        words = len(self.data) // 4
        header = [0x31504F43, 1, self.spec.config, self.spec.id, 5, 5, 5]
        return struct.pack("<7IBBH", *header, 2, words >> 16, words & 0xFFFF) + self.data

    def model(self, scratch_bytes=256, constants=bytes(16)):
        """Its input and its output are both the whole of region 1."""
        byte, payload = np.dtype("uint8"), self.payload()
        tensors = (
            Tensor("payload", (len(payload),), byte, data=payload),
            Tensor("constants", (len(constants),), byte, data=constants),
            *(
                Tensor(name, (scratch_bytes,), byte, arena_offset=0)
                for name in ("scratch", "in", "out")
            ),
        )
        return Model((Subgraph(tensors, (Operator(ETHOS_U, (0, 1, 2, 2, 3), (4,)),), (3,), (4,)),))
