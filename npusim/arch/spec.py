"""The NPU configurations. Figures are from Arm's interface headers and Vela's tables."""

from dataclasses import dataclass

U55, U65, U85 = "ethos-u55", "ethos-u65", "ethos-u85"


@dataclass(frozen=True)
class NpuSpec:
    family: str
    macs: int  # per cycle
    config: int  # the CONFIG register
    id: int  # the ID register
    table_offset: int  # of the 2 KiB of lookup tables, in the NPU's internal memory
    cores: int = 1  # U65-512 has two, which take alternate output channels
    decoders: int = 1  # weight streams that are decoded side by side
    ports: tuple[int, int] = (1, 1)  # AXI ports that lead to SRAM, and to external memory

    @property
    def name(self) -> str:
        return f"{self.family}-{self.macs}"

    @property
    def beat_bytes(self) -> int:
        return 8 if self.family == U55 else 16

    @property
    def writes_external(self) -> bool:
        """U55's second port can only read."""
        return self.family != U55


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
