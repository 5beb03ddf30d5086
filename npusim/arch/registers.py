"""The NPU's register map, from Arm's `ethosu{55,65,85}_interface.h`."""

from enum import IntEnum, IntFlag

ID = 0x00
STATUS = 0x04
CMD = 0x08
RESET = 0x0C
QBASE = 0x10
QREAD = 0x18
QCONFIG = 0x1C
QSIZE = 0x20
PROT = 0x24
CONFIG = 0x28
REGIONCFG = 0x3C
MEM_ATTR = 0x40  # four words; on U85, bit 2 of each chooses the EXT port
BASEP = 0x80  # eight bytes each
REGIONS = 8

# The PMU's registers, counted from `Generation.pmu_base`.
PMCR = 0x180
PMCNTENSET = 0x184
PMCNTENCLR = 0x188
PMOVSSET = 0x18C
PMOVSCLR = 0x190
PMCCNTR = 0x1A0  # 48 bits in two words
PMCCNTR_CFG = 0x1A8  # the events that start the cycle counter (bit 0 up) and stop it (bit 16 up)
PMEVCNTR = 0x300
PMEVTYPER = 0x380
PMCR_ENABLE, PMCR_RESET_EVENTS, PMCR_RESET_CYCLES = 1, 2, 4
PMCNTEN_CYCLES = 1 << 31

CMD_RUN, CMD_CLEAR_IRQ, CMD_CLOCK_GATING, CMD_POWER_GATING = 1, 2, 4, 8


class Status(IntFlag):
    RUNNING = 1 << 0
    IRQ_RAISED = 1 << 1
    BUS_ERROR = 1 << 2
    PARSE_ERROR = 1 << 4
    END_REACHED = 1 << 5
    WEIGHT_DECODER_FAULT = 1 << 7  # not on U85
    ECC_FAULT = 1 << 8
    BRANCH_FAULT = 1 << 9  # U85 only


STATUS_FAULTS = int(
    Status.BUS_ERROR
    | Status.PARSE_ERROR
    | Status.WEIGHT_DECODER_FAULT
    | Status.ECC_FAULT
    | Status.BRANCH_FAULT
)
STATUS_PORT_SHIFT = 11
STATUS_CHANNEL_SHIFT = 12
STATUS_IRQ_HISTORY_SHIFT = 16


class Channel(IntEnum):
    """Who made an access, as STATUS reports it after a bus error."""

    COMMAND_READ = 0
    IFM_READ = 1
    WEIGHT_READ = 2
    SCALE_READ = 3
    DMA_READ = 4
    OFM_WRITE = 8
    DMA_WRITE = 9


# The fields of CONFIG, as (lowest bit, bits).
CONFIG_FIELDS = {
    "product": (28, 4),
    "macs_per_cc": (0, 4),  # log2
    "num_axi_ext": (10, 1),  # U85 only, log2
    "num_axi_sram": (8, 2),  # U85 only, log2
    "cmd_stream_version": (4, 4),
    "custom_dma": (27, 1),
}


def config_field(word: int, name: str) -> int:
    low, bits = CONFIG_FIELDS[name]
    return word >> low & (1 << bits) - 1


def architecture_version(id_word: int) -> tuple[int, int, int]:
    return id_word >> 28, id_word >> 20 & 0xFF, id_word >> 16 & 0xF
