"""The trace of a boot."""

import json
from itertools import pairwise

import pytest

from tests.support.bare_metal import copying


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
