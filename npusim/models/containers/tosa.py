"""The little that npusim reads of a TOSA graph, which otherwise goes to Vela as it is."""

import struct
from contextlib import suppress

from firmware_model.runtime.table import Table

# Field numbers and codes from the schema of TOSA 1.0.
_REGIONS = _BLOCKS = _OPERATORS = 1
_TENSORS, _NAME, _TYPE = 2, 0, 2
_OP, _INPUTS, _OUTPUTS = 0, 3, 4
_CAST = 65
_INTEGER_BITS = {3: 8, 4: 16, 5: 32}


def narrowing_casts(data: bytes) -> dict[int, range]:
    """Return the range of each narrowing cast's result.

    The key is the operator's number in its block, which is how Vela names it.
    """
    found = {}
    with suppress(ValueError, LookupError, struct.error):  # Vela has judged the file already.
        regions = Table.root(data).tables(_REGIONS)
        for block in (block for region in regions for block in region.tables(_BLOCKS)):
            operators = enumerate(block.tables(_OPERATORS))
            casts = {number: each for number, each in operators if each.scalar(_OP, "I") == _CAST}
            tensors = block.tables(_TENSORS) if casts else []
            bits = {t.text(_NAME): _INTEGER_BITS.get(t.scalar(_TYPE, "I"), 0) for t in tensors}
            for number, operator in casts.items():
                before, after = (bits[operator.texts(end)[0]] for end in (_INPUTS, _OUTPUTS))
                if 0 < after < before:
                    found[number] = range(-(1 << (after - 1)), 1 << (after - 1))
    return found
