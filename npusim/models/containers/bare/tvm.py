"""Read the C source that Apache TVM's Ethos-U backend writes.

TVM joins a function's inputs into one tensor in region 3, and its outputs into one in region 4.
Regions 1, 2 and 5 are its workspaces.
"""

import re

from firmware_model.runtime.graph import INPUT_REGION, OUTPUT_REGION
from npusim.errors import BadInput
from npusim.findings import Kind, unchecked
from npusim.models.containers.bare.sources import Sources, as_used_by, operand, stems
from npusim.models.containers.calls import NpuCall, model_of
from npusim.models.containers.records import Bare

_REGIONS = range(1, 6)
_SIZE = re.compile(r"base_addrs_size\[(\d)\]\s*=\s*(\d+)\s*;")
# Release 0.8 gives the sizes names, and does not name the arrays after their function.
_UNNAMED = "the NPU function"
_NAMED_SIZES = {"scratch_size": 1, "input_data_size": 3, "output_data_size": 4}


def read(sources: Sources) -> Bare:
    functions = stems(sources.main_text, rb"_cms_data_data\s*\[") or [_UNNAMED]
    name = sources.method or functions[0]
    if name not in functions or (len(functions) > 1 and not sources.method):
        raise BadInput(
            f"its NPU functions are {', '.join(functions[:8])}{', ...' * (len(functions) > 8)}, "
            "and the C code that joins them is not modelled; name one with --method"
        )
    code, prefix = sources.code(sources.main), "" if name == _UNNAMED else f"{name}_"
    payload = _array(sources, code, f"{prefix}cms_data_data")
    has_none = re.search(rf"\b{prefix}weights\s*=\s*NULL", code)
    weights = b"" if has_none else _array(sources, code, f"{prefix}weights")
    program = sources.program(payload)
    own = re.split(rf"\b{prefix}cms_data_data\s*\[", code)[1]
    stated = _stated_sizes(re.split(r"_cms_data_data\s*\[", own)[0])
    # A workspace from the memory planner has no stated size.
    sizes = {
        region: stated.get(region) or program.region_sizes.get(region, 0) for region in _REGIONS
    }
    call = NpuCall(
        payload,
        weights,
        {region: size_bytes for region, size_bytes in sizes.items() if size_bytes},
        [operand("input", INPUT_REGION, 0, sizes[INPUT_REGION])],
        [operand("output", OUTPUT_REGION, 0, sizes[OUTPUT_REGION])],
    )
    if not sizes[OUTPUT_REGION]:
        raise BadInput(f"the stream of {name} writes no output; generate it again")
    alone = (
        f"this is {name} alone: TVM keeps any CPU operators in other files, which are not read, "
        "so their time, memory and results are left out"
    )
    return sources.flat(model_of(as_used_by(program, call)), unchecked(Kind.OPERATORS, alone))


def _array(sources: Sources, code: str, name: str) -> bytes:
    declared = re.search(rf"\b{name}\s*\[(\d+)\]", code)
    return sources.constant(name, sources.main, int(declared[1]) if declared else None)


def _stated_sizes(function: str) -> dict[int, int]:
    sizes = {int(region): int(size) for region, size in _SIZE.findall(function)}
    for name, region in _NAMED_SIZES.items():
        if found := re.search(rf"\b{name}\s*=\s*(\d+)\s*;", function):
            sizes[region] = int(found[1])
    return sizes
