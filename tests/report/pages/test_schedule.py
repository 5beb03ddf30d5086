"""The page of a schedule and of a whole chip."""

from npusim.report.wording import milliseconds
from tests.support.scenarios import LARGE, SMALL, write_scenario

HOG, VICTIM = (
    f"a long name that differs only in the {word} of it all" for word in ("middle", "centre")
)


def test_a_late_miss_is_placed_in_time_with_the_job_that_caused_it(read, reader, tmp_path):
    """The schedule is too long to be drawn whole, and its only misses are near its end."""
    jobs = (
        {"name": VICTIM, "network": SMALL, "period_ms": 0.5},
        {
            "name": HOG,
            "network": SMALL,
            "period_ms": 2000,
            "offset_ms": 1400,
            "priority": 1,
            "preprocess_ms": 1,
        },
    )
    target = write_scenario(tmp_path / "jobs.toml", *jobs, duration_ms=1500)
    victim = read("run", target, "--timing-only")["jobs"][0]
    first, verdict = victim["misses"][0], reader.text(".verdict")
    assert verdict.startswith(f"✕ {VICTIM} misses deadlines")
    assert (
        f"at {milliseconds(first['release_ms'])} ms" in verdict and f"delayed by {HOG}" in verdict
    )
    assert reader.rows("worst case")[0]["worst"] == milliseconds(victim["worst_response_ms"])

    missed = [row for row in reader.rows("delays") if "miss" in row["response"]]
    assert [(row["released at"], row["due at"], row["ended at"]) for row in missed] == [
        tuple(map(milliseconds, (each["release_ms"], each["release_ms"] + 0.5, each["end_ms"])))
        for each in victim["misses"]
    ]
    assert f"for the CPU, held by {HOG}" in missed[0]["delays"]

    # The timeline opens on the first miss.
    schedule = reader.find("section", has_text="Who missed")
    assert "timeline is cut" in schedule.inner_text()
    start, _, end, _ = schedule.locator("output").inner_text().replace(",", "").split()
    assert float(start) < first["release_ms"] < first["end_ms"] < float(end) < float(start) + 5
    lanes = {
        each.locator("span").first.inner_text(): each.locator("figure")
        for each in schedule.locator(".lane").all()
    }
    assert f"{VICTIM} waits" in reader.point_at(lanes[VICTIM]) and f"CPU: {HOG}" in reader.point_at(
        lanes["CPU"]
    )
    assert lanes[VICTIM].locator("text", has_text="waits").count() >= 1
    colours = schedule.locator(".lane .key i").evaluate_all(
        "(all) => all.map((i) => i.style.background)"
    )
    assert len(set(colours)) == 2
    schedule.locator(".timeline").press("ArrowRight")
    assert missed[1]["released at"] in reader.text(".chosen-release")
    assert reader.sticking_out(390) == []


def test_a_chip_has_a_lane_for_each_unit_and_each_job_can_be_looked_into(
    cli, read, reader, tmp_path
):
    jobs = (
        {"name": "first", "core": "a", "network": SMALL, "period_ms": 5},
        {"name": "next", "core": "b", "network": LARGE, "after": "first"},
    )
    cores = {name: {"preset": "corstone-300"} for name in "ab"}
    masters = [
        {"name": "camera", "memory": "sram", "write_mb_s": 50, "period_ms": 5, "active_ms": 1}
    ]
    target = write_scenario(
        tmp_path / "chip.toml", *jobs, cores=cores, masters=masters, shared_memories={"sram": {}}
    )
    cli("run", target, "--timing-only", "--json", tmp_path / "b.json")
    found = read(
        "run",
        target,
        "--timing-only",
        "--baseline",
        tmp_path / "b.json",
        "--set=cores.b.npu_mhz=600",
    )
    titles = reader.find("section", has_text="Who missed").locator(".lane > span").all_inner_texts()
    assert titles[1:] == ["first", "next", "camera", "a: CPU", "a: NPU", "b: CPU", "b: NPU"]
    assert "for first to run first" in next(
        r["delays"] for r in reader.rows("delays") if r["job"] == "next"
    )
    assert any("npu_mhz" in row["setting"] for row in reader.rows("setting"))
    reader.press("next", reader.find(".controls", has_text="Look inside"))
    layers = found["jobs"][1]["alone"]["layers"]
    assert [row["cycles"] for row in reader.rows("waste")] == [
        f"{each['cycles']:,}" for each in layers
    ]
    assert len(reader.printed("td[data-label=waste]")) == 4


def test_a_job_whose_firmware_fails_is_shown_as_failed(read, reader, tmp_path):
    jobs = (
        {"name": name, "network": model, "period_ms": 5}
        for name, model in (("fits", SMALL), ("huge", LARGE))
    )
    target = write_scenario(tmp_path / "jobs.toml", *jobs, platform={"enforce_sizes": True})
    found = read("run", target, "--timing-only", "--set=platform.memories.ext.size_kib=16")
    cause = next(each for each in found["checks"] if each["name"] == "huge: firmware")
    assert not cause["passed"] and cause["detail"] in reader.text(
        ".verdict:has-text('huge failed')"
    )
    assert reader.find(".card .pair").all_inner_texts()[:2] == [
        f"fits\n{milliseconds(found['latency_ms'])} ms",
        "huge\n✕ failed",
    ]
    assert "Where does the time go?" not in reader.text("nav")
    reader.press("fits")
    assert "Where does the time go?" in reader.text("nav") and "waste" in reader.text(".terms")
