"""Run the firmware. Each time QEMU stops for one of our reasons, deal with it and go on.

Watchpoints stop it before it touches a device, or bytes that the NPU has yet to write.
Breakpoints stop it at semihosting calls, at fault handlers, and where it may wait for ever.
"""

import re
import select
import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from math import inf

from npusim.emulation import thumb
from npusim.emulation.cpu_faults import EXCEPTIONS, described_fault, flagged_causes
from npusim.emulation.devices import Devices
from npusim.emulation.image import Image
from npusim.emulation.interrupts import exception_number
from npusim.emulation.qemu import PC, XPSR, Qemu
from npusim.emulation.remote import INTERRUPT, Remote
from npusim.emulation.semihosting import CALL, Semihosting
from npusim.emulation.systems import SECURE, System
from npusim.emulation.uart import Uart
from npusim.emulation.waits import ENDLESS_LOOPS, WAITS, WFI, Waits
from npusim.errors import Unsupported

_LAST_WORDS_S = 0.5  # how long firmware that has finished or faulted may be silent and go on
_PATIENCE_S = 0.05  # QEMU loses a watchpoint's hit if it is interrupted at the same moment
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
        uart: Uart,
    ) -> None:
        self.qemu, self.devices, self._system, self._image = qemu, devices, system, image
        self._semihosting, self._uart = semihosting, uart
        self._timeout_s = self._gives_up_at = self._interrupts_at = inf
        self.early_access: int | None = None  # the first instruction to touch unfinished bytes
        self.fault: Ending | None = None
        self.is_running = False
        self.overran = False  # whether it was halted only some time after its end
        self._calls = set(image.find(CALL))
        self._waits = Waits(qemu, image, devices, system.npu_irq)
        vectors = qemu.words(system.boot_address, max(EXCEPTIONS) + 1)
        self._handlers = {vectors[number] & ~1 for number in EXCEPTIONS}
        self._registers = {(b | alias, size) for b, size in devices.ranges for alias in (0, SECURE)}

    def give_up_after(self, seconds: float) -> None:
        self._timeout_s, self._gives_up_at = seconds, time.monotonic() + seconds

    def resume(
        self, *, step: bool = False, debugger: Remote | None = None, its: Collection[int] = ()
    ) -> bytes:
        """Run until a stop that concerns the debugger, whose breakpoints are `its`.

        Raises Ended when the firmware has ended.
        """
        self._interrupts_at = inf
        if step and self._step_for_qemu():
            return _STEPPED
        is_passing = False  # one instruction must be stepped, or it would stop QEMU again
        while self._interrupts_at == inf:
            unfinished = dict(() if is_passing else self.devices.unfinished)
            stop = self._run(b"s" if step or is_passing else b"c", unfinished, debugger)
            address, watched = self.qemu.get(PC), _WATCHED.search(stop)
            was_step, is_passing = step or is_passing, False
            if watched and int(watched[1], 16) in unfinished:
                is_passing = self.devices.is_running
                if is_passing and self.early_access is None:
                    self.early_access = address
                continue
            if watched and self.devices.owns(int(watched[1], 16)):
                self._access_device()
            elif watched or stop.startswith(_INTERRUPTED):
                return stop
            else:
                self._notice_fault(address)
                if address in its:
                    return stop
                is_passing = not was_step and self._on_breakpoint(address)
            if step:
                return _STEPPED
        return _INTERRUPTED

    def ended_by_user(self) -> Ending:
        self._halt()
        return self._ending(Cause.STOPPED, "it was stopped in")

    def _run(self, packet: bytes, unfinished: dict[int, int], debugger: Remote | None) -> bytes:
        """Let QEMU run to its next stop, and bring the devices up to then."""
        handlers = set() if self.fault else self._handlers
        breakpoints = self._calls | handlers | self._waits.breakpoints()
        self.qemu.stop_at(breakpoints, {*self._registers, *unfinished.items()})
        self.qemu.stub.send(packet)
        self.is_running = True
        stop = self._next_stop(debugger)
        self.is_running = False
        self.qemu.discard_events()
        self._uart.listen()
        if stop.startswith(_SHUT_DOWN):
            self.overran = True
            raise Ended(self._ending(Cause.RESET, "the firmware reset the CPU in"))
        self.devices.catch_up()
        if self._uart.has_sent_eot or time.monotonic() > self._gives_up_at:
            raise self._out_of_time()
        return stop

    def _next_stop(self, debugger: Remote | None) -> bytes:
        """Serve the UART and the debugger while QEMU runs."""
        stub, uart, since = self.qemu.stub, self._uart, time.monotonic()
        while (stop := stub.take()) is None:
            now, is_over = time.monotonic(), bool(uart.has_sent_eot or self.fault)
            silent_at = max(since, uart.heard_at) + _LAST_WORDS_S if is_over else inf
            if debugger and self._interrupts_at == inf and debugger.has_interrupted():
                self._interrupts_at = now + _PATIENCE_S
            until = min(self._gives_up_at, self._interrupts_at, silent_at)
            remotes = [stub, debugger] if debugger and self._interrupts_at == inf else [stub]
            sources = [each.fileno() for each in remotes] + uart.sources()
            ready = select.select(sources, [], [], min(max(0.0, until - now), 60))[0]
            uart.serve(ready)
            if stub.fileno() in ready:
                stub.fill()
            elif now > self._interrupts_at:
                stub.connection.sendall(INTERRUPT)
                return stub.receive()
            elif now > until:
                self._halt()
                self.overran = is_over
                raise self._out_of_time()
        return stop

    def _halt(self) -> None:
        self.qemu.halt()
        self.is_running = False
        self._uart.listen()

    def _out_of_time(self) -> Ended:
        return Ended(self._ending(Cause.TIMEOUT, f"after {self._timeout_s:g} s it was still in"))

    def _ending(self, cause: Cause, words: str, status: int | None = None) -> Ending:
        """Describe how the boot ended. An earlier fault or EOT is the real reason, if one came."""
        address = self.qemu.get(PC)
        place = self._image.place(address)
        if self.fault:
            return self.fault
        if name := EXCEPTIONS.get(exception_number(self.qemu)):  # by a table that it made itself
            detail = f"{name}, handled in {place}: {flagged_causes(self.qemu)}"
            return Ending(Cause.CPU_FAULT, detail, address)
        if self._uart.has_sent_eot:
            return Ending(Cause.EOT, "the firmware sent EOT on its UART")
        if cause is Cause.EXIT:
            return Ending(cause, words, status=status)
        return Ending(cause, f"{words} {place}", address)

    def _notice_fault(self, address: int) -> None:
        qemu = self.qemu
        if address in self._handlers and not self.fault and exception_number(qemu) in EXCEPTIONS:
            detail, where = described_fault(qemu, self._system, self._image)
            self.fault = Ending(Cause.CPU_FAULT, detail, where)
            # QEMU would abort at a lock-up, and take its memory with it.
            if not (qemu.get(XPSR) & thumb.THUMB_STATE and self._system.window(address)):
                detail += "; it has no handler, so the CPU locked up"
                raise Ended(Ending(Cause.CPU_FAULT, detail, where))

    def _on_breakpoint(self, address: int) -> bool:
        """Returns whether the instruction is still to be stepped over."""
        self._waits.on_any_breakpoint()
        code = self._code_at(address)  # which the firmware may have replaced since it was loaded
        if code.startswith(CALL):
            self._semihost(address)
        elif not (address in self._waits.addresses and code.startswith(WAITS)):
            return address in self._calls | self._handlers | self._waits.addresses
        elif self.fault and code.startswith(ENDLESS_LOOPS):
            raise Ended(self.fault)
        elif hang := self._waits.hang(address, code):
            raise Ended(self._ending(Cause.HANG, f"nothing can interrupt its {hang} in"))
        return False

    def _step_for_qemu(self) -> bool:
        """QEMU would fault at a semihosting call, and never wake from a WFI while it steps."""
        code = self._code_at(address := self.qemu.get(PC))
        if code.startswith(CALL):
            self._semihost(address)
        elif code.startswith(WFI):
            self.qemu.skip(address, len(WFI))
        return code.startswith((CALL, WFI))

    def _semihost(self, address: int) -> None:
        call, block = self.qemu.registers()[:2]
        self.qemu.set(0, self._semihosting.answer(call, block, self.devices.now_ps))
        if (status := self._semihosting.exit_status) is not None:
            words = f"the firmware exited with status {status}"
            raise Ended(self._ending(Cause.EXIT, words, status))
        self.qemu.skip(address, len(CALL))

    def _access_device(self) -> None:
        """Do the load or store that QEMU stopped before."""
        qemu, devices, registers = self.qemu, self.devices, self.qemu.registers()
        first, second = memoryview(self._code_at(address := registers[PC])).cast("H")
        access = thumb.decode(first, second, registers)
        if not access or not all(
            devices.owns(place) and not place % access.size_bytes for _, place in access.transfers
        ):
            raise Unsupported(
                f"the instruction {first:04x} {second:04x} in {self._image.place(address)} reaches "
                "the NPU's registers in a way that is not modelled; use aligned loads and stores "
                "of general registers"
            )
        for register, place in access.transfers:
            if access.loads:
                data = devices.load(place, access.size_bytes)
                qemu.set(register, int.from_bytes(data, "little", signed=access.is_signed))
            else:
                devices.store(place, registers[register].to_bytes(4, "little")[: access.size_bytes])
        if access.writeback:
            qemu.set(*access.writeback)
        qemu.skip(address, access.length)

    def _code_at(self, address: int) -> bytes:
        return self.qemu.words(address, 1)[0].to_bytes(4, "little")
