import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.text import Text

from npusim.report.console import answer_first, show, table
from npusim.report.wording import told_apart
from tests.support.scenarios import conv, network, write_scenario

WORDS = st.text("ab1", max_size=9)
CELLS = WORDS | WORDS | st.text("ab 界\n[", max_size=9) | st.just(Text("FAIL", style="red"))


@given(
    title=st.sampled_from(["", "Layers", "A title that is wider than its table"]),
    headers=st.sampled_from([("layer", "cycles>", "by"), ("n>", "", "time>"), ("界", "a", "b")]),
    rows=st.lists(st.tuples(WORDS, WORDS, CELLS), min_size=1, max_size=3),
    width=st.integers(8, 40),
)
def test_a_table_looks_as_if_rich_had_laid_out_every_row(title, headers, rows, width):
    ours, theirs = (
        Console(file=io.StringIO(), width=width, force_terminal=True, highlight=False)
        for _ in range(2)
    )
    show(ours, table(title, headers, rows))
    theirs.print(table(title, headers, rows))
    assert ours.file.getvalue() == theirs.file.getvalue() + "\n"


@pytest.mark.parametrize(
    ("is_terminal", "lines", "times"), [(True, 5, 1), (True, 30, 2), (False, 30, 1)]
)
def test_the_answer_is_repeated_only_if_it_has_left_the_screen(is_terminal, lines, times):
    console = Console(file=io.StringIO(), width=80, height=24, force_terminal=is_terminal)
    with answer_first(console, "It works.", passed=True):
        console.out("detail\n" * lines)
    assert console.file.getvalue().count("It works.") == times


def test_names_stay_text_in_the_layers_and_in_their_changes(cli, tmp_path):
    names = "[bold]", "[/x]", ":smile:", "</script>"
    target = write_scenario(tmp_path / "m.toml", {"network": network(*map(conv, names))})
    first = cli("run", target, "--timing-only", "--json", tmp_path / "b.json").out
    options = "--timing-only", "--baseline", tmp_path / "b.json", "--set=platform.npu_mhz=9"
    _, _, changes = cli("run", target, *options).out.partition("Layers that changed")
    assert all(name in first and name in changes.partition("\n\n")[0] for name in names)


def test_names_that_end_alike_are_shortened_to_where_they_differ():
    blocks = [f"net/block_{n}/{part}/Relu6" for n in (1, 2) for part in ("expand", "depthwise")]
    names = [*blocks, "net/block_3/expand/Relu6", "net/block_3/depthwise/Relu6", "net/last/Softmax"]
    assert told_apart(names, 12)[::2] == [*(f"net/block_{n}" for n in (1, 2, 3)), "...t/Softmax"]
    assert told_apart(names, 40) == names


def test_the_summary_names_the_slowest_layer(cli, tmp_path):
    layers = conv("narrow"), conv("wide") | {"filters": 256}
    target = write_scenario(tmp_path / "m.toml", {"network": network(*layers)})
    assert "\nslowest   wide: " in cli("run", target, "--timing-only").out
