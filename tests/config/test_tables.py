import pytest

from npusim import BadInput
from npusim.config.base import validate
from npusim.config.scenario import Scenario
from npusim.config.tables import read_toml


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("b =\u00a01", r"in 'b =\xa01'; replace the character U+00A0 (no-break space)"),
        ("b = \u201cx\u201d", "U+201C (left double quotation mark)"),
        ("b = \u22121", "U+2212 (minus sign)"),
        ("b\u200b = 1", "U+200B (zero width space)"),
        ("b = 1\x1b", r"in 'b = 1\x1b'; replace the character U+001B"),
        (r'b = "C:\models"', "write a path with /"),
        ("b = fast", "(at line 2, column 5) in 'b = fast'"),
    ],
)
def test_a_fault_in_toml_shows_its_line_and_names_an_odd_character(tmp_path, line, words):
    path = tmp_path / "s.toml"
    path.write_bytes(f"a = 'caf\u00e9'\r\n{line}\r\n".encode())
    with pytest.raises(BadInput) as refused:
        read_toml(path)
    assert words in str(refused.value)


def test_the_limit_on_a_list_is_in_our_own_words():
    jobs = [{"name": f"job{n}", "model": "m.tflite"} for n in range(257)]
    with pytest.raises(BadInput, match=r"jobs: can have at most 256 entries$"):
        validate(Scenario, {"jobs": jobs}, "s.toml")
