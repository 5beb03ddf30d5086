"""One measured model, which is loaded once and timed as often as the fit asks."""

from collections.abc import Mapping
from typing import Any

from firmware_model.hal import Routine
from npusim.arch.areas import Area
from npusim.errors import BadInput, blaming
from npusim.findings import Finding, of_job
from npusim.result.records import Result
from npusim.simulator.simulator import Simulator
from npusim.studies.calibrate.measurements import Measurement, Metric, Pairing

Changes = Mapping[tuple[str, ...], float]


class TimedModel:
    def __init__(self, row: Measurement | Pairing, settings: Mapping[str, Any]) -> None:
        self._where = row.where
        own = {f"platform.{key}": value for key, value in row.platform}
        with blaming(self._where):
            self.simulator = Simulator(row.model, settings={**settings, **own})
        self.platform, self.workload = self.simulator.platform, self.simulator.workloads[0]
        if not self.platform.spec or not any(self.workload.programs):
            raise BadInput(f"{self._where}: nothing of this model runs on an NPU")
        self.memories = {self.platform.memory_of(area) for area in Area}
        self.at_start = self._estimate({})
        self._known: dict[object, dict[Metric, float]] = {frozenset(): _metrics(self.at_start)}

    @property
    def failures(self) -> list[Finding]:
        """A board ran this row. If npusim's firmware would not, they differ in more than speed."""
        return of_job(self._where, (each for each in self.simulator.findings if not each.passed))

    def metrics(self, changes: Changes) -> dict[Metric, float]:
        felt = {k: v for k, v in changes.items() if k[0] != "memories" or k[1] in self.memories}
        if (key := frozenset(felt.items())) not in self._known:
            self._known[key] = _metrics(self._estimate(felt))
        return self._known[key]

    def _estimate(self, changes: Changes) -> Result:
        settings = {".".join(("platform", *path)): value for path, value in changes.items()}
        with blaming(self._where):
            result = self.simulator.with_settings(settings).estimate()
        if result.latency_ms is None:
            failure = next(check.detail for check in result.checks if not check.passed)
            raise BadInput(f"{self._where}: fails on {self.platform.name}: {failure}")
        return result


def _metrics(result: Result) -> dict[Metric, float]:
    latency_ms = result.latency_ms or 0
    on_host = [layer for layer in result.layers if layer.unit == "cpu"]
    # The application copies its inputs and outputs outside of what its profiler counts.
    copies = sum(layer.cycles for layer in on_host if layer.operator == Routine.COPY_IO.name)
    whole = round(latency_ms * result.platform.host_mhz * 1e3) - copies
    operators = sum(layer.cycles for layer in on_host) - copies
    return {
        Metric.ACTIVE_CYCLES: result.npu.active_cycles,
        Metric.TOTAL_CYCLES: result.npu.total_cycles,
        Metric.LATENCY_MS: latency_ms,
        Metric.CPU_CYCLES: whole,
        Metric.CALL_CYCLES: whole - operators,
        Metric.OPERATOR_CYCLES: operators,
    }
