"""What `boot` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from npusim.config.platform import Platform
from npusim.emulation.machine import Ending
from npusim.findings import Finding, Judged
from npusim.host.timeline import Timeline
from npusim.result.records import Layer
from npusim.studies.document import document_of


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
