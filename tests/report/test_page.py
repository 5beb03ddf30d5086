"""The pages in headless Chromium, and the figures behind them."""

import re
from functools import partial

import pytest

from tests.support.browser import figures_of, opened
from tests.support.scenarios import HOSTED, SMALL, conv, network, write_scenario

NAMES = "<script>", "</script><b>", "[bold]", "=1+1", "<!--", "$script"


@pytest.fixture
def browse(tmp_path):
    return partial(opened, tmp_path)


@pytest.fixture
def odd_names(tmp_path):
    layers = (conv(name, 8 * (number + 1)) for number, name in enumerate(NAMES))
    return write_scenario(tmp_path / "m.toml", {"name": "</title>", "network": network(*layers)})


def test_the_page_draws_zooms_and_sorts_and_names_stay_text(cli, browse, odd_names):
    seen = browse(cli("run", odd_names, "--html", "-").out)
    assert {"Summary", "Timeline", "Layers", "Roofline", "Memory over time"} <= set(seen["titles"])
    assert [cell for cell in seen["cells"] if cell in NAMES][: len(NAMES)] == list(NAMES)
    assert seen["sorted"][0] == NAMES[-1] and seen["dots"] >= len(NAMES)
    whole, zoomed, again = seen["views"]
    assert whole == again and whole[0] != zoomed[0] and whole[1] != zoomed[1]
    assert len({whole[0], *seen["moves"]}) == 4 and seen["tip"].split("\n")[0] in NAMES


def test_names_stay_text_in_the_terminal(cli, odd_names, tmp_path):
    cli("run", odd_names, "--json", tmp_path / "b.json")
    text = cli("run", odd_names, "--baseline", tmp_path / "b.json", "--set=platform.npu_mhz=9").out
    layers, _, changes = text.partition("Layers that changed")
    assert all(name in layers and name in changes for name in NAMES)


def test_periodic_jobs_show_responses_and_changes(cli, browse, tmp_path):
    jobs = {"name": "a", "network": SMALL, "period_ms": 1}, {"name": "b", "network": HOSTED}
    target = write_scenario(tmp_path / "jobs.toml", *jobs)
    cli("run", target, "--json", tmp_path / "b.json")
    options = "--baseline", tmp_path / "b.json", "--set=platform.npu_mhz=9"
    seen = browse(cli("run", target, "--html", "-", *options).out)
    expected = {"Response times", "Layers of b, alone", "Changes since the baseline"}
    assert expected <= set(seen["titles"]) and "FAIL" in seen["cells"]


@pytest.mark.parametrize(
    "options",
    [
        ("--npu=none", "--timing-only"),
        ("--set=platform.enforce_sizes=true", "--set=platform.memories.ext.size_kib=1"),
    ],
)
def test_a_run_with_no_npu_or_no_inference_has_a_page(cli, browse, tmp_path, options):
    target = write_scenario(tmp_path / "m.toml", {"network": SMALL})
    titles = browse(cli("run", target, "--html", "-", *options).out)["titles"]
    assert "Checks" in titles and "Roofline" not in titles


def test_a_sweeps_page_has_every_point(cli, browse, tmp_path):
    target = write_scenario(
        tmp_path / "m.toml", {"network": SMALL}, platform={"enforce_sizes": True}
    )
    axes = (
        "platform.npu_mhz=100,200",
        "platform.memories.ext.size_kib=1,64",
        "jobs.0.name=</script>",
        'platform.remarks=[],["<b>odd"]',
    )
    varied = (f"--vary={axis}" for axis in axes)
    seen = browse(cli("sweep", target, *varied, "--threshold-ms=5", "--html", "-").out)
    assert seen["cells"].count("</script>") == 8 and seen["dots"] >= 2 * 3
    assert sum(cell.startswith("infeasible") for cell in seen["cells"]) == 4
    assert seen["cells"].count("<b>odd") == 4  # each point's own notes


def test_the_page_asks_for_nothing_else(cli, odd_names):
    page = cli("run", odd_names, "--html", "-").out
    assert "default-src 'none'" in page and not re.search(r"\b(src|href)=|url\(|@import", page)


def test_live_bytes_are_the_tensors_that_are_still_needed(cli, tmp_path):
    """With the weights in SRAM, nothing but feature maps is in the arena."""
    add = {"type": "add", "name": "sum", "input": ["a", "c"]}
    model = network(conv("a", 16), conv("b", 32), conv("c", 16), add)
    target = write_scenario(tmp_path / "m.toml", {"network": model})
    page = cli("run", target, "--memory-mode=Sram_Only", "--html", "-").out
    live = [size for _, size in figures_of(page)["alone"][0]["live"]["arena"]]
    assert live[:3] == [256 * (8 + 16), 256 * (16 + 32), 256 * (16 + 32 + 16)]
    assert live[3] in (256 * 32, 256 * 48) and live[4:] == [0]  # the sum may be in place


def test_the_traffic_adds_up_to_the_bytes_of_the_layers(cli, odd_names):
    figures = figures_of(cli("run", odd_names, "--html", "-").out)
    points = figures["alone"][0]["traffic"]["sram"]
    moved = sum(mb_s for _, mb_s in points) * points[1][0] * 1e3
    layers = figures["result"]["layers"]
    assert moved == pytest.approx(sum(each["memory_bytes"]["sram"] for each in layers), rel=0.01)
