"""The page of one model, used as a reader would use it."""

import re
from itertools import combinations

import numpy as np
import pytest

from npusim.report.wording import milliseconds, percent, size_text
from tests.support.scenarios import SMALL, conv, network, write_scenario

NAMES = "<script>", "</script><b>", "[bold]", "=1+1", "<!--", "$script"
BOARD = "--platform=himax-we2"
# Machado, Oliveira and Fernandes (2009): protanopia, deuteranopia and tritanopia, in linear RGB.
COLOUR_BLINDNESS = np.array([
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
])  # fmt: skip


@pytest.fixture
def mixed(tmp_path):
    """It has a host layer, a residual, many like layers, and more rows than a table shows."""
    model = network(
        conv("stem", kernel=7, stride=4),
        *(conv(name) for name in NAMES),
        {"type": "add", "name": "sum", "input": ["stem", NAMES[-1]]},
        conv("wide", 128),
        *(conv(f"block.{number}", kernel=1) for number in range(1, 41)),
    )
    return write_scenario(tmp_path / "m.toml", {"name": "</title>", "network": model})


def marked(reader):
    """Where the chosen layer is marked, and by what name."""
    return {
        "table": reader.text("tr[aria-current] .link"),
        "network": reader.find(".node[aria-current] text").nth(1).text_content(),
        "panel": reader.text("aside h3").partition(" ")[2],
        "timeline": reader.find(".lane .band").count() > 0,
        "memory": bool(reader.find(".live .band").get_attribute("d")),
    }


def everywhere(name):
    return {"table": name, "network": name, "panel": name, "timeline": True, "memory": True}


def test_the_answers_come_first_and_are_the_jsons(read, reader, mixed):
    found = read("run", mixed, BOARD)
    assert reader.tab.title() == "</title> on himax-we2 - npusim"
    assert reader.text(".verdict h2") == "✓ It runs and fits"
    speed, fit, _ = reader.find(".card").all_inner_texts()
    low, high = map(milliseconds, found["latency_range_ms"])
    assert f"{milliseconds(found['latency_ms'])} ms" in speed and f"{low} to {high} ms" in speed
    assert found["confidence"]["evidence"] in speed.lower()
    for use in found["memory"]:
        assert f"{size_text(use['needed_bytes'])} of {size_text(use['size_bytes'])}" in fit
    values = reader.rows("values")[0]["values"]
    assert values.endswith(", ...") and values in read.finished.out

    reader.press("Show all")
    for row, layer in zip(reader.rows("waste"), found["layers"], strict=True):
        assert (row["layer"], row["cycles"].lstrip("~")) == (layer["name"], f"{layer['cycles']:,}")
        assert row["time"] == f"{100 * layer['time_ms'] / found['latency_ms']:.1f}%"
        assert [row["MAC use"], row["waste"]] == [
            percent(layer[key]) for key in ("mac_utilisation", "padding_waste")
        ]

    assert "share of the MAC array that idles" in reader.point_at(
        reader.find("th :text-is('waste')")
    )
    assert {"bound by", "waste", "arena", "latency"} <= set(
        reader.find("section:last-child dt").all_inner_texts()
    )


def test_it_has_the_advice(read, reader, tmp_path):
    target = write_scenario(tmp_path / "m.toml", {"network": SMALL})
    changes = read("run", target, "--timing-only", "--advise")["advice"]["changes"]
    assert changes[0]["change"] in reader.find(".card").last.inner_text()
    for row, each in zip(reader.rows("gain"), changes, strict=True):
        assert (row["ms"], row["gain"]) == (
            milliseconds(each["time_ms"]),
            f"{each['gain_percent']:.1f}%",
        )
        assert all(f"--set {key}=" in row["change"] for key in each["settings"])


def test_a_layer_that_is_chosen_anywhere_is_marked_everywhere(read, reader, mixed):
    found = read("run", mixed, BOARD, "--timing-only")
    layers = {layer["name"]: layer for layer in found["layers"]}
    host = reader.find(".node.cpu")
    assert host.count() == 1 and "host" in host.text_content()
    host.click()
    assert marked(reader) == everywhere("stem") and layers["stem"]["host_reason"] in reader.text(
        "aside"
    )

    reader.tab.get_by_label("Find").fill("WID")
    reader.press("wide", reader.table("waste"))
    assert marked(reader) == everywhere("wide")
    assert f"{milliseconds(layers['wide']['time_ms'])} ms in all" in reader.text(".chosen-bar")

    reader.find(".timeline").press("ArrowRight")  # this also lifts the filter that hides its row
    assert marked(reader) == everywhere("block.1")
    reader.find(".pane").press("ArrowDown")
    assert marked(reader) == everywhere("block.2")

    whole = reader.find(".pane svg").bounding_box()["height"]
    reader.find(".pane").press("-")
    assert reader.find(".pane svg").bounding_box()["height"] < 0.7 * whole
    assert marked(reader) == everywhere("block.2")

    reader.find(".scatter svg").last.press("ArrowRight")
    assert marked(reader) == everywhere(reader.tip.split(" ")[1].rstrip(":"))

    reader.press("Clear")
    reader.tab.get_by_label("Find").fill("block.30")
    reader.press("block.30", reader.table("waste"))
    reader.tab.get_by_label("Find").fill("")
    tip = reader.point_at(reader.find(".scatter .ring").last)
    assert "more; click to list them" in tip
    reader.click_there()
    piled = {text.partition(" ")[2] for text in reader.find(".scatter .button").all_inner_texts()}
    assert "block.30" in piled and f"and {len(piled) - 8} more" in tip

    tip = reader.point_at(reader.find(".live .peak"))
    total, *tensors = (int(line.split()[0].replace(",", "")) for line in tip.splitlines())
    assert total == sum(tensors) <= found["memory"][1]["tensor_bytes"]
    reader.click_there()
    assert marked(reader) == everywhere(tip.splitlines()[0].split()[-1])


def test_the_timeline_shows_how_busy_each_unit_is_and_lets_the_page_scroll(read, reader, tmp_path):
    """The weights come so slowly that the MAC array mostly waits for them."""
    model = {
        "input": [1, 1, 1024],
        "layers": [{"type": "fully_connected", "name": "big", "units": 64}],
    }
    found = read("run", write_scenario(tmp_path / "m.toml", {"network": model}), "--timing-only")
    [layer], lanes = found["layers"], reader.find(".lane")

    def lane(name):
        return lanes.filter(has=reader.find(f"span:text-matches('^{name}')")).locator("figure")

    def drawn(name):
        """The share of the lane's area that is filled."""
        paths = (
            lane(name).locator(".busy").evaluate_all("(all) => all.map((p) => p.getAttribute('d'))")
        )
        area = sum(int(w) * int(h) for w, h in re.findall(r"h(\d+)v(\d+)", "".join(paths)))
        box = lane(name).bounding_box()
        return area / box["width"] / box["height"]

    busy = found["npu"]["pmu"]["MAC_ACTIVE"] / layer["cycles"]
    assert busy < 0.2 and drawn("MAC array") / drawn("NPU") == pytest.approx(busy, abs=0.04)
    assert f"{percent(busy)} busy during big" in reader.point_at(lane("MAC array"))
    assert drawn("sram") < 0.2 and drawn("ext") > 0.7 * drawn("NPU")
    moved = re.search(r"([\d,]+) bytes, at", reader.point_at(lane("ext")))[1].replace(",", "")
    assert int(moved) == pytest.approx(layer["memory_bytes"]["ext"], rel=0.02)

    whole, top = reader.text("output"), reader.tab.evaluate("scrollY")
    reader.tab.mouse.wheel(0, 120)
    reader.tab.wait_for_function("(top) => scrollY > top", arg=top)
    assert reader.text("output") == whole
    reader.point_at(reader.find(".pane"))
    assert reader.find(".pane").evaluate("(pane) => getComputedStyle(pane).overflow") == "hidden"
    views = [whole]
    for key in "+", "Shift+ArrowRight", "0":
        reader.find(".timeline").press(key)
        views.append(reader.text("output"))
    assert len(set(views)) == 3 and views[-1] == whole
    reader.point_at(lane("NPU"))
    reader.click_there()
    assert reader.text("tr[aria-current] .link") == "big"


def test_it_sorts_naturally_fits_a_phone_and_prints_every_layer(read, reader, mixed):
    names = [
        each["name"] for each in read("run", mixed, BOARD, "--timing-only", theme="dark")["layers"]
    ]
    table = reader.table("waste")
    reader.press("layer", table)
    blocks = [row["layer"] for row in reader.rows("waste") if row["layer"].startswith("block")]
    assert blocks[:11] == [f"block.{number}" for number in range(1, 12)]
    reader.press("#", table)
    assert [row["layer"] for row in reader.rows("waste")] == names[:30]
    assert reader.sticking_out(800) == reader.sticking_out(390) == []
    assert reader.find("th:visible", has_text="waste").count() == 0
    reader.press("All columns")
    assert reader.find("td[data-label=waste]:visible").count() > 20
    printed = reader.printed("td[data-label=layer], .strips .node text:nth-of-type(2)")
    assert printed[-len(names) :] == names and set(printed[: -len(names)]) >= set(names)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_colour_blind_readers_can_tell_the_causes_apart(read, reader, tmp_path, theme):
    read(
        "run", write_scenario(tmp_path / "m.toml", {"network": SMALL}), "--timing-only", theme=theme
    )
    causes = (
        "macs",
        "output unit",
        "weight decoder",
        "cpu",
        "driver",
        "waiting",
        "sram",
        "ext",
        "third",
    )
    texts = reader.tab.evaluate(
        "(causes) => causes.map((cause) => document.body.appendChild(causeKey(cause)).firstChild)"
        ".map((swatch) => getComputedStyle(swatch).backgroundColor)",
        causes,
    )
    linear = (np.array([re.findall(r"\d+", text) for text in texts], float) / 255) ** 2.2
    for matrix in np.eye(3), *COLOUR_BLINDNESS:
        seen = 255 * np.clip(linear @ matrix.T, 0, 1) ** (1 / 2.2)
        assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 35


@pytest.mark.parametrize(
    ("options", "headline"),
    [
        (["--set=platform.enforce_sizes=true"], "✕ It does not fit"),
        (["--set=platform.enforce_sizes=false"], "! It runs here, but would not fit"),
    ],
)
def test_a_model_that_overflows_a_memory_is_never_green(read, reader, tmp_path, options, headline):
    target = write_scenario(tmp_path / "m.toml", {"network": SMALL})
    found = read("run", target, "--set=platform.memories.ext.size_kib=1", *options)
    verdict = reader.text(".verdict")
    assert verdict.startswith(headline) and reader.find(".verdict.good").count() == 0
    need_bytes, card = found["memory"][0]["needed_bytes"], reader.text(".memory")
    assert f"{size_text(need_bytes)} of 1.0 KiB" in card
    assert f"{size_text(need_bytes - 1024)} too much" in card
    assert all(check["detail"][:40] in verdict for check in found["checks"] if not check["passed"])


def test_a_run_with_no_npu_has_its_network_and_says_when_a_limit_is_close(
    cli, read, reader, tmp_path
):
    target = write_scenario(tmp_path / "m.toml", {"network": SMALL})
    latency_ms = cli("run", target, BOARD, "--npu=none", "--json", "-").json["latency_ms"]
    read("run", target, BOARD, "--npu=none", f"--threshold-ms={1.01 * latency_ms}")
    assert (
        "too close to call" in reader.text(".verdict h2") and reader.find(".node.cpu").count() == 2
    )
