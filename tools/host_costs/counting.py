"""Boot firmware that runs a model, and count the instructions of each of its operators.

The interpreter frees its temporary memory after each operator. A breakpoint there reads QEMU's
count of instructions, so a count includes the interpreter's own work to call the kernel.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

from elftools.elf.elffile import ELFFile

from firmware_model.runtime.model import Model
from firmware_model.tflm.writer import write_tflite
from npusim.config.limits import Limits
from npusim.emulation.devices import Devices
from npusim.emulation.image import Image
from npusim.emulation.machine import Ended, Machine
from npusim.emulation.process import started
from npusim.emulation.qemu import SP, Qemu
from npusim.emulation.semihosting import Semihosting
from npusim.emulation.uart import Uart
from npusim.studies.boot.board import board_for
from tests.firmware_model.tflm.graphs import side_by_side, single, tensor

MODEL, VARIABLES = 0x9000_0000, 0x9400_0000  # where Arm's runners look, and memory that is free
_TIMEOUT_S, _MOST_VARIABLES, _NEVER = 600, 256, 1 << 62
_INVOKE = "_ZN6tflite16MicroInterpreter6InvokeEv"
_BETWEEN = "_ZN6tflite14MicroAllocator20ResetTempAllocationsEv"
_CONSTRUCT = (
    "_ZN6tflite16MicroInterpreterC1EPKNS_5ModelERKNS_15MicroOpResolverEPNS_14MicroAllocatorE"
    "PNS_22MicroResourceVariablesEPNS_22MicroProfilerInterfaceE"
)


class Runner:
    """Firmware for a Corstone-300 that runs the model at `MODEL`, and has its symbols."""

    def __init__(self, path: Path, npu: str = "ethos-u65-256") -> None:
        self._image = image = Image(path.read_bytes())
        self._system, self._platform = board_for(image, {"npu": npu})
        with path.open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
            self._addresses = {each.name: each["st_value"] & ~1 for each in symbols}

    def count(self, cases: Sequence[Model]) -> list[int]:
        """Count each operator of the cases' first subgraphs, up to the first that fails.

        Their other subgraphs must have no operators, and must be the same in every case.
        """
        # The first operator starts the count, and the last shows that the one before it worked.
        mark = single("RESHAPE", [tensor((4,), "int8", 1.0)], [tensor((4,), "int8", 1.0)])
        mains = [Model(case.subgraphs[:1]) for case in cases]
        (main,) = side_by_side([mark, *mains, mark]).subgraphs
        # Results that are no outputs share their memory, so any number of cases fit the arena.
        main = replace(main, outputs=main.outputs[-1:])
        model = write_tflite(Model((main, *cases[0].subgraphs[1:])))
        has_variables = any(each.name == "VAR_HANDLE" for each in main.operators)
        marks = list(self._marks(model, len(main.operators), has_variables))
        return [after - before for before, after in pairwise(marks[:-1])]

    def _marks(self, model: bytes, operators: int, has_variables: bool) -> Iterator[int]:
        system, image = self._system, self._image
        with started(system) as process:
            qemu = Qemu(process, system)
            for segment in image.segments:
                qemu.write(segment.address, segment.data)
            qemu.write(MODEL, model)
            qemu.come_out_of_reset()
            devices = Devices(qemu, system, self._platform, Limits())
            semihosting = Semihosting(qemu, system, _ignore, None, "", ())
            uart = Uart(process, _ignore, None)
            machine = Machine(qemu, system, image, devices, semihosting, uart)
            machine.give_up_after(_TIMEOUT_S)

            def stops_at(name: str) -> Iterator[int]:
                """Give the count each time that the firmware calls this function."""
                address = self._addresses[name]
                qemu.stub.ask(b"Z0,%x,2" % address)
                while True:
                    qemu.hold_metronome(_NEVER)  # its beats would only slow QEMU down
                    machine.resume(its={address})
                    yield qemu.instructions()
                    qemu.stub.ask(b"s")

            with devices.chip.clock.running(), closing(devices), suppress(Ended):
                if has_variables:
                    next(stops_at(_CONSTRUCT))
                    _give_resource_variables(qemu)
                    qemu.stub.ask(b"z0,%x,2" % self._addresses[_CONSTRUCT])
                next(stops_at(_INVOKE))
                qemu.stub.ask(b"z0,%x,2" % self._addresses[_INVOKE])
                yield from islice(stops_at(_BETWEEN), operators)


def _give_resource_variables(qemu: Qemu) -> None:
    """Arm's runners have the kernels, but pass their interpreter no `MicroResourceVariables`."""
    qemu.write(VARIABLES, struct.pack("<3I", VARIABLES + 16, _MOST_VARIABLES, 0))
    qemu.write(qemu.get(SP), struct.pack("<I", VARIABLES))  # the constructor's fifth argument


def _ignore(_: bytes) -> None:
    pass
