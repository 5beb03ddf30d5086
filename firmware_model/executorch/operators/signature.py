"""Holds the arguments that a file gives an operator against the annotations of its function."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any, TypeVar

import numpy as np

from firmware_model.executorch.operators.kernel import Effort, Kernel
from npusim.arrays import Array

Result = TypeVar("Result")


def _is_int32(value: object) -> bool:
    return isinstance(value, int) and -(2**31) <= value < 2**31


_TESTS: dict[Any, Callable[[Any], bool]] = {
    Array: lambda value: isinstance(value, np.ndarray),
    Array | None: lambda value: value is None or isinstance(value, np.ndarray),
    bool: _is_int32,
    int: _is_int32,
    int | None: lambda value: value is None or _is_int32(value),
    float: lambda value: isinstance(value, (int, float)),
    list[int]: lambda value: isinstance(value, (list, tuple)) and all(map(_is_int32, value)),
}


def checked(
    compute: Callable[..., None],
    like: str,
    effort: Callable[..., Effort] | None = None,
    added: Sequence[Mapping[str, object]] = (),
    writes: tuple[int, ...] = (-1,),
    repeater: Callable[..., Callable[[], None]] | None = None,
) -> Kernel:
    """Make a kernel that also takes the shorter argument lists of earlier releases.

    `added` has the parameters that each change of the schema brought, with the newest change
    first, and the values that stand in for them.
    """
    parameters = signature(compute).parameters
    names = list(parameters)
    tests = [_TESTS[parameter.annotation] for parameter in parameters.values()]
    missing: dict[int, object] = {}
    gaps: dict[int, list[tuple[int, object]]] = {len(names): []}
    for change in added:
        missing |= {names.index(name): value for name, value in change.items()}
        gaps[len(names) - len(missing)] = sorted(missing.items())

    def guard(function: Callable[..., Result]) -> Callable[..., Result]:
        @np.errstate(all="ignore")
        def call(*given: object) -> Result:
            if len(given) not in gaps:
                raise ValueError(f"no known release gives it {len(given)} arguments")
            arguments = list(given)
            for position, value in gaps[len(given)]:
                arguments.insert(position, value)
            for name, test, value in zip(names, tests, arguments, strict=True):
                if not test(value):
                    raise ValueError(f"its {name.strip('_')} has the wrong type or is out of range")
            return function(*arguments)

        return call

    return Kernel(
        guard(compute), like, guard(effort) if effort else None, writes, repeater=repeater
    )
