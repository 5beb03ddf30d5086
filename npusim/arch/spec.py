"""The NPU configurations. Figures are from Arm's interface headers and Vela's tables."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Generation:
    """What all the sizes of one product have in common."""

    name: str
    product: int  # the product field of CONFIG
    beat_bytes: int = 16
    port_names: tuple[str, str] = ("AXI0", "AXI1")  # as the PMU's events name them
    writes_external: bool = True  # whether the second port can write as well as read
    has_mem_attr: bool = False  # whether a region's setting leads to its port through MEM_ATTR
    flags_weight_faults: bool = True  # whether STATUS has a bit for a fault in the weights
    register_bytes: int = 0x1000
    pmu_base: int = 0
    pmu_counters: int = 4

    def __hash__(self) -> int:
        return self.product


U55 = Generation("ethos-u55", 0, beat_bytes=8, writes_external=False)
U65 = Generation("ethos-u65", 1)
U85 = Generation(
    "ethos-u85",
    2,
    port_names=("SRAM", "EXT"),
    has_mem_attr=True,
    flags_weight_faults=False,
    register_bytes=0x2000,
    pmu_base=0x1000,
    pmu_counters=8,
)
GENERATIONS = U55, U65, U85  # in the order of their product numbers


@dataclass(frozen=True)
class NpuSpec:
    generation: Generation
    macs: int  # per cycle
    config: int  # the CONFIG register
    id: int  # the ID register
    table_offset: int  # of the 2 KiB of lookup tables, in the NPU's internal memory
    cores: int = 1  # U65-512 has two, which take alternate output channels
    decoders: int = 1  # weight streams that are decoded side by side
    ports: tuple[int, int] = (1, 1)  # AXI ports that lead to SRAM, and to external memory

    @property
    def name(self) -> str:
        return f"{self.generation.name}-{self.macs}"

    @property
    def beat_bytes(self) -> int:
        return self.generation.beat_bytes


_U55_ID, _U65_ID, _U85_ID = 0x10104201, 0x10066001, 0x20007001
_KIB = 1024

NPUS = {
    spec.name: spec
    for spec in (
        NpuSpec(U55, 32, 0x00001005, _U55_ID, 14 * _KIB),
        NpuSpec(U55, 64, 0x00001006, _U55_ID, 14 * _KIB),
        NpuSpec(U55, 128, 0x00001807, _U55_ID, 22 * _KIB),
        NpuSpec(U55, 256, 0x00003008, _U55_ID, 46 * _KIB),
        NpuSpec(U65, 256, 0x10003008, _U65_ID, 46 * _KIB),
        NpuSpec(U65, 512, 0x10006009, _U65_ID, 46 * _KIB, cores=2, decoders=2),
        NpuSpec(U85, 128, 0x20000117, _U85_ID, 0, ports=(2, 1)),
        NpuSpec(U85, 256, 0x20000118, _U85_ID, 0, ports=(2, 1)),
        NpuSpec(U85, 512, 0x20001119, _U85_ID, 0, decoders=2, ports=(2, 1)),
        NpuSpec(U85, 1024, 0x2000251A, _U85_ID, 0, decoders=4, ports=(2, 2)),
        NpuSpec(U85, 2048, 0x2000261B, _U85_ID, 0, decoders=4, ports=(4, 2)),
    )
}

TABLE_BYTES = 2 * _KIB
_PRODUCT_AND_MACS = 0xF000000F


def npu_with_config(config: int) -> NpuSpec | None:
    """The NPU whose product and size are those of a CONFIG word."""
    matches = (spec for spec in NPUS.values() if not (spec.config ^ config) & _PRODUCT_AND_MACS)
    return next(matches, None)
