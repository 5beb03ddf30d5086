"""The base of every settings model, and validation errors in a user's words."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from npusim.errors import BadInput

_IN_TOML_TERMS = {
    "missing": "must be given",
    "tuple_type": "must be a [list], or [[tables]] in double brackets",
    "list_type": "must be a [list], or [[tables]] in double brackets",
    "dict_type": "must be a table",
    "model_type": "must be a table",
}


class WrongKey(ValueError):
    """An error that names its key, which pydantic cannot do for a validator of a whole table."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key


class Settings(BaseModel):
    """A frozen table of settings, which refuses an unknown key and suggests the nearest one.

    A field is described by the docstring under it. Pydantic reads those only when the reference
    is generated, as that takes a tenth of a short run.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,  # most runs use few of the models
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_mistakes(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        known = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in values.items():
            if key not in known:
                raise ValueError(f"unknown key '{key}'; {suggest(str(key), list(known))}")
            # Pydantic would take true for 1.
            items = value if isinstance(value, list | tuple) else [value]
            if bool in map(type, items) and not _takes_truth(known[key].annotation):
                raise WrongKey(key, "it cannot be true or false")
        return values

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


S = TypeVar("S", bound=Settings)


def _takes_truth(annotation: Any) -> bool:
    return annotation in (bool, Any) or any(map(_takes_truth, get_args(annotation)))


def suggest(word: str, known: list[str]) -> str:
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(known)}"


def validate(model: type[S], values: Mapping[str, Any], source: object) -> S:
    """Build a `model` from `values`, or raise a `BadInput` that names `source` and the key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise refusal(error, source) from None


def refusal(error: ValidationError, source: object) -> BadInput:
    refused = BadInput(f"{source}: {'; '.join(list(_problems(error))[:3])}")
    for problem in error.errors():
        cause = problem.get("ctx", {}).get("error")
        refused.keys += (cause.key,) if isinstance(cause, WrongKey) else ()
        refused.keys += tuple(map(str, problem["loc"][-1:]))
    return refused


def _problems(error: ValidationError) -> Iterator[str]:
    problems = error.errors()
    parents = {problem["loc"][:n] for problem in problems for n in range(len(problem["loc"]))}
    for problem in problems:
        if problem["type"] == "too_short" and problem["loc"] in parents:
            continue  # pydantic counts only the items that were valid
        key = ".".join(str(part) for part in problem["loc"])
        message = _IN_TOML_TERMS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        if problem["type"] == "too_long":
            message = f"can have at most {_entries(problem['ctx']['max_length'])}"
        elif problem["type"] == "too_short":
            message = f"must have at least {_entries(problem['ctx']['min_length'])}"
        if isinstance(problem["input"], str | int | float) and problem["type"] != "value_error":
            message += f", not {problem['input']!r:.60}"
        yield f"{key}: {message}" if key else message


def _entries(count: int) -> str:
    return "1 entry" if count == 1 else f"{count:,} entries"
