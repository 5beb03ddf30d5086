import pytest

from npusim.errors import BadInput
from npusim.formats.delimited import decimal_mark, find_separator, read_rows, with_decimal_points


@pytest.mark.parametrize("separator", "\t;|,")
def test_rows_keep_their_lines_whatever_separates_the_cells(separator):
    text = 'A title, with a comma\r\n\r\na~ "1,5"\r\n~\r\n"b;c"~2\r\n'.replace("~", separator)
    assert find_separator(text) == separator
    assert read_rows(text, separator)[1:] == [(3, ["a", "1,5"]), (5, ["b;c", "2"])]


def test_only_a_number_with_one_reading_settles_the_decimal_mark():
    assert decimal_mark(["1,325", "7"]) == ""
    assert decimal_mark(["1,325", "0,125"]) == decimal_mark(["1.325,0"]) == ","


def test_a_comma_becomes_a_point_only_where_it_cannot_separate_cells():
    assert with_decimal_points("1,5;2\n3;4,25") == "1.5;2\n3;4.25"
    assert with_decimal_points("1,5\n3,4") == "1,5\n3,4"
    with pytest.raises(BadInput, match="decimals or thousands"):
        with_decimal_points("1,325;2")
