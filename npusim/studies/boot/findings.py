"""Judge a boot by how it ended, by its NPU's faults and by what its log reports."""

import re
from collections.abc import Iterator

from npusim.arch.payload import npus_named_in
from npusim.arch.registers import Status
from npusim.emulation.devices import NpuFault
from npusim.emulation.machine import Cause
from npusim.emulation.session import Launch, Session
from npusim.findings import Finding, Kind, note, verdict
from npusim.logs import read_log
from npusim.program.commands import decode

# How Arm's evaluation kit and ExecuTorch begin a line that reports a failure.
_ERROR_LINE = re.compile(rb"^(?:ERROR - |[EF] (?:\[executorch|[\d:.]+ executorch)).*", re.I | re.M)


def checks_of(session: Session, launch: Launch) -> Iterator[Finding]:
    ending = session.ending
    is_well = ending.cause is Cause.EOT or (ending.cause is Cause.EXIT and not ending.status)
    yield verdict(Kind.ENDED, is_well, ending.detail)
    if faults := session.npu_faults:
        more = f"; and {len(faults) - 1:,} more" * (len(faults) > 1)
        yield verdict(Kind.NPU, False, _described(faults[0]) + more)
    logged = (each for each in read_log([session.console]) if each.failed)
    errors = [(each.faults[0].text if each.faults else "an inference failed") for each in logged]
    # The first error line is often the cause, and the later ones are what came of it.
    if found := _ERROR_LINE.search(session.console):
        first = found[0].decode(errors="replace").strip()
        errors = [first, *(each for each in errors if each not in first)]
    reported = "; then: ".join(f"{each:.300}" for each in errors[:2])
    detail = f"it reports: {reported}" if errors else "it reports no failure"
    # Some builds of Arm's kit lose the driver's errors, so the log may not give this cause.
    if errors and not session.runs and not faults and (other := _other_npu(launch)):
        detail += f"; the model is compiled for {other}, not {launch.platform.npu}"
    yield verdict(Kind.FIRMWARE, not errors, detail)


def _other_npu(launch: Launch) -> str | None:
    """The NPU of the compiled models that were loaded, unless one of them is for this NPU."""
    loaded = [*(data for _, data in launch.loads), *(each.data for each in launch.image.segments)]
    names = [spec.name for data in loaded for spec in npus_named_in(data)]
    return names[0] if names and launch.platform.npu not in names else None


def _described(found: NpuFault) -> str:
    fault, program, stream_address, region_address = found
    commands = decode(program.stream, program.spec) if program else ()
    command = next((each.name for each in commands if each.offset == fault.offset), None)
    where = f"{command or 'the command'} at 0x{stream_address + fault.offset:08x}"
    text = f"{str(fault.status.name).lower().replace('_', ' ')} in {where}"
    text += f" (offset {fault.offset} of the stream): {fault.reason}"
    if fault.status is Status.BUS_ERROR and region_address is not None:
        text += f"; the region starts at 0x{region_address:08x}"
    return text


def remarks_of(session: Session, launch: Launch) -> Iterator[Finding]:
    if session.early_access is not None:
        place = launch.image.place(session.early_access)
        detail = f"{place} touched memory that the NPU had not finished writing"
        yield note(Kind.EARLY_ACCESS, detail, "wait for the NPU's interrupt first")
    if session.npu_was_running:
        yield note(
            Kind.NPU, "the NPU was still running at the end, so its results are not in memory"
        )
    if session.instructions is None:
        detail = "the moment of the end is not known, so the time is too low and there is no count"
        yield note(Kind.ENDED, f"{detail} of instructions")
    if launch.dumps and not session.dumps:
        yield note(Kind.ENDED, "memory could not be read after this end, so --dump wrote nothing")
    if refused := session.refused_files:
        why = "outside that folder, or an input" if launch.folder else "no folder was named"
        detail = f"the firmware was refused the file {refused[0]!r:.200} ({why})"
        yield note(Kind.SEMIHOSTING, detail, "name its files' folder with --semihosting-dir")
    if session.runs and not session.set_adapters:
        detail = "the firmware sets no timing adapter, so memory is never late unless you set it so"
        yield note(Kind.TIMING, detail)
