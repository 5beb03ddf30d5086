"""Boot real firmware, and sum up what its NPU did."""

from npusim.emulation.session import Launch, run
from npusim.host.timeline import NpuSpan, Timeline
from npusim.result import accounting
from npusim.soc.pmu import events_of
from npusim.studies.boot.findings import checks_of, remarks_of
from npusim.studies.boot.records import Booted, Stream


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
        [*checks_of(session, launch), *remarks_of(session, launch)],
    )
