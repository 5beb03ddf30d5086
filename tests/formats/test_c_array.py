import contextlib

import numpy as np
import pytest
from hypothesis import given, settings

from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.formats.c_array import find_c_arrays
from tests.support.damage import damaged

BYTES = bytes([0, 10, 128, 255])
FORMS = [
    "unsigned char m[] = {\n  0x00, 0x0a, 0x80, 0xff\n};\nunsigned int m_len = 4;",
    "static const uint8_t m[] MODEL_ATTRIBUTE =\r\n{0X00,0X0A,0X80,0XFF,};",
    'unsigned char m[] __attribute__((section("a;b{"), aligned(16))) = {0, 10, 128, 255};',
    '__attribute__((section(".x"), aligned(16))) char m[] = {0, 10, -128, -1};',
    "#include <stdint.h>\nnamespace {\nalignas(16) const int8_t m[LEN] = {0, 012, - 128, -1};}",
    '#ifdef __cplusplus\nextern "C" {\n#endif\nconst u8 m[4] = {0u, 0b1010, 128U, (uint8_t)-1};',
    "// it's old: char old[] = {1};\nconst uint8_t m[] = { /* a; */ 0, 10, // b, }\n128, 255};",
    "#ifdef IAR\n#pragma align=16\nu8 m[4] =\n#else\nu8 m[4] ALIGNED =\n#endif\n{0, 10, 128, 255};",
    "#if 0\n#ifdef A\n#else\nu8 a[] = {2};\n#endif\n#endif\nu8 m[] = {0, 10, 128, 255};",
    "# if 0 // old\r\nu8 m[] = {1};\r\n#else\r\nu8 m[] = {0, 10, 128, 255};\r\n#endif",
    "const uint16_t m[] = {0x0a00, 0xff80};",
    "[[gnu::aligned(16)]] const uint32_t m[] = {0xff800a00UL};",
    "const uint8_t m[2][2] = {{0, 10}, {128, 255}};",
    "constexpr std::array<uint8_t, 4> m{{0, 10, 128, 255}};",
    "const uint8_t m[]{0, 10, \\\n128, 255};",
    "const char m[] = {'\\0', '\\n', '\\x80', '\\377'};",
    'const char m[] = "\\0\\n" /* more */\n  "\\x80\\377";',
    "\ufeffconst my_byte_t m[] = {0, 10, 128, 255};",
]


def values(text):
    return {array.name: array.values(Limits()) for array in find_c_arrays(text.encode())}


@pytest.mark.parametrize("text", FORMS)
def test_every_form_gives_the_bytes_that_a_compiler_would_store(text):
    assert {name: array.tobytes() for name, array in values(text).items()} == {"m": BYTES}


def test_arrays_keep_their_order_and_element_type():
    found = values("const float in[] = {1.5f, -2, 3e-1F};\nconst q15_t out[4] = {-300, 7};")
    assert list(found) == ["in", "out"]
    np.testing.assert_array_equal(found["in"], np.float32([1.5, -2, 0.3]), strict=True)
    np.testing.assert_array_equal(found["out"], np.int16([-300, 7, 0, 0]), strict=True)


def test_comments_need_not_be_utf8():
    (array,) = find_c_arrays(b"/* \xa9 Vendor */ char m[] = {1};")
    assert array.values(Limits()).tolist() == [1]


def test_a_long_array_loses_nothing_between_chunks():
    data = np.random.default_rng(0).integers(0, 256, 600_000, np.uint8)
    assert values(f"uint8_t m[] = {{{str(data.tolist())[1:-1]}}};")["m"].tobytes() == data.tobytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("char m[] = {1, 256};", "'256'.*int8"),
        ("char m[] = {1 2};", "'1 2'"),
        ("char m[] = {1, SIZE};", "'SIZE'"),
        ("char m[2][3] = {{1, 2}, {4, 5}};", "leaves values out of its rows"),
        ("char m[9] = {1, 2", "cut short"),
        ("char m[99999999999] = {0};", "limits.file_mib"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(BadInput, match=message):
        values(text)


def test_a_file_of_countless_arrays_is_refused():
    with pytest.raises(BadInput, match="10,000 arrays"):
        values("char m[] = {1};" * 10_001)


@settings(max_examples=300)
@given(damaged("\n".join(FORMS).encode()))
def test_damage_is_only_ever_bad_input(data):
    with contextlib.suppress(BadInput):
        assert all(array.values(Limits()).ndim == 1 for array in find_c_arrays(data))
