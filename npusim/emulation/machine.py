"""Run the firmware. Each time QEMU stops for one of our reasons, deal with it and go on."""

import os
import re
import select
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from math import inf
from socket import socket

from npusim.emulation import thumb
from npusim.emulation.cpu_faults import (
    EXCEPTIONS,
    can_be_interrupted,
    described_fault,
    exception_number,
)
from npusim.emulation.devices import Devices
from npusim.emulation.image import Image
from npusim.emulation.qemu import PC, XPSR, Qemu
from npusim.emulation.remote import INTERRUPT, Remote
from npusim.emulation.semihosting import CALL, Semihosting
from npusim.emulation.systems import SECURE, System
from npusim.errors import Unsupported

_END_OF_TRANSMISSION = b"\x04"
# A branch to itself, alone or after WFI, WFE or NOP.
_ENDLESS_LOOPS = b"\xfe\xe7", b"\x30\xbf\xfd\xe7", b"\x20\xbf\xfd\xe7", b"\x00\xbf\xfd\xe7"
_LAST_WORDS_S = 0.3  # how long firmware that has finished or faulted may be silent and go on
_WATCHED = re.compile(rb"watch:([0-9a-f]+)")
_STEPPED, _INTERRUPTED, _SHUT_DOWN = b"T05", b"T02", b"T03"


class Cause(StrEnum):
    """Scripts rely on these names."""

    EOT = "eot"
    EXIT = "exit"
    CPU_FAULT = "cpu-fault"
    HANG = "hang"
    RESET = "reset"
    TIMEOUT = "timeout"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Ending:
    cause: Cause
    detail: str
    address: int | None = None  # of the instruction
    status: int | None = None  # of an exit


class Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Machine:
    def __init__(
        self,
        qemu: Qemu,
        system: System,
        image: Image,
        devices: Devices,
        semihosting: Semihosting,
        show: Callable[[bytes], None],
        keyboard: int | None,
    ) -> None:
        """`show` is given what the UART sends, and the file `keyboard` is what it receives."""
        self.qemu, self.devices, self._system, self._image = qemu, devices, system, image
        self._semihosting, self._show, self._keyboard = semihosting, show, keyboard
        self.timeout_s, self._gives_up_at = inf, inf
        self.emulated = 0  # the instructions that npusim did for QEMU
        self.early_access: int | None = None  # the first instruction to touch unfinished bytes
        self.fault: Ending | None = None
        self._has_sent_eot, self.is_running, self._heard_at = False, False, 0.0
        self._watched: Collection[tuple[int, int]] = ()
        self._idling: list[int] = []  # endless loops that are let run, to wait for an interrupt
        self._calls = set(image.find(CALL))
        self._loops = {address for code in _ENDLESS_LOOPS for address in image.find(code)}
        vectors = qemu.words(system.boot_address, max(EXCEPTIONS) + 1)
        self._handlers = {vectors[number] & ~1 for number in EXCEPTIONS if vectors[number]}
        for address in self._calls | self._loops | self._handlers:
            qemu.stub.ask(b"Z0,%x,2" % address)
        for base, size_bytes in devices.ranges:
            for alias in (base, base | SECURE):
                qemu.stub.ask(b"Z4,%x,%x" % (alias, size_bytes))

    def give_up_after(self, seconds: float) -> None:
        self.timeout_s, self._gives_up_at = seconds, time.monotonic() + seconds

    def resume(
        self, *, step: bool = False, debugger: Remote | None = None, its: Collection[int] = ()
    ) -> bytes:
        """Go on until a stop that is for the debugger, whose breakpoints are `its`.

        Raises Ended when the firmware has.
        """
        while True:
            stop = self._run(b"s" if step else b"c", debugger)
            address = self.qemu.get(PC) if not (watched := _WATCHED.search(stop)) else 0
            if stop.startswith(_SHUT_DOWN):
                raise self._ended(Cause.RESET, "the firmware reset the CPU in")
            if watched:
                if not self._on_watchpoint(int(watched[1], 16)):
                    return stop
            elif stop.startswith(_INTERRUPTED) or address in its:
                return stop
            elif not step or address in self._calls:
                self._on_breakpoint(address)
            if step:
                return _STEPPED

    def halt(self) -> None:
        if self.is_running:
            self.qemu.stub.connection.sendall(INTERRUPT)
            while (stop := self.qemu.stub.take()) is None:
                self._wait(None, None)
            self.is_running = not stop

    def ended_by_user(self) -> Ending:
        self.halt()
        return self._ended(Cause.STOPPED, "it was stopped in").ending

    def _run(self, packet: bytes, debugger: Remote | None = None) -> bytes:
        stub, self._heard_at = self.qemu.stub, time.monotonic()
        stub.send(packet)
        self.is_running = True
        while (stop := stub.take()) is None:
            is_over = self._has_sent_eot or self.fault
            until = min(self._gives_up_at, self._heard_at + _LAST_WORDS_S if is_over else inf)
            if time.monotonic() > until:
                self.halt()
                raise self._ended(Cause.TIMEOUT, f"after {self.timeout_s:g} s it was still in")
            self._wait(min(max(0.0, until - time.monotonic()), 60), debugger)
        self.is_running = False
        self.qemu.discard_events()
        self._listen()
        if time.monotonic() > self._gives_up_at or self._has_sent_eot:
            raise self._ended(Cause.TIMEOUT, f"after {self.timeout_s:g} s it was still in")
        return stop

    def _wait(self, seconds: float | None, debugger: Remote | None) -> None:
        qemu = self.qemu
        sources: list[Remote | socket] = [qemu.stub, qemu.uart, *filter(None, [debugger])]
        can_type = self._keyboard is not None and select.select([], [qemu.uart], [], 0)[1]
        keyboards = [self._keyboard] if can_type and self._keyboard is not None else []
        ready = select.select([each.fileno() for each in sources] + keyboards, [], [], seconds)[0]
        if qemu.uart.fileno() in ready:
            self._listen()
        if qemu.stub.fileno() in ready:
            qemu.stub.fill()
        if debugger and debugger.fileno() in ready:
            with suppress(ConnectionError):  # a debugger that has gone also stops it
                debugger.fill()
            debugger.take()
            qemu.stub.connection.sendall(INTERRUPT)
        if keyboards and keyboards[0] in ready:
            typed = os.read(keyboards[0], 256)
            qemu.uart.sendall(typed)
            self._keyboard = self._keyboard if typed else None

    def _listen(self) -> None:
        while select.select([self.qemu.uart], [], [], 0)[0] and (
            data := self.qemu.uart.recv(1 << 16)
        ):
            if not self._has_sent_eot:
                text, eot, _ = data.partition(_END_OF_TRANSMISSION)
                self._has_sent_eot, self._heard_at = bool(eot), time.monotonic()
                self._show(text)
            if self.is_running:
                break

    def _ended(self, cause: Cause, words: str) -> Ended:
        """A fault or an EOT that came before is the real reason."""
        if self.fault or self._has_sent_eot:
            return Ended(self.fault or Ending(Cause.EOT, "the firmware sent EOT on its UART"))
        address = self.qemu.get(PC)
        return Ended(Ending(cause, f"{words} {self._image.place(address)}", address))

    def _on_watchpoint(self, start: int) -> bool:
        """Whether it was one of ours."""
        is_device = self.devices.owns(start)
        if not is_device and all(start != base for base, _ in self._watched):
            return False
        self.devices.catch_up()
        if is_device:
            self._access_device()
            while self._idling:  # the access may have cleared the last interrupt that could come
                self.qemu.stub.ask(b"Z0,%x,2" % self._idling.pop())
        elif self.devices.is_running:
            self.early_access = self.early_access or self.qemu.get(PC)
            self._watch(())
            self._step()
        self._watch(self.devices.unfinished)
        return True

    def _watch(self, ranges: Collection[tuple[int, int]]) -> None:
        if ranges != self._watched:
            for letter, each in (b"z", self._watched), (b"Z", ranges):
                for address, size_bytes in each:
                    self.qemu.stub.ask(b"%s4,%x,%x" % (letter, address, size_bytes))
            self._watched = ranges

    def _access_device(self) -> None:
        qemu, devices = self.qemu, self.devices
        registers = qemu.registers()
        [code] = qemu.words(address := registers[PC], 1)
        access = thumb.decode(code & 0xFFFF, code >> 16, registers)
        places = (
            [(access.address + 4 * n) % (1 << 32) for n in range(len(access.registers))]
            if access
            else []
        )
        if access is None or not all(map(devices.owns, places)):
            halfwords = f"{code & 0xFFFF:04x} {code >> 16:04x}"
            raise Unsupported(
                f"the instruction {halfwords} in {self._image.place(address)} reaches the NPU's "
                "registers in a way that is not modelled; use plain loads and stores"
            )
        bits = 8 * access.size_bytes
        for register, place in zip(access.registers, places, strict=True):
            shift = 8 * (place & 3)
            if access.loads:
                value = (devices.read(place & ~3) >> shift) % (1 << bits)
                qemu.set(register, value - (access.is_signed and value >> bits - 1) * (1 << bits))
            else:
                devices.write(place & ~3, registers[register] % (1 << bits) << shift & 0xFFFF_FFFF)
        if access.writeback:
            qemu.set(*access.writeback)
        self._skip(address, access.length)

    def _on_breakpoint(self, address: int) -> None:
        qemu = self.qemu
        self.devices.catch_up()
        self._watch(self.devices.unfinished)
        if address in self._handlers and not self.fault and exception_number(qemu) in EXCEPTIONS:
            self.fault = Ending(Cause.CPU_FAULT, *described_fault(qemu, self._image))
        if address in self._calls:
            call, block = qemu.registers()[:2]
            qemu.set(0, self._semihosting.answer(call, block, self.devices.now_ps))
            if (status := self._semihosting.exit_status) is not None:
                detail = f"the firmware exited with status {status}"
                raise Ended(self.fault or Ending(Cause.EXIT, detail, status=status))
            self._skip(address, len(CALL))
            return
        silent_irq = None if self.devices.will_interrupt else self._system.npu_irq
        if address in self._loops and (self.fault or not can_be_interrupted(qemu, silent_irq)):
            raise self._ended(Cause.HANG, "nothing can interrupt its endless loop in")
        qemu.stub.ask(b"z0,%x,2" % address)
        if address in self._loops:
            self._idling.append(address)
        else:
            self._step()
            qemu.stub.ask(b"Z0,%x,2" % address)

    def _step(self) -> None:
        if (watched := _WATCHED.search(self._run(b"s"))) and self.devices.owns(int(watched[1], 16)):
            self._access_device()

    def _skip(self, address: int, length: int) -> None:
        if (xpsr := self.qemu.get(XPSR)) != (after := thumb.after_it(xpsr)):
            self.qemu.set(XPSR, after)
        self.qemu.set(PC, address + length)
        self.emulated += 1
