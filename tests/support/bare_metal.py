"""Build the programs in tests/emulation/programs, and describe work for their NPU."""

import os
import shutil
import struct
import subprocess
from functools import cache
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from npusim.arch import registers as reg
from tests.support.streams import Stream

PROGRAMS = Path(__file__).parents[1] / "emulation/programs"
U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"
SRAM, DDR = 0x3100_0000, 0x7000_0000
COMMANDS, SOURCE = 0x9000_0000, 0x9010_0000
DONE, OLD, NEW = 0xFFFF0022, 0x0DD0DD00, 0x12345678  # STATUS, and the output's first word
# From the linker scripts and headers of Arm's evaluation kit.
_KEYS = "BOOT", "CODE", "NPU_BASE", "NPU_IRQ", "UART_BASE"
BOARDS = {
    "corstone-300": (0, 0x400, 0x5810_2000, 56, 0x4930_3000),
    "corstone-310": (0x1100_0000, 0x1100_0400, 0x5000_4000, 16, 0x4930_3000),
    "corstone-315": (0x1100_0000, 0x1200_0000, 0x5000_4000, 16, 0x4820_3000),
}
BOARDS["corstone-320"] = BOARDS["corstone-315"]
ADAPTERS = {"corstone-300": (0x4810_3000, 0x4810_3200), "corstone-320": (0x4000_6000, 0x4000_6800)}


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("NPUSIM_NEEDS_QEMU") else pytest.skip)(
                f"needs {program}"
            )


def build(output, board, *arguments):
    values = dict(zip(_KEYS, board, strict=True))
    command = ["arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mfloat-abi=softfp", "-O1", "-g"]
    command += ["-fno-inline", "-Wl,-n", "-o", output]
    command += [f"-D{key}={value}" for key, value in values.items()]
    command += [f"-Wl,--defsym={key}={values[key]}" for key in ("BOOT", "CODE")]
    subprocess.run([*command, "-T", "link.ld", *arguments], cwd=PROGRAMS, check=True)
    return output


@cache
def functions(path):
    with path.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        return {symbol.name: symbol["st_value"] for symbol in symbols}


def copying(npu=U55, size_bytes=4096, times=1):
    """A stream that copies from region 0 to region 1."""
    stream = Stream(npu)
    for _ in range(times):
        stream.dma((0, 0), (1, 0), size_bytes).op("DMA_WAIT")
    return stream.stop()


def setting_up(stream, output):
    """The values of the NPU's registers, by offset. Each region goes through its usual port."""
    return {
        reg.MEM_ATTR + 8: 4,
        reg.QCONFIG: 2,
        reg.REGIONCFG: 2 | 8 * (output >= DDR),
        reg.QBASE: COMMANDS,
        reg.QSIZE: len(stream.data),
        reg.BASEP: SOURCE,
        reg.BASEP + 8: output,
    }


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def shown(booted):
    return [int(line, 16) for line in booted.uart.split()]
