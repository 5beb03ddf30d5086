"""What makes a run pass or fail: expected outputs, a latency threshold, deadlines."""

import numpy as np

from firmware_model.hal import Array
from npusim.result.records import Check, JobResult


def byte_rmse(actual: Array, expected: Array) -> float:
    """Over the raw bytes, taken as unsigned."""
    a, b = (np.frombuffer(array.tobytes(), np.uint8).astype(float) for array in (actual, expected))
    return float(np.sqrt(np.mean((a - b) ** 2))) if a.size else 0.0


def differing(actual: Array, expected: Array) -> Array:
    """The flat indices of the elements whose bytes differ."""
    a, b = (np.frombuffer(array.tobytes(), f"u{array.itemsize}") for array in (actual, expected))
    return np.flatnonzero(a != b)


def expected_check(
    name: str, actual: Array, expected: Array, max_rmse: float | None, clipped: int = 0
) -> Check:
    """`clipped` expected values were moved into the range that the output can hold."""
    indices, rmse = differing(actual, expected), byte_rmse(actual, expected)
    detail = f"all {actual.size:,} elements are equal"
    if indices.size:
        got, wanted = actual.ravel()[indices], expected.ravel()[indices]
        position = [int(index) for index in np.unravel_index(indices[0], actual.shape)]
        with np.errstate(invalid="ignore"):
            largest = np.abs(got.astype(float) - wanted.astype(float)).max()
        detail = (
            f"{indices.size:,} of {actual.size:,} elements differ, first at {position} "
            f"(got {got[0]}, expected {wanted[0]}); largest difference {largest:g}; "
            f"byte RMSE {rmse:.4g}"
        )
    if clipped:
        detail = (
            f"{clipped:,} expected values lie outside the output's range; once clipped, {detail}"
        )
    if max_rmse is None:
        return Check(name, not indices.size and not clipped, detail)
    return Check(name, rmse <= max_rmse, f"{detail}; {_margin(rmse, max_rmse, '')}")


def threshold_check(name: str, latency_ms: float, threshold_ms: float) -> Check:
    detail = f"{latency_ms:.4g} ms, {_margin(latency_ms, threshold_ms, ' ms')}"
    return Check(name, latency_ms <= threshold_ms, detail)


def deadline_check(job: JobResult, deadline_ms: float) -> Check:
    worst_ms = job.worst_response_ms
    worst = f"worst {worst_ms:.4g} ms, {_margin(worst_ms, deadline_ms, ' ms')}"
    detail = f"{job.missed:,} of {job.released:,} releases missed; {worst}"
    return Check(f"{job.name}: deadline", not job.missed, detail)


def _margin(value: float, limit: float, unit: str) -> str:
    side = "under" if value <= limit else "over"
    return f"{abs(limit - value):.4g}{unit} {side} the limit of {limit:g}{unit}"
