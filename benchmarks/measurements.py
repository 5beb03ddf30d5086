"""The measured runs of an NPU in a corpus, and the settings that repeat each of them."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from npusim import Result, Simulator

# The sweeps give only TOTAL, in steps of 1000. This is the mean IDLE of the FVP's other rows.
_FVP_IDLE_CYCLES = 550
_ADAPTER_KEYS = {
    "MAXR": "max_reads",
    "MAXW": "max_writes",
    "RLATENCY": "read_latency_cycles",
    "WLATENCY": "write_latency_cycles",
    "PULSE_ON": "pulse_on_cycles",
    "PULSE_OFF": "pulse_off_cycles",
    "BWCAP": "bandwidth_cap_beats",
}
_EVENTS = {"RD_beats": "RD_DATA_BEAT_RECEIVED", "WR_beats": "WR_DATA_BEAT_WRITTEN"}


@dataclass(frozen=True)
class Measurement:
    name: str
    measured_on: str
    kind: str
    model: Path
    platform: str
    npu: str
    settings: Mapping[str, Any]
    value: float  # ACTIVE cycles, or the milliseconds of a latency
    counters: Mapping[str, float]  # by PMU event
    vela: tuple[float, float] | None  # its total and its NPU-only estimate, in the value's unit

    @property
    def family(self) -> str:
        return self.npu.split("-")[1].upper()

    @property
    def network(self) -> str:
        return self.model.name.partition("__")[0]

    @property
    def group(self) -> str:
        return f"{self.family} {self.measured_on}, {self.kind}"

    def simulator(self) -> Simulator:
        return Simulator(self.model, platform=self.platform, npu=self.npu, settings=self.settings)

    def estimate_in(self, result: Result) -> float:
        assert result.npu
        assert result.latency_ms is not None
        return result.latency_ms if self.kind == "latency" else result.npu.active_cycles

    def error_percent(self, estimate: float) -> float:
        return 100 * (estimate / self.value - 1)


def read_measurements(corpus: Path) -> list[Measurement]:
    with (corpus / "timing" / "npu.csv").open(encoding="utf-8", newline="") as file:
        return [_measurement(row, corpus / "timing" / "models") for row in csv.DictReader(file)]


def by_group(errors: Iterable[tuple[Measurement, float]]) -> dict[str, list[float]]:
    groups = defaultdict(list)
    for measurement, error in errors:
        groups[measurement.group].append(error)
    return dict(sorted(groups.items(), key=lambda item: ("silicon" in item[0], item[0][:3])))


def median_and_worst(errors: Iterable[float]) -> tuple[float, float]:
    sizes = [abs(error) for error in errors]
    return median(sizes), max(sizes)


def _measurement(row: dict[str, str], models: Path) -> Measurement:
    kind, settings = _conditions(row)
    idle = _FVP_IDLE_CYCLES if row["metric"] == "npu_total_cycles" else 0
    cycles_a_unit = float(row["npu_mhz"]) * 1000 if kind == "latency" else 1
    vela = None
    if row["vela_total_cycles"]:
        total, npu_only = float(row["vela_total_cycles"]), float(row["vela_npu_cycles"])
        vela = total / cycles_a_unit, npu_only / cycles_a_unit
    counters = {}
    for counter in filter(None, row["counters"].split(";")):
        name, _, count = counter.partition("=")
        port, _, what = name.partition("_")
        if what in _EVENTS or what == "ACTIVE":
            counters[f"{port}_{_EVENTS.get(what, what)}"] = float(count)
    return Measurement(
        name=row["id"],
        measured_on="silicon" if row["measured_on"] == "silicon" else row["measured_on"].upper(),
        kind=kind,
        model=models / row["model"],
        platform=row["platform"],
        npu=row["npu"],
        settings=settings,
        value=float(row["value"]) - idle,
        counters=counters,
        vela=vela,
    )


def _conditions(row: dict[str, str]) -> tuple[str, dict[str, Any]]:
    if row["measured_on"] == "silicon":
        kind = "latency" if row["metric"] == "latency_ms" else "cycles"
        weights_in = row["weights_in"].split()[0].lower()
        return kind, {"platform.memory_mode": row["memory_mode"], "platform.weights_in": weights_in}
    profile, _, changes = row["timing_adapter"].partition("+")
    if profile == "off":  # as the platform has it
        return "adapters off", {}
    if profile.startswith("pass-through"):
        keys = [_key(memory, name) for memory in ("SRAM", "EXT") for name in _ADAPTER_KEYS]
        return "pass-through", dict.fromkeys(keys, 0)
    if not changes:
        return "stock", {}
    pairs = (change.split("=") for change in changes.split(","))
    return "sweeps", {_key(*name.split("_", 1)): int(value) for name, value in pairs}


def _key(memory: str, adapter_setting: str) -> str:
    return f"platform.memories.{memory.lower()}.{_ADAPTER_KEYS[adapter_setting]}"
