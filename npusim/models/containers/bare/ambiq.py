"""Read the headers that Ambiq's `vela_raw_to_c.py` makes of Vela's raw output."""

import re
from dataclasses import replace
from itertools import count, takewhile

from firmware_model.runtime.graph import FAST_SCRATCH_REGION, SCRATCH_REGION
from npusim.errors import BadInput, Unsupported
from npusim.models.containers.bare.sources import Sources, as_used_by, operand, stems
from npusim.models.containers.calls import NpuCall, Operand, model_of
from npusim.models.containers.records import Bare

_STREAM = rb"_cmd_data\s*\["
_MACRO = r"#\s*define\s+{}_(\w+)[ \t]+\(?(0x[0-9a-fA-F]+|\d+)"


def beside(text: bytes) -> list[str]:
    return [f"{stem}_{part}.h" for stem in stems(text, _STREAM)[:1] for part in ("meta", "weights")]


def read(sources: Sources) -> Bare:
    stem = sources.only_stem(_STREAM)
    meta = f"{stem}_meta.h"
    found = re.findall(_MACRO.format(stem.upper()), sources.code(meta))
    macros = {name: int(value, 0) for name, value in found}
    if "OUTPUT0_REGION" not in macros:
        raise BadInput(f"{meta} does not define {stem.upper()}_OUTPUT0_REGION; generate it again")
    if (region := macros.get("SCRATCH_REGION", SCRATCH_REGION)) != SCRATCH_REGION:
        raise Unsupported(f"{meta} puts the scratch in region {region}, which is not modelled")
    payload = sources.constant(f"{stem}_cmd_data", sources.main)
    program = sources.program(payload)
    call = NpuCall(
        payload,
        sources.weights(f"{stem}_weights", f"{stem}_weights.h", None, program),
        {
            SCRATCH_REGION: macros.get("SCRATCH_SIZE", 0),
            FAST_SCRATCH_REGION: macros.get("SCRATCH_FAST_SIZE", 0),
        },
        _operands(macros, "INPUT"),
        _operands(macros, "OUTPUT"),
        # The generated firmware starts its state at zero, whatever the zero point.
        [(r, replace(tensor, is_variable=True)) for r, tensor in _operands(macros, "VARIABLE")],
    )
    return sources.flat(model_of(as_used_by(program, call)))


def _operands(macros: dict[str, int], role: str) -> list[Operand]:
    names = list(takewhile(lambda name: f"{name}_SIZE" in macros, (f"{role}{n}" for n in count())))
    if sum(name.startswith(role) for name in macros) != 3 * len(names):
        raise ValueError
    return [
        operand(name.lower(), *(macros[f"{name}_{key}"] for key in ("REGION", "OFFSET", "SIZE")))
        for name in names
    ]
