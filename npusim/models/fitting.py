"""Compile a model so that all it needs fits its memory, and not only its tensors.

Vela's budget covers the tensors alone. The runtime's records lie in the arena too, and the model
itself may lie beside it. Their size is known only after a compile, so a second may be needed.
"""

from dataclasses import replace
from typing import NamedTuple

from firmware_model.tflm.arena_use import arena_use
from firmware_model.tflm.flatbuffer import read_tflite
from npusim.config.limits import Limits
from npusim.models.vela import Compiled, compile_model
from npusim.models.vela_config import VelaOptions

_MOST_COMPILES = 3  # a smaller plan has a longer command stream, which may need yet more room


class Build(NamedTuple):
    """The arguments of one compile."""

    source: bytes
    suffix: str
    options: VelaOptions
    limits: Limits


def compile_to_fit(build: Build) -> Compiled:
    """Return the first build that fits, or the smallest that was found if none does."""
    compiled, room, tried = compile_model(*build), build.options.room, None
    for _ in range(_MOST_COMPILES - 1):
        if room is None:
            break
        use = arena_use(read_tflite(compiled.tflite), helium=room.has_helium)
        excess = use.needed_bytes + room.holds_model * len(compiled.tflite) - room.size_bytes
        budget_bytes = use.parts["tensors"] - excess
        is_at_its_smallest = use.parts["tensors"] > (tried or room.size_bytes)
        if excess <= 0 or budget_bytes <= 0 or is_at_its_smallest:
            break
        tried = budget_bytes
        arguments = *build.options.arguments, "--arena-cache-size", str(budget_bytes)
        compiled = compile_model(
            *build._replace(options=replace(build.options, arguments=arguments))
        )
    return compiled
