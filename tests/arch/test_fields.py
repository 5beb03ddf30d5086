from itertools import combinations

import pytest
from ethosu.vela.ethos_u55_regs import ethos_u55_regs

from npusim.arch.commands import COMMANDS, WIDE
from npusim.arch.fields import FIELDS
from npusim.arch.spec import GENERATIONS, U65


@pytest.mark.parametrize("generation", GENERATIONS, ids=lambda each: each.name)
def test_the_fields_of_a_register_fit_its_command_and_do_not_overlap(generation):
    codes = {name: code for code, name in COMMANDS[generation].items()}
    for register, fields in FIELDS[generation].items():
        masks = [mask << low for low, mask in fields.values()]
        assert 0 < min(masks) <= max(masks) < 1 << (48 if codes[register] & WIDE else 16), register
        assert not any(one & other for one, other in combinations(masks, 2)), register


def test_the_u65s_fields_start_where_velas_do():
    compared = 0
    for register, fields in FIELDS[U65].items():
        prefix = "npu_" if register.startswith("OP_") else "npu_set_"
        velas, low = {}, -16
        for name, _, count in getattr(ethos_u55_regs, f"{prefix}{register.lower()}_t")._fields_:
            velas[name], low = low, low + count
        is_wide = low > 16
        for name in fields.keys() & velas.keys():
            assert fields[name][0] == ((velas[name] + 32) % 48 if is_wide else velas[name]), name
            compared += 1
    assert compared >= 10  # Vela's table leaves many registers as one field
