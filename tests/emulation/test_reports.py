"""The trace and the page of a boot."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from npusim.report.page.boot import boot_page
from tests.support.bare_metal import copying
from tests.support.browser import figures_of, opened

ODD_TEXT = "</script><b>$script <!--\n"


def test_the_trace_has_each_stream_and_says_that_the_gaps_are_instructions(boot, tmp_path):
    booted = boot("repeats", stream=copying(), options={"trace": tmp_path / "t.json"})
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tids = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    task, layers, reads = (
        [e for e in events if e["ph"] == "X" and e["tid"] == tids[name]]
        for name in ("app", "layers", "ext: dma read")
    )
    assert ["instructions" in e["name"] for e in task] == [True, False] * 3 + [True]
    assert all(a["ts"] + a["dur"] == pytest.approx(b["ts"]) for a, b in pairwise(task))
    assert task[-1]["ts"] + task[-1]["dur"] == pytest.approx(1e3 * booted.time_ms)
    for stream, drawn in zip(booted.streams, task[1::2], strict=True):
        assert drawn["ts"] == pytest.approx(1e3 * stream.start_ms)
        assert drawn["dur"] == pytest.approx(stream.active_cycles / booted.platform.npu_mhz)
    assert len(layers) == 3 and sum(e["args"]["bytes"] for e in reads) == 3 * 4096


def test_the_page_of_a_crash_with_no_stream_says_where_it_ended(cli, arguments, tmp_path):
    done = cli(*arguments("reads_nowhere"), "--html", "-")
    assert done.status == 1 and done.out.startswith("<!doctype") and done.out.endswith("</html>\n")
    seen = opened(tmp_path, done.out)
    assert seen["titles"] == ["Summary", "Checks", "Timeline", "UART"] and "FAIL" in seen["cells"]
    assert {"ended bycpu-fault", "fault\n"} <= set(seen["lines"])
    assert any("reads_nowhere (0x" in line for line in seen["lines"])


def test_a_page_of_thousands_of_streams_stays_small_and_the_log_stays_text(boot, tmp_path):
    booted = boot("repeats", stream=copying())
    assert [each["runs"] for each in figures_of(boot_page(booted))["streams"]] == [3]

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
    page = boot_page(many)
    assert len(page) < 3e6
    seen = opened(tmp_path, page)
    tables = [title for title in seen["titles"] if title.startswith("Layers")]
    assert tables == [f"Layers of stream {n}" for n in range(count - 20, count)]
    *lines, log = filter(None, seen["lines"])
    assert log.startswith(ODD_TEXT + "line\nline") and log.endswith("\\x1b[2J\ufffd last")
    assert "bytes are left out" in log
    for words in "Of 7,000 streams", "timeline is cut", "CPU instructions", "no timing adapter":
        assert any(words in line for line in lines), words
