"""The emulated machine while it is stopped: its registers, its memory, its time and its timers.

Three channels lead to it. gdb's has the CPU, qtest has the bus, and QMP has the wiring.
"""

import base64
import json
import mmap
import socket
import struct
from contextlib import suppress
from typing import Any

from npusim.emulation.process import Started
from npusim.emulation.remote import Remote
from npusim.emulation.systems import DDR, QSPI, System, non_secure
from npusim.errors import Unsupported

SP, LR, PC, XPSR = 13, 14, 15, 25  # gdb's numbers for them
_SUBSYSTEM = "/machine/iotkit"
_COUNTER, _METRONOME, _ALARM = 0x5810_0000, 0x4800_2000, 0x4800_3000  # the last two: timers 2 and 3
_COMPARE, _CONTROL, _RELOAD, _REPEAT = 0x20, 0x2C, 0x48, 0x4C  # a timer's registers
# Whenever the CPU stops, QEMU moves time on to its next timer. The metronome keeps that near.
_BEAT_TICKS = 128
_WHOLE_NS_TICKS = 4  # QEMU hangs on a deadline that is no whole number of nanoseconds
_PIECE_BYTES, _GDB_PIECE_BYTES = 1 << 15, 1 << 10
_VTOR, _SCRATCH = 0xE000_ED08, 0x1007_FFF0  # the second is the end of the ITCM
_STORE_R1_AT_R0, _READ_PSP_INTO_R0 = b"\x01\x60", b"\xef\xf3\x09\x80"


class Qemu:
    def __init__(self, started: Started, system: System) -> None:
        self._system, channels = system, started.channels
        self.stub, self.uart = Remote(channels["gdb"], acknowledges=False), channels["uart"]
        self._qtest, self._qmp = (_Lines(channels[name]) for name in ("qtest", "qmp"))
        self._ddr = mmap.mmap(started.ddr.fileno(), DDR.size_bytes)
        self._command("qmp_capabilities")
        self.stub.ask(b"qXfer:features:read:target.xml:0,400")  # or it refuses single registers
        self._point_at_vectors()
        self._wire_timers()

    def registers(self) -> list[int]:
        return list(struct.unpack("<16I", bytes.fromhex(self.stub.ask(b"g")[:128].decode())))

    def get(self, register: int) -> int:
        return int.from_bytes(bytes.fromhex(self.stub.ask(b"p%x" % register).decode()), "little")

    def set(self, register: int, value: int) -> None:
        self.stub.ask(b"P%x=%s" % (register, _word(value).hex().encode()))

    def process_stack(self) -> int:
        """PSP, which older releases show to no debugger. The CPU is made to read it instead."""
        kept = {register: self.get(register) for register in (0, PC)}
        before = self.read(_SCRATCH, len(_READ_PSP_INTO_R0))
        self.write(_SCRATCH, _READ_PSP_INTO_R0)
        self.set(PC, _SCRATCH)
        self.stub.ask(b"s")
        stack = self.get(0)
        self.write(_SCRATCH, before)
        for each in kept.items():
            self.set(*each)
        return stack

    def words(self, address: int, count: int) -> tuple[int, ...]:
        """As the CPU sees them, which includes its own system registers. A gap reads as zeros."""
        reply = self.stub.ask(b"m%x,%x" % (address, 4 * count)).decode()
        data = bytes.fromhex(reply) if len(reply) == 8 * count else bytes(4 * count)
        return struct.unpack(f"<{count}I", data)

    def read(self, address: int, size_bytes: int) -> bytes:
        if address >= DDR.base:
            return self._ddr[address - DDR.base : address - DDR.base + size_bytes]
        return (
            base64.b64decode(self._test(f"b64read {address} {size_bytes}")) if size_bytes else b""
        )

    def write(self, address: int, data: bytes) -> None:
        if address >= DDR.base:
            self._ddr[address - DDR.base : address - DDR.base + len(data)] = data
        elif QSPI.holds(non_secure(address), len(data)):  # only a debugger can write to it
            for at in range(0, len(data), _GDB_PIECE_BYTES):
                piece = data[at : at + _GDB_PIECE_BYTES]
                self.stub.ask(b"M%x,%x:%s" % (address + at, len(piece), piece.hex().encode()))
        else:
            for at in range(0, len(data), _PIECE_BYTES):
                piece = data[at : at + _PIECE_BYTES]
                self._test(
                    f"b64write {address + at} {len(piece)} {base64.b64encode(piece).decode()}"
                )

    def come_out_of_reset(self) -> None:
        stack, entry = struct.unpack("<II", self.read(self._system.boot_address, 8))
        for register, value in (0, 0), (1, 0), (SP, stack), (PC, entry & ~1):
            self.set(register, value)

    def ticks(self) -> int:
        return int.from_bytes(self.read(_COUNTER + 8, 8), "little")

    def instructions(self) -> int:
        return int(self._command("query-replay")["icount"])

    def interrupt_at(self, ticks: int | None) -> None:
        """Raise the NPU's interrupt from then on, or lower it."""
        if ticks is not None:
            ticks += -ticks % _WHOLE_NS_TICKS
            self._poke(_ALARM + _COMPARE, ticks)
            self._poke(_ALARM + _COMPARE + 4, ticks >> 32)
        self._poke(_ALARM + _CONTROL, ticks is not None)

    def _point_at_vectors(self) -> None:
        """Only the CPU itself can write the secure VTOR, so it is given one store to step over."""
        self.write(_SCRATCH, _STORE_R1_AT_R0)
        for each in (0, _VTOR), (1, self._system.boot_address), (PC, _SCRATCH), (XPSR, 1 << 24):
            self.set(*each)
        self.stub.ask(b"s")
        self.write(_SCRATCH, bytes(len(_STORE_R1_AT_R0)))

    def _wire_timers(self) -> None:
        line = f"{_SUBSYSTEM}/cluster0/armv7m0/nvic/unnamed-gpio-in[{self._system.npu_irq}]"
        self._command("qom-set", path=f"{_SUBSYSTEM}/timer3", property="sysbus-irq[0]", value=line)
        for port in (2, 5):  # qtest is a non-secure master, which these two timers would ignore
            self._test(f"set_irq_in {_SUBSYSTEM}/apb-ppc0 cfg_nonsec {port} 1")
        self._poke(_COUNTER, 1)
        self._poke(_METRONOME + _RELOAD, _BEAT_TICKS)
        self._poke(_METRONOME + _CONTROL, 0b11)  # on, with its interrupt masked
        self._poke(_METRONOME + _REPEAT, 1)

    def _poke(self, address: int, value: int) -> None:
        self._test(f"writel {address} {value & 0xFFFF_FFFF}")

    def _test(self, line: str) -> str:
        self._qtest.write(line)
        if not (reply := self._qtest.read()).startswith("OK"):
            raise Unsupported(f"this release of QEMU refuses '{line:.60}': {reply:.100}")
        return reply[3:]

    def _command(self, name: str, **arguments: str) -> Any:
        self._qmp.write(json.dumps({"execute": name, "arguments": arguments}))
        while "return" not in (reply := json.loads(self._qmp.read())):
            if "error" in reply:
                raise Unsupported(f"this release of QEMU refuses {name}: {reply['error']['desc']}")
        return reply["return"]

    def discard_events(self) -> None:
        """QMP tells of every stop, and QEMU would keep all that is not read."""
        self._qmp.discard()


class _Lines:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._buffer = connection, bytearray()

    def write(self, line: str) -> None:
        self._connection.sendall(f"{line}\n".encode())

    def read(self) -> str:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not (data := self._connection.recv(1 << 20)):
                raise ConnectionError
            self._buffer += data
        line = self._buffer[:end].decode()
        del self._buffer[: end + 1]
        return line

    def discard(self) -> None:
        """All whole lines that have come."""
        with suppress(BlockingIOError):
            self._buffer += self._connection.recv(1 << 20, socket.MSG_DONTWAIT)
        del self._buffer[: self._buffer.rfind(b"\n") + 1]


def _word(value: int) -> bytes:
    return (value & 0xFFFF_FFFF).to_bytes(4, "little")
