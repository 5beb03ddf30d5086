"""Write arrays as source text that compiles as C99 and as C++, and that `c_array` reads back."""

import re
from collections.abc import Iterable
from textwrap import wrap

import numpy as np

from npusim.arch.areas import ALIGNMENT_BYTES
from npusim.arrays import Array

_ATTRIBUTES = f"""\
#ifndef NPUSIM_ALIGNED
#if defined(__GNUC__)
#define NPUSIM_ALIGNED __attribute__((aligned({ALIGNMENT_BYTES}), unused))
#elif defined(__cplusplus)
#define NPUSIM_ALIGNED alignas({ALIGNMENT_BYTES})
#else
#define NPUSIM_ALIGNED _Alignas({ALIGNMENT_BYTES})
#endif
#endif"""
_HEXADECIMAL = np.array([f"0x{byte:02x}" for byte in range(256)], object)
_BYTES_IN_A_ROW, _FLOATS_IN_A_ROW = 12, 4
_COMMENT_COLUMNS = 74


def header(guard: str, about: str, *parts: str, has_arrays: bool = True) -> str:
    opening = f"{comment(about)}\n#ifndef {guard}\n#define {guard}\n\n#include <stdint.h>"
    return "\n\n".join([opening, *[_ATTRIBUTES] * has_arrays, *parts, "#endif\n"])


def file_of_bytes(stem: str, data: bytes, *, is_header: bool) -> str:
    """One array that is named after its file, and its length. A source file exports both."""
    words = "_".join(re.findall("[A-Za-z0-9]+", stem))
    # The ending keeps the name clear of the languages' own words.
    name = f"{words}_data" if words[:1].isalpha() else f"npusim_{words}_data".replace("__", "_")
    values, length = np.frombuffer(data, np.uint8), f"const uint32_t {name}_len"
    if is_header:
        size = f"NPUSIM_ALIGNED static {length} = {len(data)};"
        return header(f"{name.upper()}_H", "Written by npusim.", array(name, values), size)
    declarations = (
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n'
        f"NPUSIM_ALIGNED extern const uint8_t {name}[];\nextern {length};\n"
        "#ifdef __cplusplus\n}\n#endif"
    )
    parts = "#include <stdint.h>", _ATTRIBUTES, declarations, array(name, values, "")
    return "\n\n".join([comment("Written by npusim."), *parts, f"{length} = {len(data)};\n"])


def array(name: str, values: Array, specifiers: str = "static ") -> str:
    """The array has the values' own type, or holds their bytes if C has no literals for them."""
    start, flat = f"NPUSIM_ALIGNED {specifiers}const", values.ravel()
    if not flat.size:  # C has no empty arrays.
        return f'{start} char {name}[] = "";'
    if flat.dtype == np.float32 and np.isfinite(flat).all():
        kind, in_a_row, literals = "float", _FLOATS_IN_A_ROW, [f"{x:.8e}f" for x in flat.tolist()]
    elif flat.dtype.kind in "iu" and flat.dtype != np.uint8 and _are_plain_literals(flat):
        kind, literals = f"{flat.dtype.name}_t", list(map(str, flat.tolist()))
        in_a_row = _BYTES_IN_A_ROW // min(flat.itemsize, 2)
    else:
        stored = np.frombuffer(flat.tobytes(), np.uint8)
        kind, in_a_row, literals = "uint8_t", _BYTES_IN_A_ROW, _HEXADECIMAL[stored].tolist()
    rows = (", ".join(literals[at : at + in_a_row]) for at in range(0, len(literals), in_a_row))
    return f"{start} {kind} {name}[{len(literals)}] = {{\n    " + ",\n    ".join(rows) + "\n};"


def defines(values: Iterable[tuple[str, object]]) -> str:
    return "\n".join(f"#define {name} {value}" for name, value in values)


def comment(text: str) -> str:
    lines = wrap(harmless(text), _COMMENT_COLUMNS, break_on_hyphens=False)
    return "/* " + "\n   ".join(lines) + " */"


def harmless(text: str) -> str:
    """Users' names without what has a meaning in a C comment or string, or in Markdown's code."""
    return re.sub(r"[^A-Za-z0-9 .,:;/()'+-]", "_", text)


def _are_plain_literals(integers: Array) -> bool:
    """A literal is a signed 64-bit number, to which any minus sign is then applied."""
    return max(-int(integers.min()), int(integers.max())) < 1 << 63
