"""How many cycles a Cortex-M spends on a host operator."""

from dataclasses import dataclass

from firmware_model.hal import Routine, Work


@dataclass(frozen=True)
class Cost:
    cycles: int
    rough: bool  # no measurement stands behind this operator, type and CPU


def operator_cost(work: Work, cpu: str) -> Cost:
    if work.kind is Routine.COPY:
        return Cost(50 + work.size_bytes // 2, rough=True)
    per_mac = 0.4 if cpu in ("cortex-m55", "cortex-m85") else 3.0
    return Cost(round(500 + per_mac * work.macs + 30 * work.elements), rough=True)
