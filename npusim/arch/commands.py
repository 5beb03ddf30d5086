"""The command sets, from `ethos_u{65,85}_interface.hpp` in Arm's Vela.

A key is the low half of a command word: the opcode, plus `WIDE` if a data word follows.
A name that starts with `OP_` acts; every other one sets a register.
"""

from npusim.arch.spec import U55, U65, U85

WIDE = 0x4000


def _numbered(table: dict[int, str], prefix: str = "") -> dict[int, str]:
    """Names that share an entry take consecutive opcodes."""
    return {
        opcode: prefix + name
        for first, names in table.items()
        for opcode, name in enumerate(names.split(), first)
    }


_ADDRESSES = "BASE0 BASE1 BASE2 BASE3 STRIDE_X STRIDE_Y STRIDE_C"
_TILES = "WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1"

_COMMON = (
    _numbered({0x00: "STOP IRQ CONV DEPTHWISE", 0x05: "POOL ELEMENTWISE"}, "OP_")
    | _numbered({0x10: "DMA_START DMA_WAIT KERNEL_WAIT PMU_MASK"}, "OP_")
    | _numbered(
        {
            0x100: "PAD_TOP PAD_LEFT PAD_RIGHT PAD_BOTTOM DEPTH_M1 PRECISION",
            0x107: "UPSCALE",
            0x109: f"ZERO_POINT {_TILES}",
            0x10F: "REGION",
            WIDE | 0x00: _ADDRESSES,
        },
        "IFM_",
    )
    | _numbered(
        {
            0x111: "WIDTH_M1 HEIGHT_M1 DEPTH_M1 PRECISION",
            0x115: "BLK_WIDTH_M1 BLK_HEIGHT_M1 BLK_DEPTH_M1 ZERO_POINT",
            0x11A: _TILES,
            0x11F: "REGION",
            WIDE | 0x10: _ADDRESSES,
        },
        "OFM_",
    )
    | _numbered(
        {
            0x180: "BROADCAST",
            0x185: "PRECISION",
            0x189: f"ZERO_POINT {_TILES}",
            0x18F: "REGION",
            WIDE | 0x80: _ADDRESSES,
        },
        "IFM2_",
    )
    | _numbered({0x130: "SRC_REGION DST_REGION SIZE0 SIZE1", WIDE | 0x30: "SRC DST LEN"}, "DMA0_")
    | _numbered(
        {
            0x120: "KERNEL_WIDTH_M1 KERNEL_HEIGHT_M1 KERNEL_STRIDE",
            0x124: "ACC_FORMAT ACTIVATION ACTIVATION_MIN ACTIVATION_MAX",
            0x128: "WEIGHT_REGION SCALE_REGION",
            0x12F: "BLOCKDEP",
            WIDE | 0x20: "WEIGHT_BASE WEIGHT_LENGTH SCALE_BASE SCALE_LENGTH OFM_SCALE",
        }
    )
)

_U55 = _COMMON | _numbered(
    {
        0x10D: "IFM_IB_END",
        0x12D: "AB_START",
        0x181: "IFM2_SCALAR",
        0x18D: "IFM2_IB_START",
        WIDE | 0x25: "OPA_SCALE OPB_SCALE",
    }
)

_U65 = _U55 | _numbered(
    {
        0x123: "PARALLEL_MODE",
        WIDE | 0x33: "DMA0_SKIP0 DMA0_SKIP1",
        WIDE | 0x90: "WEIGHT1_BASE WEIGHT1_LENGTH SCALE1_BASE SCALE1_LENGTH",
    }
)

_U85 = _COMMON | _numbered(
    {
        0x07: "OP_RESIZE",
        0x108: "IFM_BROADCAST",
        0x12A: "RESIZE_X_SCALE_N_M1 RESIZE_Y_SCALE_N_M1 RESIZE_X_OFFSET RESIZE_Y_OFFSET",
        0x12E: "WEIGHT_FORMAT",
        0x134: "DMA0_IDX_REGION",
        WIDE | 0x25: "IFM_SCALE IFM2_SCALE SCALAR",
        WIDE | 0x33: "DMA0_SRC_STRIDE0 DMA0_SRC_STRIDE1 DMA0_DST_STRIDE0 DMA0_DST_STRIDE1",
        WIDE | 0x37: "DMA0_IDX DMA0_IDX_MAX DMA0_IDX_SKIP1",
        WIDE | 0x90: " ".join(f"WEIGHT{n}_BASE WEIGHT{n}_LENGTH" for n in (1, 2, 3)),
        WIDE | 0x96: "RESIZE_X RESIZE_Y",
        WIDE | 0x100: "OP_BRANCH",
    }
)

COMMANDS = {U55: _U55, U65: _U65, U85: _U85}
