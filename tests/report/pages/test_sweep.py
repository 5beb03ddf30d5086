"""The page of a sweep."""

import shlex

from npusim.report.wording import milliseconds
from tests.support.scenarios import LARGE, SMALL, write_scenario


def test_it_says_which_design_to_choose_and_its_command_gives_that_time(
    cli, read, reader, tmp_path
):
    target = write_scenario(
        tmp_path / "m.toml", {"network": SMALL}, platform={"enforce_sizes": True}
    )
    axes = (
        "platform.npu=ethos-u55-128,ethos-u55-32",
        "platform.npu_mhz=20,1234.5678",
        "platform.memories.ext.size_kib=1,64",
        "jobs.0.name=</script>",
        'platform.remarks=[],["<b>odd"]',
    )
    options = "--threshold-ms=0.5", "--set=platform.cpu_mhz=300", "--jobs=1"
    points = read("sweep", target, *(f"--vary={axis}" for axis in axes), *options)["points"]
    number = int(reader.text(".verdict h2").removeprefix("✓ Choose #"))
    assert points[number - 1]["smallest"] and reader.rows("result")[0]["#"] == str(number)
    assert f"is #{number}:" in read.finished.out

    rows = {int(row["#"]): row for row in reader.rows("result")}
    for number, point in enumerate(points, 1):
        row = rows[number]
        assert row["name"] == "</script>" and (point["reason"] or "") in row["result"]
        assert row["latency (ms)"] == (
            milliseconds(point["latency_ms"]) if point["latency_ms"] else ""
        )
        assert row["result"].startswith("too slow") == (
            point["feasible"] and not point["meets_threshold"]
        )
    [odd] = (row for row in reader.rows("says") if row["says"] == "<b>odd")
    assert [odd["note"] in rows[n]["notes"] for n in sorted(rows)] == [
        "<b>odd" in each["notes"] for each in points
    ]

    # Points that differ only in a remark lie on each other.
    tip = reader.point_at(reader.find(".scatter .ring").first)
    assert sum(line.startswith("#") for line in tip.splitlines()) >= 2
    reader.click_there()
    last = reader.find(".scatter .button").last
    number = int(last.inner_text().lstrip("#"))
    last.click()
    assert reader.text("tr[aria-current] .link") == str(number)
    need = points[number - 1]["memory"][0]
    assert f"{need['memory']} needs {need['needed_bytes']:,} of its" in reader.text(".design")
    reader.press("Copy its command")
    _, *words = shlex.split(reader.tab.evaluate("navigator.clipboard.readText()"))
    assert cli(*words, "--json", "-").json["latency_ms"] == points[number - 1]["latency_ms"]

    table = reader.table("result")
    reader.press("npu", table)
    assert reader.rows("result")[0]["npu"] == "ethos-u55-32"
    reader.tab.get_by_label("latency at most").fill("0.5")
    reader.press("latency (ms)", table)
    within = sorted(each["latency_ms"] for each in points if (each["latency_ms"] or 1) <= 0.5)
    assert [row["latency (ms)"] for row in reader.rows("result")] == list(map(milliseconds, within))
    assert reader.sticking_out(800) == reader.sticking_out(390) == []


def test_with_several_jobs_it_plots_the_figure_that_the_limit_judges(read, reader, tmp_path):
    """The first job is quick at either clock, and only the second breaks the threshold."""
    jobs = (
        {"name": name, "network": model, "period_ms": 50}
        for name, model in (("quick", SMALL), ("slow", LARGE))
    )
    target = write_scenario(tmp_path / "jobs.toml", *jobs)
    late, good = read(
        "sweep", target, "--vary=platform.npu_mhz=100,1000", "--threshold-ms=0.5", "--jobs=1"
    )["points"]
    assert late["latency_ms"] < 0.5 < late["slowest_ms"] and good["meets_threshold"]
    row = reader.rows("result")[1]
    assert row["result"].startswith("too slow") and row["tightest job"] == "slow"
    assert row["ext. MB/s"] == f"{late['bandwidth_mb_s']:,.0f}"
    assert row["its worst response (ms)"] == milliseconds(late["jobs"][1]["worst_response_ms"])
    chart = reader.find(".scatter svg").first
    chart.press("ArrowLeft")
    assert reader.tip.startswith(f"#1: {100 * late['slowest_ms'] / 0.5:.1f} %, too slow")
    assert (
        chart.locator(".ring").bounding_box()["y"]
        < chart.locator("[stroke-dasharray]").bounding_box()["y"]
    )


def test_a_sweep_in_which_nothing_runs_has_a_page(read, reader, tmp_path):
    target = write_scenario(
        tmp_path / "m.toml", {"network": SMALL}, platform={"enforce_sizes": True}
    )
    first, _ = read("sweep", target, "--vary=platform.memories.ext.size_kib=1,2", "--jobs=1")[
        "points"
    ]
    assert reader.text(".verdict").startswith("✕ No design works") and first[
        "reason"
    ] in reader.text(".verdict")
