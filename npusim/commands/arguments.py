"""Check and convert the arguments of a command's function, as its annotations say."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field, PlainValidator, TypeAdapter, ValidationError

from npusim.config.base import Settings, suggest
from npusim.config.scenario import with_program
from npusim.config.vela_words import with_vela_options
from npusim.errors import BadInput
from npusim.inputs import Source, is_generator

R = TypeVar("R")


def checked(function: Callable[..., R]) -> Callable[..., R]:
    """Make a wrong argument a `BadInput`. An option that is None takes its default."""
    form, title = signature(function), f"npusim.{function.__name__}"

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> R:
        for name in (each for each in options if each not in form.parameters):
            raise BadInput(f"{title} has no '{name}'; {suggest(name, list(form.parameters))}")
        try:
            given = form.bind(*arguments, **options).arguments
        except TypeError as error:
            raise BadInput(f"{title}: {error}") from None
        converted = {
            name: _converted(name, value, form.parameters[name].annotation)
            for name, value in given.items()
            if value is not None or form.parameters[name].default is form.empty
        }
        return function(**converted)

    # `help` shows this form. The annotations would bury the names under their validators.
    bare = [each.replace(annotation=form.empty) for each in form.parameters.values()]
    vars(call)["__signature__"] = form.replace(parameters=bare)
    return call


def _converted(name: str, value: Any, annotation: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    try:
        return TypeAdapter(annotation).validate_python(value, strict=True)
    except ValidationError as error:
        advice = error.errors()[0]["msg"].removeprefix("Value error, ")
        shown = " ".join(repr(value).split())
        raise BadInput(f"{name} cannot be {shown:.60}: {advice}") from None


def plain_value(value: Any) -> Any:
    """Turn a numpy number into Python's own, and a path into text."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _name(value: Any, wanted: str = "a name or a path") -> str:
    if not isinstance(value := plain_value(value), str) or "\0" in value:
        raise ValueError(f"give {wanted}")
    return value


def _path(value: Any) -> Path:
    return Path(_name(value, "a path"))


def _target(value: Any) -> Path | Settings:
    return value if isinstance(value, Settings) else Path(_name(value, "a path or a Network"))


def _settings(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError('give a dictionary, such as {"platform.npu_mhz": 400}')
    return {key: plain_value(each) for key, each in value.items()}


def _sources(value: Any) -> list[Source]:
    """A list of numbers is one array. Other lists, such as one for each inference, are joined."""
    if isinstance(value, np.ndarray | bytes):
        return [value]
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, Real | np.bool_):
        return [np.asarray(value)]
    if first is value:
        return [_name(value, "files, generators, arrays or bytes")]
    return [source for each in value for source in _sources(each)]


def all_settings(
    settings: Mapping[str, Any] | None,
    vela_options: Sequence[str] | None,
    method: str | None,
    tensors: Path | None,
) -> dict[str, Any]:
    """Return the settings, together with the options that are short for a key."""
    return with_program(with_vela_options(settings, vela_options), method, tensors)


def names_or_values(sources: list[Source] | None) -> tuple[list[Source] | None, list[Source]]:
    """Return names as the value of a scenario's key, or else the sources to pass beside it.

    A scenario cannot hold an array. A file among arrays is relative to the working directory.
    """
    if sources is None or all(isinstance(each, str) for each in sources):
        return sources, []
    return [], [
        Path(each).absolute() if isinstance(each, str) and not is_generator(each) else each
        for each in sources
    ]


Name = Annotated[str, PlainValidator(_name)]
File = Annotated[Path, PlainValidator(_path)]
PathOrNetwork = Annotated[Path | Settings, PlainValidator(_target)]
Overrides = Annotated[dict[str, Any], PlainValidator(_settings)]
Words = list[str] | tuple[str, ...]
Count = Annotated[int, Field(ge=1, le=10**12)]
Share = Annotated[float, Field(ge=0, le=1)]
Sources = Annotated[list[Source], PlainValidator(_sources)]
