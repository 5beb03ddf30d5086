"""The events that the NPU's performance monitor (PMU) can count."""

from functools import cache

from npusim.arch.spec import U85, Generation

# From Arm's interface headers. Names that share an entry take consecutive numbers.
_COMMON = {
    0: "NO_EVENT",
    17: "CYCLE",
    32: "NPU_IDLE CC_STALLED_ON_BLOCKDEP",
    35: "NPU_ACTIVE",
    48: "MAC_ACTIVE",
    51: "MAC_DPU_ACTIVE",
    54: "MAC_STALLED_BY_ACC MAC_STALLED_BY_IB",
    64: "AO_ACTIVE",
    69: "AO_STALLED_BY_OB",
    80: "WD_ACTIVE WD_STALLED",
    83: "WD_STALLED_BY_WD_BUF",
    160: " ".join(f"AXI_LATENCY_{n}" for n in ("ANY", 32, 64, 128, 256, 512, 1024)),
    176: "ECC_DMA",
}
_U55_U65 = {
    34: "CC_STALLED_ON_SHRAM_RECONFIG",
    49: "MAC_ACTIVE_8BIT MAC_ACTIVE_16BIT",
    52: "MAC_STALLED_BY_WD_ACC MAC_STALLED_BY_WD",
    56: "MAC_ACTIVE_32BIT MAC_STALLED_BY_INT_W MAC_STALLED_BY_INT_ACC",
    65: "AO_ACTIVE_8BIT AO_ACTIVE_16BIT AO_STALLED_BY_OFMP_OB AO_STALLED_BY_OFMP",
    70: "AO_STALLED_BY_ACC_IB AO_STALLED_BY_ACC AO_STALLED_BY_IB",
    82: "WD_STALLED_BY_WS",
    84: "WD_PARSE_ACTIVE WD_PARSE_STALLED WD_PARSE_STALLED_IN WD_PARSE_STALLED_OUT",
    88: "WD_TRANS_WS WD_TRANS_WB WD_TRANS_DW0 WD_TRANS_DW1",
    177: "ECC_SB0",
    433: "ECC_SB1",
}
_U85_PER_DECODER = (
    "WD_STALLED_BY_WS_SC WD_PARSE_ACTIVE_SC WD_PARSE_STALL_SC WD_PARSE_STALL_IN_SC "
    "WD_PARSE_STALL_OUT_SC WD_TRANS_WS_SC WD_TRANS_WB"
)
_U85 = {
    52: "MAC_STALLED_BY_W_OR_ACC MAC_STALLED_BY_W",
    67: "AO_STALLED_BY_BS_OR_OB AO_STALLED_BY_BS",
    70: "AO_STALLED_BY_AB_OR_CB AO_STALLED_BY_AB AO_STALLED_BY_CB",
    84: "WD_STALLED_BY_WS_FC WD_STALLED_BY_WS_TC",
    89: "WD_TRANS_WBLK WD_TRANS_WS_FC WD_TRANS_WS_TC",
    96: " ".join(f"{name}{n}" for name in _U85_PER_DECODER.split() for n in range(4)),
    177: "ECC_MAC_IB ECC_MAC_AB ECC_AO_CB ECC_AO_OB ECC_AO_LUT",
}
_PER_PORT = {
    0: "RD_TRANS_ACCEPTED RD_TRANS_COMPLETED RD_DATA_BEAT_RECEIVED RD_TRAN_REQ_STALLED",
    4: "WR_TRANS_ACCEPTED WR_TRANS_COMPLETED_M WR_TRANS_COMPLETED_S WR_DATA_BEAT_WRITTEN",
    8: "WR_TRAN_REQ_STALLED WR_DATA_BEAT_STALLED",
    12: "ENABLED_CYCLES",
    14: "RD_STALL_LIMIT WR_STALL_LIMIT",
}
_U85_PORTS = {"SRAM0": 512, "SRAM1": 528, "SRAM2": 544, "SRAM3": 560, "EXT0": 640, "EXT1": 656}


@cache
def event_numbers(generation: Generation) -> dict[str, int]:
    """Every event of a generation, with the number that selects it in PMEVTYPER."""
    ports = dict(zip(generation.port_names, (128, 384), strict=True))
    if generation == U85:
        ports |= _U85_PORTS
    events = _numbered(_COMMON) | _numbered(_U85 if generation == U85 else _U55_U65)
    for port, base in ports.items():
        events |= {f"{port}_{name}": base + n for name, n in _numbered(_PER_PORT).items()}
    return events


def _numbered(table: dict[int, str]) -> dict[str, int]:
    return {
        name: n for first, names in table.items() for n, name in enumerate(names.split(), first)
    }
