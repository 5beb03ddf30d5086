"""The page of a boot."""

from dataclasses import replace

from npusim.report.page.boot import boot_page
from tests.emulation.conftest import arguments, boot, built, case  # noqa: F401
from tests.support.bare_metal import copying
from tests.support.browser import figures_of

ODD_TEXT = "</script><b>$script <!--\n"


def test_the_page_of_a_crash_with_no_stream_says_where_it_ended(read, reader, arguments):  # noqa: F811
    read(*arguments("reads_nowhere"))
    verdict = reader.text(".verdict")
    assert verdict.startswith("✕ The firmware did not end well") and "reads_nowhere (0x" in verdict
    assert reader.text("pre") == "fault\n"


def test_a_page_of_thousands_of_streams_stays_small_and_the_log_stays_text(boot, reader, tmp_path):  # noqa: F811
    booted = boot("repeats", stream=copying(), options={"html": (path := tmp_path / "boot.html")})
    reader.open(path)
    assert [row["runs"] for row in reader.rows("runs")] == ["3"]
    reader.find(".timeline").press("ArrowRight")
    assert f"{booted.streams[0].active_cycles:,}" in reader.text("tr[aria-current]")
    assert reader.find(".lane .band").first.get_attribute("d").count("M") == 3

    # Running them would take long, so one is copied. The later a copy is, the longer it takes.
    count, stream, span = 7_000, booted.streams[0], booted.timeline.npu[0]
    period_ps = span.end_ps
    spans = [
        span._replace(start_ps=span.start_ps + n * period_ps, end_ps=(n + 1) * period_ps)
        for n in range(count)
    ]
    many = replace(
        booted,
        streams=[replace(stream, active_cycles=n, layers=[*stream.layers]) for n in range(count)],
        timeline=replace(booted.timeline, npu=spans, end_ps=count * period_ps),
        console=ODD_TEXT.encode() + b"line\r\n" * 40_000 + b"\x1b[2J\xff last",
    )
    path.write_text(page := boot_page(many))
    assert len(page) < 3e6
    assert [each["stream"] for each in figures_of(page)["layers"]] == list(range(count - 20, count))
    log = reader.open(path).find("pre").text_content()
    assert log.startswith(ODD_TEXT + "line\nline") and log.endswith("\\x1b[2J\ufffd last")
    text = reader.find("main").text_content()
    for words in (
        "characters are left out",
        "Of 7,000 streams",
        "timeline is cut",
        "no timing adapter",
    ):
        assert words in text, words
