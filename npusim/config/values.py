"""The kinds of value that a platform's keys take, with their ranges."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from npusim.config.base import suggest


def one_of(*names: str) -> BeforeValidator:
    """Accept a name in any letter case, and suggest the nearest for a wrong one."""
    by_spelling = {name.lower(): name for name in names}

    def spelled(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in by_spelling:
            raise ValueError(f"there is no '{value}'; {suggest(str(value), list(names))}")
        return by_spelling[value.lower()]

    return BeforeValidator(spelled, json_schema_input_type=Literal[names])


Megahertz = Annotated[float, Field(ge=0.01, le=100_000)]
Cycles = Annotated[float, Field(ge=0, le=10_000_000)]
Count = Annotated[int, Field(ge=0, le=10_000_000)]
Budget = Annotated[int, Field(gt=0, le=1 << 22)]
Rate = Annotated[float, Field(ge=0.001, le=1e9)]
Milliwatts = Annotated[float, Field(ge=0, le=1e9)]
