"""Choose a test input on which the usual mistakes of firmware change the outputs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.errors import FirmwareFailure, KernelFailed
from npusim.simulator.simulator import Simulator
from npusim.simulator.verification.inputs import positive, seeded_inputs
from npusim.studies.crosscheck.slips import SLIPS

_SEEDS = 32
_FLOAT_NOISE = 1e-3  # A board's float kernels may round otherwise, so less than this shows nothing.
_UNREAD = "an output that is never read from memory"
_NOT_FINITE = "a fault in an output that is not finite"


class Mistake(NamedTuple):
    name: str
    spoilt_input: int
    apply: Callable[[Array, Tensor], Array | None]


class Tried(NamedTuple):
    inputs: list[Array]
    shown: list[str]  # the mistakes that change the outputs
    hidden: list[str]


def revealing_input(simulator: Simulator) -> Tried:
    """The first seeded input that hides no mistake, or else the one that hides fewest."""
    mistakes, best, failure = _mistakes(simulator.inputs), None, None
    for seed in range(_SEEDS):
        signed = seeded_inputs(simulator.inputs, seed)
        for inputs in signed, list(map(positive, signed, simulator.inputs)):
            try:
                best = _tried(simulator, inputs, mistakes, best)
            except (KernelFailed, FirmwareFailure) as error:
                failure = error
                continue
            if not best.hidden:
                return best
            if _NOT_FINITE not in best.hidden:
                break
    if best is None:
        raise KernelFailed(f"{failure}; give a valid input with --input")
    return best


def try_input(simulator: Simulator, inputs: list[Array]) -> Tried:
    return _tried(simulator, inputs, _mistakes(simulator.inputs), None)


def _tried(
    simulator: Simulator, inputs: list[Array], mistakes: Sequence[Mistake], rival: Tried | None
) -> Tried:
    """Give `rival` back as soon as these inputs prove to be no better."""
    shown: list[str] = []
    hidden: list[str] = []
    for name, shows in _verdicts(simulator, inputs, mistakes):
        (shown if shows else hidden).append(name)
        if rival and len(set(hidden)) >= len(rival.hidden):
            return rival
    only_shown = (name for name in shown if name not in hidden)
    return Tried(inputs, list(dict.fromkeys(only_shown)), list(dict.fromkeys(hidden)))


def _verdicts(
    simulator: Simulator, inputs: list[Array], mistakes: Sequence[Mistake]
) -> Iterator[tuple[str, bool]]:
    right = _outputs(simulator, inputs)
    if not all(np.isfinite(output).all() for output in right):
        yield _NOT_FINITE, False
    yield _UNREAD, all(output.any() for output in right if output.size)
    for name, index, apply in mistakes:
        spoilt = apply(inputs[index], simulator.inputs[index])
        assert spoilt is not None
        try:
            wrong = _outputs(simulator, [*inputs[:index], spoilt, *inputs[index + 1 :]])
        except (KernelFailed, FirmwareFailure):  # such as an index out of range
            yield name, True
        else:
            yield name, any(map(_differ, right, wrong))


def _outputs(simulator: Simulator, inputs: Sequence[Array]) -> list[Array]:
    simulator.reset()
    return simulator.infer(inputs)


def _differ(right: Array, wrong: Array) -> bool:
    if right.dtype.kind != "f":
        return not np.array_equal(right, wrong)
    noise = _FLOAT_NOISE * np.abs(right[np.isfinite(right)]).max(initial=0)
    return not np.allclose(wrong, right, rtol=0, atol=noise, equal_nan=True)


def _mistakes(tensors: Sequence[Tensor]) -> list[Mistake]:
    """List the mistakes that these tensors allow. A grey image, for one, has no channel order."""
    kinds = [(slip.name, slip.apply) for slip in SLIPS]
    kinds += [("uint16 for int16", _offset_binary), ("swapped bytes", _swapped)]
    kinds += [("half an input that is stale", half) for half in (_stale_start, _stale_end)]
    noises = seeded_inputs(tensors, 0)
    return [
        Mistake(name + f" in input {index}" * (len(tensors) > 1), index, apply)
        for index, (tensor, noise) in enumerate(zip(tensors, noises, strict=True))
        for name, apply in kinds
        if (spoilt := apply(noise, tensor)) is not None and not np.array_equal(spoilt, noise)
    ]


def _offset_binary(array: Array, _: Tensor) -> Array | None:
    return array ^ np.int16(-0x8000) if array.dtype == np.int16 else None


def _swapped(array: Array, _: Tensor) -> Array | None:
    return array.byteswap() if array.dtype == np.int16 else None


def _stale_start(array: Array, _: Tensor) -> Array:
    return _zeroed(array, slice(array.size // 2))


def _stale_end(array: Array, _: Tensor) -> Array:
    return _zeroed(array, slice(array.size // 2, None))


def _zeroed(array: Array, part: slice) -> Array:
    """What the NPU reads where the CPU's writes are still in its cache."""
    flat = array.flatten()
    flat[part] = 0
    return flat.reshape(array.shape)
