"""Boot real firmware, and say how it ended and what its NPU did."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from npusim.arch.payload import npus_named_in
from npusim.arch.registers import Status
from npusim.config.base import validate
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.config.platform_files import base_preset, resolve_platform, usual_preset
from npusim.config.tables import Table, with_key
from npusim.emulation.adapter import SETTINGS
from npusim.emulation.devices import NpuFault
from npusim.emulation.image import Image
from npusim.emulation.machine import Cause, Ending
from npusim.emulation.session import Launch, Session, run
from npusim.emulation.systems import SYSTEMS, System
from npusim.errors import BadInput
from npusim.findings import Finding, Judged, Kind, note, verdict
from npusim.host.timeline import NpuSpan, Timeline
from npusim.logs import read_log
from npusim.program.commands import decode
from npusim.result import accounting
from npusim.result.records import Layer
from npusim.soc.pmu import events_of
from npusim.studies.document import document_of

# How Arm's evaluation kit and ExecuTorch begin a line that reports a failure.
_ERROR_LINE = re.compile(rb"^(?:ERROR - |[EF] (?:\[executorch|[\d:.]+ executorch)).*", re.I | re.M)


@dataclass(frozen=True)
class Stream:
    """One run of the NPU."""

    start_ms: float
    active_cycles: int
    pmu: Mapping[str, int]
    layers: Sequence[Layer]


@dataclass(frozen=True)
class Booted(Judged):
    name: str
    platform: Platform  # with the timing adapters as the firmware left them
    ending: Ending
    function: str | None  # in which it ended
    time_ms: float
    instructions: int | None
    streams: Sequence[Stream]
    console: bytes
    dumps: Sequence[bytes]
    timeline: Timeline
    findings: Sequence[Finding]

    @property
    def uart(self) -> str:
        return self.console.decode(errors="replace")

    def to_json(self) -> dict[str, Any]:
        ending = self.ending
        facts = {
            "name": self.name,
            "platform": self.platform.model_dump(mode="json", exclude={"origins", "description"}),
            "ended": ending.cause,
            "ending": {
                "detail": ending.detail,
                "address": ending.address,
                "function": self.function,
                "status": ending.status,
            },
            "time_ms": self.time_ms,
            "host": {"instructions": self.instructions},
            "streams": [asdict(stream) for stream in self.streams],
        }
        return document_of(facts, self.findings)


def parsed_settings(settings: Mapping[str, Any]) -> tuple[Table, Limits]:
    """The changes to the platform, and the limits. The firmware itself decides all else."""
    table: Table = {"platform": {}, "limits": {}}
    for key, value in settings.items():
        if key.partition(".")[0] not in table or "." not in key:
            raise BadInput(f"{key}: firmware takes only keys of platform and limits")
        table = table if value is None else with_key(table, key, value)
    return table["platform"], validate(Limits, table["limits"], "limits")


def board_for(image: Image, changes: Table) -> tuple[System, Platform]:
    """If no platform is named, it is the Corstone that the image is linked for."""
    npu = str(changes.get("npu", "")).lower()
    if "preset" not in changes:
        fitting = [name for name, system in SYSTEMS.items() if not image.misfit(system)]
        fitting = [name for name in fitting if image.starts_on(SYSTEMS[name])] or fitting
        with_npu = (name for name in fitting if npu in resolve_platform({"preset": name}).npus)
        # Nothing in an image tells a Corstone-315 from the -320, which is the more common.
        usual = [name for name in fitting if name != "corstone-315"] or [usual_preset(npu)]
        changes = {"preset": next(with_npu, usual[0]), **changes}
    preset = base_preset(str(changes["preset"]))
    if preset not in SYSTEMS:
        raise BadInput(
            f"firmware boots only on {', '.join(SYSTEMS)}, and not on {changes['preset']}"
        )
    platform = resolve_platform(changes)
    if platform.spec is None:
        raise BadInput("every Corstone has an NPU; leave --npu out, or name one")
    if misfit := image.misfit(SYSTEMS[preset]):
        others = [name for name, system in SYSTEMS.items() if not image.misfit(system)]
        raise BadInput(misfit + f"; it is linked for {' or '.join(others)}" * bool(others))
    return SYSTEMS[preset], _at_reset(platform, preset, changes)


def boot_image(name: str, launch: Launch) -> Booted:
    session, platform = run(launch), launch.platform
    platform = platform.replace(memories=platform.memories | dict(session.adapters))
    spans = [NpuSpan(name, *each, "npu") for each in session.runs]
    layers = {id(span.timing): span for span in spans}  # a stream that repeats is summed up once
    timed = {key: accounting.layers(Timeline(npu=[s]), None, platform) for key, s in layers.items()}
    streams = [
        Stream(
            span.start_ps / 1e9,
            span.timing.active_cycles,
            events_of(span.timing, span.execution.program.spec.generation),
            timed[id(span.timing)],
        )
        for span in spans
    ]
    address = session.ending.address
    return Booted(
        name,
        platform,
        session.ending,
        None if address is None else launch.image.function(address),
        session.time_ps / 1e9,
        session.instructions,
        streams,
        session.console,
        session.dumps,
        Timeline(npu=spans, end_ps=session.time_ps),
        [*_checks(session, launch), *_notes(session, launch)],
    )


def _at_reset(platform: Platform, preset: str, changes: Table) -> Platform:
    """The adapters are off until firmware sets them, but for the values that the user has set."""
    stock = resolve_platform({"preset": preset, "npu": platform.npu}).memories
    memories = dict(platform.memories)
    for name in ("sram", "ext"):
        given, memory = changes.get("memories", {}).get(name, {}), memories[name]
        same = (key for key in SETTINGS if getattr(memory, key) == getattr(stock[name], key))
        off = {key: 0 for key in same if key not in given}
        if (
            memory.bandwidth_cap_beats and "bandwidth_cap_beats" not in off
        ):  # a cap needs its period
            off = {key: 0 for key in off if not key.startswith("pulse")}
        memories[name] = memory.replace(**off)
    return platform.replace(memories=memories)


def _checks(session: Session, launch: Launch) -> Iterator[Finding]:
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


def _notes(session: Session, launch: Launch) -> Iterator[Finding]:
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
