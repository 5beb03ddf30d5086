"""Pair the layers of two runs, and say how each changed."""

from dataclasses import dataclass
from enum import StrEnum

from npusim.studies.baseline.pairing import Partners, by_keys, by_order, pairs_of
from npusim.studies.baseline.recorded import RecordedLayer


class Shift(StrEnum):
    """What happened to a layer. Scripts rely on these names."""

    SLOWER = "slower"
    FASTER = "faster"
    ADDED = "added"
    REMOVED = "removed"
    TO_HOST = "to the host"
    TO_NPU = "to the NPU"


@dataclass(frozen=True)
class LayerChange:
    job: str
    name: str
    operator: str
    change: Shift
    before_ms: float | None
    after_ms: float | None
    before_bound: str | None
    after_bound: str | None

    @property
    def difference_ms(self) -> float:
        return (self.after_ms or 0) - (self.before_ms or 0)


def paired_layers(
    before: list[RecordedLayer], after: list[RecordedLayer]
) -> list[tuple[RecordedLayer | None, RecordedLayer | None]]:
    """A new export can renumber layers, so names count only if they pair at least as well."""
    named = by_keys(before, after, {}, lambda each: each.identity)
    return max(
        (_completed(before, after, partners) for partners in ((named, {}) if named else ({},))),
        key=lambda pairs: sum(bool(old and new and old.work == new.work) for old, new in pairs),
    )


def _completed(
    before: list[RecordedLayer], after: list[RecordedLayer], partners: Partners
) -> list[tuple[RecordedLayer | None, RecordedLayer | None]]:
    partners = by_order(
        before,
        after,
        partners,
        # A compiled file calls its operators by the NPU's names, so equal MACs are enough.
        kinship=[(4, lambda each: each.operator), (3, lambda each: each.macs or None)],
        traits=[
            (2, lambda each: each.title),
            (1, lambda each: each.unit),
            (1, lambda each: each.time_ms),
        ],
    )
    partners = by_keys(
        before, after, partners, lambda each: each.operator if each.unit == "cpu" else None
    )
    return pairs_of(before, after, partners)


def layer_change(
    job: str, old: RecordedLayer | None, new: RecordedLayer | None
) -> LayerChange | None:
    if old is None or new is None:
        change = Shift.ADDED if new else Shift.REMOVED
    elif old.unit != new.unit:
        change = Shift.TO_HOST if new.unit == "cpu" else Shift.TO_NPU
    elif old.time_ms != new.time_ms:
        change = Shift.SLOWER if new.time_ms > old.time_ms else Shift.FASTER
    else:
        return None
    layer = new or old
    assert layer
    times = old.time_ms if old else None, new.time_ms if new else None
    bounds = old.bound if old else None, new.bound if new else None
    return LayerChange(job, layer.name, layer.operator, change, *times, *bounds)
