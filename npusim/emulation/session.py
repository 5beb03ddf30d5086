"""One boot, from an image to all that happened."""

import re
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path

from npusim.config.limits import Limits
from npusim.config.parts import Memory
from npusim.config.platform import Platform
from npusim.emulation.debugger import serve
from npusim.emulation.devices import Devices, NpuFault
from npusim.emulation.image import Image
from npusim.emulation.machine import Cause, Ended, Ending, Machine
from npusim.emulation.process import Started, started
from npusim.emulation.qemu import Qemu
from npusim.emulation.semihosting import Semihosting
from npusim.emulation.systems import System
from npusim.emulation.uart import Uart
from npusim.errors import Unsupported
from npusim.soc.npu import NpuRun


@dataclass(frozen=True)
class Launch:
    image: Image
    system: System
    platform: Platform  # its timing adapters as they are at reset
    limits: Limits
    loads: Sequence[tuple[int, bytes]] = ()  # at an address
    dumps: Sequence[tuple[int, int]] = ()  # an address and a size
    timeout_s: float | None = None
    folder: Path | None = None  # for semihosting
    command_line: str = ""
    kept: Sequence[Path] = ()  # the files that the firmware may not write
    show: Callable[[bytes], None] | None = None  # is given the console's text as it comes
    keyboard: int | None = None
    gdb: socket.socket | None = None  # on which a debugger will connect


@dataclass(frozen=True)
class Session:
    ending: Ending
    console: bytes  # from the UART and from semihosting
    time_ps: int
    instructions: int | None  # None if the moment of the end is not known; the time is then too low
    runs: Sequence[NpuRun]
    npu_faults: Sequence[NpuFault]
    npu_was_running: bool  # at the end
    early_access: int | None
    refused_files: Sequence[str]
    adapters: Mapping[str, Memory]  # as the firmware left them
    set_adapters: bool
    dumps: Sequence[bytes]  # empty if QEMU could not be asked any more


class _NotShown(Exception):
    """Carries the caller's own OSError past the code that handles QEMU's and the firmware's."""

    def __init__(self, error: OSError) -> None:
        self.error = error


def run(launch: Launch) -> Session:
    with started(launch.system) as process:
        try:
            return _run(launch, process)
        except _NotShown as failure:
            raise failure.error from None
        except ConnectionError:
            lines = _complaint(process).splitlines() or ["it gave no reason"]
            hint = (
                "; a build with loadable modules is needed, as Debian's is" * launch.system.is_mps4
            )
            raise Unsupported(f"QEMU stopped: {lines[0]:.200}{hint}") from None


def _run(launch: Launch, process: Started) -> Session:
    system, image, console = launch.system, launch.image, bytearray()

    def show(text: bytes) -> None:
        if len(console) > launch.limits.file_bytes:
            raise launch.limits.exceeded("file_mib", "what the firmware printed")
        console.extend(text)
        try:
            if launch.show:
                launch.show(text)
        except OSError as error:
            raise _NotShown(error) from None

    qemu = Qemu(process, system)
    for address, data in (*((each.address, each.data) for each in image.segments), *launch.loads):
        qemu.write(address, data)
    qemu.come_out_of_reset()
    devices = Devices(qemu, system, launch.platform, launch.limits)
    semihosting = Semihosting(qemu, system, show, launch.folder, launch.command_line, launch.kept)
    uart = Uart(process, show, launch.keyboard)
    machine = Machine(qemu, system, image, devices, semihosting, uart)
    with devices.chip.clock.running(), closing(devices), closing(semihosting):
        instructions, dumps, time_ps = None, [], 0
        try:
            ending = _until_ended(machine, launch)
            time_ps = devices.now_ps
            devices.catch_up()
            if not machine.overran:
                instructions, time_ps = qemu.instructions(), devices.now_ps
            dumps = [qemu.read(*each) for each in launch.dumps]
        except KeyboardInterrupt:  # a reply may be half read, so QEMU is asked only where it was
            ending, time_ps = machine.ended_by_user(), devices.now_ps
        except ConnectionError:
            # QEMU aborts when the CPU locks up, and prints its registers.
            if not (found := re.search(r"Lockup.*R15=(\w+)", _complaint(process), re.DOTALL)):
                raise
            uart.listen()
            address, time_ps = int(found[1], 16), devices.now_ps
            first = machine.fault or Ending(Cause.CPU_FAULT, "a fault", address)
            ending = replace(
                first, detail=f"{first.detail}; then the CPU locked up in {image.place(address)}"
            )
        return Session(
            ending,
            bytes(console),
            max([time_ps, *(run.end_ps for run in devices.runs[-1:])]),
            instructions,
            devices.runs,
            devices.faults,
            devices.is_running,
            machine.early_access,
            semihosting.refused,
            {name: adapter.memory for name, adapter in devices.adapters.items()},
            any(adapter.was_set for adapter in devices.adapters.values()),
            dumps,
        )


def _until_ended(machine: Machine, launch: Launch) -> Ending:
    start_timing = partial(machine.give_up_after, launch.timeout_s or inf)
    try:
        if launch.gdb is None:
            start_timing()
        elif ending := serve(launch.gdb, machine, start_timing):
            return ending
        while True:
            machine.resume()
    except Ended as ended:
        return ended.ending
    except KeyboardInterrupt:
        if not machine.is_running:
            raise
        return machine.ended_by_user()


def _complaint(process: Started) -> str:
    process.process.wait(10)
    process.errors.seek(0)
    lines = process.errors.read(1 << 16).decode(errors="replace").splitlines(keepends=True)
    return "".join(line for line in lines if "warning" not in line)
