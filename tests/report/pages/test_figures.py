"""The figures behind the pages, which need no browser."""

import re
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.report.page import terms
from npusim.report.page.layout import laid_out
from npusim.result.records import Evidence
from tests.firmware_model.tflm.graphs import constant, delay_line, single, tensor
from tests.support.browser import figures_of
from tests.support.builds import saved
from tests.support.scenarios import SMALL, conv, network, write_scenario

RESIDUAL = network(
    conv("a", 16), conv("b", 32), conv("c", 16), {"type": "add", "name": "sum", "input": ["a", "c"]}
)


@pytest.fixture
def figures(cli, tmp_path):
    def of(model, *options):
        target = (
            write_scenario(tmp_path / "m.toml", {"network": model})
            if isinstance(model, dict)
            else model
        )
        return figures_of(cli("run", target, "--timing-only", *options, "--html", "-").out)[
            "inferences"
        ][0]

    return of


@pytest.fixture
def compiled(cli, figures, tmp_path):
    """The figures of a model that is compiled first, and so has lost its layers' names."""

    def of(source):
        built, mode = tmp_path / "built.tflite", "--memory-mode=Sram_Only"
        cli("inspect", source, "--npu=ethos-u55-128", mode, "--save", built)
        return figures(built, mode)

    return of


def alive(live):
    """For each moment, the bytes of each tensor."""
    return [
        {
            name: size
            for name, first, last, size in live["areas"]["arena"]
            if first <= moment <= last
        }
        for moment in range(len(live["moments"]))
    ]


def test_the_page_asks_for_nothing_else(cli, tmp_path):
    page = cli("run", write_scenario(tmp_path / "m.toml", {"network": SMALL}), "--html", "-").out
    assert "default-src 'none'" in page and not re.search(r"\b(src|href)=|url\(|@import", page)


def test_the_pages_explain_terms_in_the_glossarys_words():
    glossary = (Path(__file__).parents[3] / "docs/glossary.md").read_text("utf-8").replace("`", "")
    unlike = [
        term
        for term, meaning in terms().items()
        if f"| {term} | {meaning.removesuffix('.')}" not in glossary
    ]
    assert unlike == [], "npusim/report/page/terms.toml must follow the glossary"


def test_live_bytes_are_the_tensors_that_are_still_needed(figures):
    """With the weights in SRAM, nothing but feature maps is in the arena."""
    *first, last = alive(figures(RESIDUAL, "--memory-mode=Sram_Only")["live"])
    assert first == [
        {"the NPU's input": 256 * 8, "a": 256 * 16},
        {"a": 256 * 16, "b": 256 * 32},
        {"a": 256 * 16, "b": 256 * 32, "c": 256 * 16},
    ]
    assert last["sum"] == 256 * 16 and sum(last.values()) in (
        256 * 32,
        256 * 48,
    )  # it may be in place


def test_live_bytes_on_the_host_follow_the_runtimes_plan(figures):
    moments = alive(figures(RESIDUAL, "--npu=none")["live"])
    assert [set(each) - {"input"} for each in moments] == [
        {"a"},
        {"a", "b"},
        {"a", "b", "c"},
        {"a", "c", "sum"},
    ]
    assert sum(moments[2].values()) == 256 * 64


def test_a_cascade_keeps_less_than_its_whole_tensors(figures):
    model = {"input": [64, 64, 8], "layers": [conv("a", 64), conv("b", 64), conv("c", 8)]}
    found = figures(model, "--set=platform.optimise=Size")
    moments, tensors = found["live"]["moments"], found["live"]["areas"]["arena"]
    assert len(moments) > 20 and sum(size for name, *_, size in tensors if name == "a") == 64**3
    peak = max(
        sum(size for _, first, last, size in tensors if first <= n <= last)
        for n in range(len(moments))
    )
    assert 64 * 64 * 8 < peak < 64**3 / 2


def test_a_model_that_came_compiled_has_the_edges_of_its_source(figures, compiled, tmp_path):
    source = figures(RESIDUAL)["nodes"]
    assert [node["parents"] for node in source] == [[], [0], [1], [2], [1, 3], [4]]
    nodes = compiled(tmp_path / "m.toml")["nodes"]
    assert nodes[1]["operator"] == "CONV"
    assert [(n["parents"], n["layer"]) for n in nodes] == [
        (n["parents"], n["layer"]) for n in source
    ]


def test_the_pieces_of_a_transpose_share_a_node(compiled, tmp_path):
    """The Ethos-U55 cannot swap these axes at once, so Vela moves the tensor a slice at a time."""
    ends = tensor((1, 3, 12, 10), "int8", 0.25), tensor((1, 12, 10, 3), "int8", 0.25)
    model = single("TRANSPOSE", [ends[0], constant([0, 2, 3, 1])], [ends[1]])
    found = compiled(saved(tmp_path, model))
    nodes = [node for node in found["nodes"] if node["layer"] is not None]
    drawn = [node["layer"] + n for node in nodes for n in range(node["count"])]
    assert drawn == list(range(len(found["layers"]))) and len(nodes) <= 3 < len(drawn)


def test_an_operator_with_no_output_has_its_time_in_the_network(figures, tmp_path):
    found = figures(saved(tmp_path, delay_line()))
    nodes = [node for node in found["nodes"] if not node["is_end"]]
    assert [found["layers"][node["layer"]]["operator"] for node in nodes] == [
        "CALL_ONCE",
        "VAR_HANDLE",
        "READ_VARIABLE",
        "ASSIGN_VARIABLE",
    ]


def test_every_kind_of_evidence_has_its_sentence():
    script = files("npusim.report.page").joinpath("scripts/parts/evidence.js").read_text("utf-8")
    assert set(re.findall(r'(?m)^  "(.+)": \[', script)) == {each.value for each in Evidence}


@given(st.lists(st.lists(st.integers(0, 99), max_size=3), max_size=30))
def test_no_two_nodes_or_long_edges_share_a_place_and_edges_lead_down(picks):
    parents = [
        sorted({pick % node for pick in own}) if node else [] for node, own in enumerate(picks)
    ]
    places, owners = laid_out(parents), {}
    assert len({(each.row, each.column) for each in places}) == len(places)
    for child, own in zip(places, parents, strict=True):
        for parent in own:
            row, column, lane = places[parent]
            assert row < child.row
            for crossed in range(row, child.row) if child.row > row + 1 else ():
                assert owners.setdefault((crossed, column, lane), parent) == parent
