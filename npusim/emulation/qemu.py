"""The emulated machine while it is stopped: its registers, its memory, its time and its timers.

Three channels lead to it. gdb's has the CPU, qtest has the bus, and QMP has the wiring.
"""

import base64
import json
import socket
import struct
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from npusim.emulation.process import Started
from npusim.emulation.remote import INTERRUPT, Remote
from npusim.emulation.systems import DDR, QSPI, System, non_secure
from npusim.emulation.thumb import THUMB_STATE, after_it
from npusim.errors import Unsupported

SP, LR, PC, XPSR = 13, 14, 15, 25  # gdb's numbers for them
_SUBSYSTEM = "/machine/iotkit"
_COUNTER, _METRONOME, _ALARM = 0x5810_0000, 0x4800_2000, 0x4800_3000  # the last two: timers 2 and 3
_COMPARE, _CONTROL, _RELOAD, _REPEAT = 0x20, 0x2C, 0x48, 0x4C  # a timer's registers
# Whenever the CPU stops, QEMU moves time on to its next timer. The metronome keeps that near.
_BEAT_TICKS = 128
_WHOLE_NS_TICKS = 4  # QEMU hangs on a deadline that is no whole number of nanoseconds
_PIECE_BYTES, _GDB_PIECE_BYTES = 1 << 15, 1 << 10
_VTOR, _STORE_R1_AT_R0, _MRS_INTO_R0 = 0xE000_ED08, b"\x01\x60", b"\xef\xf3%c\x80"


class Qemu:
    def __init__(self, started: Started, system: System) -> None:
        self._system, channels = system, started.channels
        self.stub = Remote(channels["gdb"], acknowledges=False)
        self._qtest, self._qmp = (_Lines(channels[name]) for name in ("qtest", "qmp"))
        self._ddr = started.ddr
        self._command("qmp_capabilities")
        self.stub.ask(b"qXfer:features:read:target.xml:0,400")  # or it refuses single registers
        self._points: set[bytes] = set()
        self._uncounted = 0  # the instructions that npusim did for QEMU, less those that it added
        self.entry = 0  # the reset handler
        # Only the CPU itself can write the secure VTOR.
        self._execute(_STORE_R1_AT_R0, system.boot_address, _VTOR, system.boot_address)
        self._wire_timers()

    def registers(self) -> list[int]:
        return list(struct.unpack("<16I", bytes.fromhex(self.stub.ask(b"g")[:128].decode())))

    def get(self, register: int) -> int:
        return int.from_bytes(bytes.fromhex(self.stub.ask(b"p%x" % register).decode()), "little")

    def set(self, register: int, value: int) -> None:
        self.stub.ask(b"P%x=%s" % (register, _word(value).hex().encode()))

    def special(self, number: int, code_address: int) -> int:
        """Make the CPU read a register such as PSP, which older QEMUs show to no debugger."""
        return self._execute(_MRS_INTO_R0 % number, code_address)

    def skip(self, address: int, length: int) -> None:
        """Move past an instruction that npusim has done."""
        if (xpsr := self.get(XPSR)) != (after := after_it(xpsr)):
            self.set(XPSR, after)
        self.set(PC, address + length)
        self._uncounted += 1

    def stop_at(self, code: Collection[int], data: Collection[tuple[int, int]]) -> None:
        """Replace npusim's breakpoints and watchpoints with these. A debugger's own stay."""
        points = {b"0,%x,2" % each for each in code} | {b"4,%x,%x" % each for each in data}
        for point in sorted(points ^ self._points):
            self.stub.ask((b"Z" if point in points else b"z") + point)
        self._points = points

    def halt(self) -> None:
        """Stop the CPU if it runs, and drop any reply that Ctrl-C has left unread."""
        self.stub.connection.sendall(INTERRUPT)
        self.stub.send(b"qC")
        while not self.stub.receive().startswith(b"QC"):
            pass

    def words(self, address: int, count: int) -> tuple[int, ...]:
        """Read words as the CPU sees them, with its system registers. A gap reads as zeros."""
        reply = self.stub.ask(b"m%x,%x" % (address, 4 * count)).decode()
        if len(reply) == 8 * count:
            return struct.unpack(f"<{count}I", bytes.fromhex(reply))
        return (*self.words(address, count - 1), 0) if count > 1 else (0,)

    def read(self, address: int, size_bytes: int) -> bytes:
        if address >= DDR.base:
            return self._ddr[address - DDR.base : address - DDR.base + size_bytes]
        return (
            base64.b64decode(self._test(f"b64read {address} {size_bytes}")) if size_bytes else b""
        )

    def write(self, address: int, data: bytes) -> None:
        if address >= DDR.base:
            self._ddr[address - DDR.base : address - DDR.base + len(data)] = data
        elif QSPI.holds(non_secure(address), len(data)):
            for at in range(0, len(data), _GDB_PIECE_BYTES):
                self._write_as_debugger(address + at, data[at : at + _GDB_PIECE_BYTES])
        else:
            for at in range(0, len(data), _PIECE_BYTES):
                piece = data[at : at + _PIECE_BYTES]
                self._test(
                    f"b64write {address + at} {len(piece)} {base64.b64encode(piece).decode()}"
                )

    def come_out_of_reset(self) -> None:
        stack, entry = struct.unpack("<II", self.read(self._system.boot_address, 8))
        self.entry = entry & ~1
        for register, value in (SP, stack & ~3), (PC, self.entry), (XPSR, THUMB_STATE):
            self.set(register, value)

    def ticks(self) -> int:
        return int.from_bytes(self.read(_COUNTER + 8, 8), "little")

    def instructions(self) -> int:
        return int(self._command("query-replay")["icount"]) + self._uncounted

    def interrupt_at(self, ticks: int | None) -> None:
        """Raise the NPU's interrupt from then on, or lower it."""
        if ticks is not None:
            ticks += -ticks % _WHOLE_NS_TICKS
            self._poke(_ALARM + _COMPARE, ticks)
            self._poke(_ALARM + _COMPARE + 4, ticks >> 32)
        self._poke(_ALARM + _CONTROL, ticks is not None)

    def hold_metronome(self, until_ticks: int = 0) -> None:
        """Put the next beat off, so that a stop moves time on to then or to an earlier timer."""
        now = self.ticks()
        until_ticks = min(max(until_ticks, now + _BEAT_TICKS), now + (1 << 31))
        self._poke(_METRONOME + _REPEAT, 0)
        self._poke(_METRONOME + _RELOAD, until_ticks + -until_ticks % _WHOLE_NS_TICKS - now)
        self._poke(_METRONOME + _REPEAT, 1)
        self._poke(_METRONOME + _RELOAD, _BEAT_TICKS)

    def _execute(self, code: bytes, address: int, r0: int = 0, r1: int = 0) -> int:
        """Step over one instruction, put for the moment where code may run. Returns its r0."""
        kept = {register: self.get(register) for register in (0, 1, PC, XPSR)}
        before = self.read(address, len(code))
        self._write_as_debugger(address, code)
        for each in (0, r0), (1, r1), (PC, address), (XPSR, kept[XPSR] & 0x1FF | THUMB_STATE):
            self.set(*each)
        self.stub.ask(b"s")
        result, self._uncounted = self.get(0), self._uncounted - 1
        self._write_as_debugger(address, before)
        for each in kept.items():
            self.set(*each)
        return result

    def _write_as_debugger(self, address: int, data: bytes) -> None:
        """This reaches read-only memory too, and makes QEMU translate the code there again."""
        self.stub.ask(b"M%x,%x:%s" % (address, len(data), data.hex().encode()))

    def _wire_timers(self) -> None:
        line = f"{_SUBSYSTEM}/cluster0/armv7m0/nvic/unnamed-gpio-in[{self._system.npu_irq}]"
        self._command("qom-set", path=f"{_SUBSYSTEM}/timer3", property="sysbus-irq[0]", value=line)
        for port in (2, 5):  # qtest is a non-secure master, which these two timers would ignore
            self._test(f"set_irq_in {_SUBSYSTEM}/apb-ppc0 cfg_nonsec {port} 1")
        self._poke(_COUNTER, 1)
        self._poke(_METRONOME + _CONTROL, 0b11)  # on, with its interrupt masked
        self.hold_metronome()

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
