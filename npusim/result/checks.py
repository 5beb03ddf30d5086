"""What makes a run pass or fail: expected outputs, a latency threshold, deadlines."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.scenario import Scenario
from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.inputs.fit import usable_quantization
from npusim.result.records import Inference, JobResult


def byte_rmse(actual: Array, expected: Array) -> float:
    """Over the raw bytes, taken as unsigned."""
    a, b = (np.frombuffer(array.tobytes(), np.uint8).astype(float) for array in (actual, expected))
    return float(np.sqrt(np.mean((a - b) ** 2))) if a.size else 0.0


def value_rmse(actual: Array, expected: Array) -> float:
    """In steps of the tensor's own type, where 127 and -128 are far apart."""
    indices = differing(actual, expected)
    with np.errstate(over="ignore"):
        squares = _gaps(actual.ravel()[indices], expected.ravel()[indices]) ** 2
        return float(np.sqrt(squares.sum() / max(actual.size, 1)))


def _gaps(got: Array, wanted: Array) -> Array:
    """A NaN is infinitely far from every number."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(got.astype(float) - wanted.astype(float))
    return np.where(np.isnan(gaps), np.where(np.isnan(got) & np.isnan(wanted), 0, np.inf), gaps)


def differing(actual: Array, expected: Array) -> Array:
    """The flat indices of the elements whose bytes differ."""
    a, b = (np.frombuffer(array.tobytes(), f"u{array.itemsize}") for array in (actual, expected))
    return np.flatnonzero(a != b)


class Tolerance(NamedTuple):
    """Each limit that is given must hold. With none, the bytes must be equal."""

    max_rmse: float | None = None
    atol: float | None = None  # in real units
    rtol: float = 0  # of the expected value, on top of `atol`
    step: float = 1  # the real value of one step of the output

    @property
    def is_exact(self) -> bool:
        return self.max_rmse is None and self.atol is None


def tolerance_of(scenario: Scenario, output: Tensor, *, is_bundled: bool = False) -> Tolerance:
    """If the user gives none, a bundle's floats get the tolerance of Arm's runner."""
    scaled = usable_quantization(output)
    given = Tolerance(scenario.max_rmse, scenario.atol, step=max(scaled.scales) if scaled else 1)
    is_runners = is_bundled and given.is_exact and output.dtype.kind == "f"
    return Tolerance(atol=0.01, rtol=0.01) if is_runners else given


def expected_check(
    index: int, actual: Array, expected: Array, allowed: Tolerance, clipped: int = 0
) -> Finding:
    """`clipped` expected values were moved into the range that the output can hold."""
    item = f"expected output {index}"
    indices, rmse = differing(actual, expected), value_rmse(actual, expected)
    detail = f"all {actual.size:,} elements are equal"
    if indices.size:
        got, wanted = actual.ravel()[indices], expected.ravel()[indices]
        position = [int(index) for index in np.unravel_index(indices[0], actual.shape)]
        largest = _gaps(got, wanted).max()
        detail = (
            f"{indices.size:,} of {actual.size:,} elements differ, first at {position} "
            f"(got {got[0]}, expected {wanted[0]}); largest difference {largest:g}; "
            f"byte RMSE {byte_rmse(actual, expected):.4g}; RMSE of the values {rmse:.4g}"
        )
    if clipped:
        detail = (
            f"{clipped:,} expected values lie outside the output's range; once clipped, {detail}"
        )
    max_rmse, atol, rtol, step = allowed
    passed = not allowed.is_exact or not (indices.size or clipped)
    if max_rmse is not None:
        passed = rmse <= max_rmse
        detail += f", {_margin(rmse, max_rmse, '')}"
    if atol is not None:
        got, wanted = actual.ravel()[indices], expected.ravel()[indices]
        slack = rtol * np.abs(np.where(np.isfinite(wanted), wanted, 0).astype(float))
        beyond = np.count_nonzero(step * _gaps(got, wanted) > atol + slack)
        passed = passed and not (beyond or clipped)
        limit = f"{atol:g}" + f" + {rtol:g} x the expected value" * bool(rtol)
        detail += f"; {beyond or 'none'} by more than {limit}" * bool(indices.size)
    return verdict(Kind.EXPECTED, passed, detail, item=item)


def not_compared(file: str) -> Finding:
    detail = f"the comparison with the expected output {file} was not made, as the run only timed"
    return unchecked(Kind.EXPECTED, detail)


def threshold_check(inference: Inference, slowing_ms: float, threshold_ms: float) -> Finding:
    latency_ms = (inference.latency_ms or 0) + slowing_ms
    detail = f"{latency_ms:.4g} ms{' with the other masters' * bool(slowing_ms)}"
    detail += f", {_margin(latency_ms, threshold_ms, ' ms')}"
    low, high = inference.latency_range_ms or (0, 0)
    judged = verdict(Kind.THRESHOLD, latency_ms <= threshold_ms, detail)
    return _if_close(judged, (low + slowing_ms, high + slowing_ms), threshold_ms)


def _if_close(check: Finding, range_ms: tuple[float, float], limit_ms: float) -> Finding:
    """The estimate still decides the check. A board could fall on either side of the limit."""
    low, high = range_ms
    if not low <= limit_ms < high:
        return check
    detail = f"{check.detail}; too close to call, as a board may take {low:.4g} to {high:.4g} ms"
    return replace(check, detail=detail, is_close=True)


class Longest(NamedTuple):
    """The longest response that was found outside the run's own schedule."""

    response_ms: float
    options: str  # that replay it, if it is a miss


def deadline_check(
    job: JobResult, deadline_ms: float, found: Longest | None, *, is_fixed: bool
) -> Finding:
    """`found` is given when the worst case is too long, though no release of the run missed."""

    def against_limit(time_ms: float) -> str:
        return f"{time_ms:.4g} ms, {_margin(time_ms, deadline_ms, ' ms')}"

    worst = (
        "has no bound" if job.worst_case_ms is None else f"is {against_limit(job.worst_case_ms)}"
    )
    detail = f"the worst case {worst}; {job.missed:,} of {job.released:,} releases missed here"
    fix, commands = "shorten the jobs or allow more time" * (not job.meets_deadline), []
    if found and found.options:
        detail += f", but {'a later one takes' if is_fixed else 'at other offsets one takes'}"
        detail += f" {found.response_ms:.4g} ms"
        fix += ". To see the miss, run again with"
        commands.append(found.options)
    elif found:
        searched = "a longer replay" if is_fixed else "a search of other offsets"
        longest_ms = max(found.response_ms, job.worst_response_ms)
        detail += (
            f", and {searched} found no miss (at worst {longest_ms:.4g} ms), "
            "so the deadline may hold but is not proved"
        )
        fix += "" if is_fixed else '; if one timer releases them all, set phasing = "fixed"'
    check = verdict(Kind.DEADLINE, job.meets_deadline, detail, fix, *commands)
    if job.worst_case_range_ms:
        check = _if_close(check, job.worst_case_range_ms, deadline_ms)
    return replace(check, job=job.name)


def _margin(value: float, limit: float, unit: str) -> str:
    side = "under" if value <= limit else "over"
    return f"{abs(limit - value):.4g}{unit} {side} the limit of {limit:g}{unit}"
