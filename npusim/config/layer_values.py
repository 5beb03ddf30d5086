"""The kinds of value that a layer's keys take, and the short ways to write them."""

from numbers import Number
from os import PathLike, fspath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, Number | str) else value


def _several(value: Any) -> Any:
    return (value,) if isinstance(value, Number | str) else value


def several(kind: type) -> BeforeValidator:
    """Accept one value for a list of one."""
    return BeforeValidator(_several, _ONE_OR_MORE[kind])


def as_word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _values(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _padding(value: Any) -> Any:
    if not isinstance(value, str):
        return _pair(value)
    if as_word(value) not in ("same", "valid"):
        raise ValueError(f"'{value}' is not 'same', 'valid' or a number of rows and columns")
    return as_word(value)


# These are the types that a validator takes, which the JSON Schema must state.
_ONE_OR_MORE = {int: int | list[int], float: float | list[float], str: str | list[str]}

Word = BeforeValidator(as_word)
FileOrNumbers = BeforeValidator(_values)
Count = Annotated[int, Field(gt=0, lt=1 << 31)]
Extent = Annotated[int, Field(gt=0, le=4096)]
Margin = Annotated[int, Field(ge=0, le=4096)]
Pair = Annotated[tuple[Extent, Extent], BeforeValidator(_pair, _ONE_OR_MORE[int])]
Margins = Annotated[tuple[Margin, Margin], BeforeValidator(_pair, _ONE_OR_MORE[int])]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[tuple[Name, ...], several(str)]
Scale = Annotated[float, Field(ge=1e-20, le=1e20)]
Share = Annotated[float, Field(ge=0, le=1)]
Spread = Annotated[float, Field(ge=1, le=127)]
FractionBits = Annotated[int, Field(ge=0, le=31)]
Values = Annotated[str | list[Any], FileOrNumbers]  # a .npy file, or the numbers
Padding = Annotated[Literal["same", "valid"], Word]
PaddingOrMargins = Annotated[
    Literal["same", "valid"] | Margins,
    BeforeValidator(_padding, Literal["same", "valid"] | int | list[int]),
]
Function = Literal["relu", "relu6", "leaky_relu", "sigmoid", "tanh", "hard_swish"]
