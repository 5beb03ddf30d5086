"""How many instructions a kernel of TFLite Micro executes on a Cortex-M.

A kernel's count is a sum of terms, each of which says how often one of its loops goes round.
`instructions.toml` has the instructions for one step of each, fitted to counts of real firmware.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from firmware_model.hal import Routine, Work

TABLE = Path(__file__).with_suffix(".toml")
_VECTOR_BYTES = 16
_BLOCK = 4  # CMSIS-NN multiplies this many pixels at once, and has this many 32-bit lanes
_COPY_CALL = 40  # guess: finding the two tensors, and memcpy's entry
# Arm's runners lack the signal library, so these are guesses from reading its loops.
_SIGNAL_CALL, _SIGNAL_MAC = 200, 5
_SIGNAL_GUESSES = {
    "SignalWindow": 10, "SignalFftAutoScale": 12, "SignalRfft": 3, "SignalIrfft": 3,
    "SignalEnergy": 7, "SignalFilterBank": 17, "SignalFilterBankSquareRoot": 250, "SignalPCAN": 42,
    "SignalFilterBankSpectralSubtraction": 21, "SignalFilterBankLog": 42, "SignalFramer": 3,
    "SignalStacker": 3, "SignalDelay": 3, "SignalOverlapAdd": 12,
}  # fmt: skip


class Kernels(StrEnum):
    PORTABLE = "portable"  # TFLite Micro's own, in plain C++
    DSP = "dsp"  # CMSIS-NN's for a Cortex-M4, M7 or M33
    HELIUM = "helium"  # CMSIS-NN's for a Cortex-M55 or M85


class Count(NamedTuple):
    instructions: float
    kernels: Kernels  # whose kernel runs: a library leaves many to the portable ones
    is_counted: bool  # or else another kernel stands in for this one


def count(work: Work, library: Kernels) -> Count:
    """Count the instructions of an operator or `Routine.COPY`, in firmware with this library."""
    if work.kind is Routine.COPY:
        per_byte = _table()[Kernels.PORTABLE]["RESHAPE int8"]["element"]
        return Count(_COPY_CALL + per_byte * work.size_bytes, Kernels.PORTABLE, is_counted=True)
    # TFLite Micro has no uint8 arithmetic, so such a model is priced as its int8 conversion.
    signed = replace(work, dtype=work.dtype.replace("uint8", "int8"))
    plain = replace(signed, variant="")
    other_types = [replace(plain, dtype=dtype) for dtype in ("float32", "int8", "int32", "bool")]
    for stand_in in (work, signed, plain, *other_types):
        for kernels in (Kernels.PORTABLE if work.is_portable else library, Kernels.PORTABLE):
            if steps := _table()[kernels].get(kernel_name(stand_in)):
                is_counted = stand_in in (work, signed) and not work.like
                return Count(instructions(steps, work), kernels, is_counted)
    if per_element := _SIGNAL_GUESSES.get(str(work.kind)):
        steps = {"call": _SIGNAL_CALL, "element": per_element, "mac": _SIGNAL_MAC}
    else:  # any other operator is taken to requantise each element, after its MACs if it has any
        steps = _table()[Kernels.PORTABLE]["CONV_2D int16" if work.macs else "RELU int8"]
    return Count(instructions(steps, work), Kernels.PORTABLE, is_counted=False)


def kernel_name(work: Work) -> str:
    return f"{work.like or work.kind} {work.dtype} {work.variant}".strip()


def instructions(steps: Mapping[str, float], work: Work) -> float:
    amounts = terms(work)
    return sum(each * max(amounts[term], 0) for term, each in steps.items())


def terms(work: Work) -> dict[str, float]:
    """Return how often each possible loop goes round. One kernel has only a few of these loops."""
    elements, channels, window = work.elements, max(work.channels, 1), max(work.window, 1)
    pixels, inside = elements / channels, window * (1 - work.padded)
    runs, depth = work.runs or pixels, work.depth or work.macs / max(elements, 1)
    lanes = _VECTOR_BYTES // (2 if work.dtype == "int16" else 1)
    dot_vectors, vectors, quads = _up(depth, lanes), _up(channels, lanes), _up(channels, _BLOCK)
    # These pixels are left over after the last whole block of a run, and are computed singly.
    lone = work.runs * (pixels // work.runs % _BLOCK) if work.runs else 0
    blocked = (pixels - lone) * channels
    return {
        "call": 1,
        "element": elements,
        "pixel": pixels,
        "run": runs,
        "row": work.rows,
        "run_tail": runs * (elements // max(runs, 1) % lanes),
        "run_odd": runs * (elements // max(runs, 1) % _BLOCK),
        "tail": pixels * (channels % lanes),
        "side": work.side_steps,
        "index": elements * work.index_steps,
        "mac": work.macs * (1 - work.padded),
        "window": elements * inside,
        "padding": elements * (window - inside),
        "tap": pixels * window,
        "inner_tap": pixels * inside,
        "gather": pixels * window * _up(depth / window, lanes),
        "column": pixels * depth,
        "blocked": blocked,
        "blocked_dot": blocked * dot_vectors,
        "lone": lone * channels,
        "lone_dot": lone * channels * dot_vectors,
        "dot": elements * dot_vectors,
        "dot_third": pixels * (channels % 3) * dot_vectors,  # one kernel takes three rows at once
        "weight": work.weight_bytes,
        "dot_tail": elements * (depth % lanes),
        "dot_odd": elements * (depth % _BLOCK),
        "vector": pixels * vectors,
        "vector_tap": pixels * vectors * inside,
        "quad": pixels * quads,
        "quad_tap": pixels * quads * window,
        "odd": pixels * (channels % _BLOCK) * window,
    }


def _up(amount: float, step: int) -> float:
    return -(-amount // step)


@cache
def _table() -> dict[str, dict[str, dict[str, float]]]:
    return tomllib.loads(TABLE.read_text(encoding="utf-8"))
