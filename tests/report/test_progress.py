import os
import select
import sys
import time

import pytest

from npusim.progress import phase, stage, tracked, watched_by
from npusim.report.progress import bar_for_long_work
from tests.support.timing import Kernels


def test_each_pass_over_a_stream_reports_from_its_start_to_its_end():
    reports = []
    with watched_by(lambda *report: reports.append(report)):
        Kernels().pool((8, 2, 8), block=(1, 2, 8)).timing()
    assert [done for name, done, _ in reports if name == "timing"] == [0, *range(9)]
    assert [name for name, done, total in reports if done == total] == [
        "decoding bytes",
        "planning",
        "timing",
    ]


def test_a_stage_that_is_cut_short_still_ends():
    reports = []
    with watched_by(lambda *report: reports.append(report)):
        assert any(item == 5 for item in tracked("looking", range(1000)))
    assert reports[-1] == ("looking", 1000, 1000)


def test_a_phase_shows_before_and_after_each_stage_inside_it():
    reports = []
    with watched_by(lambda *report: reports.append(report)), phase("writing"):
        assert list(tracked("naming", ["only"])) == ["only"]
    assert reports[0] == reports[-2] == ("writing", 0, 1)
    assert (reports[1], reports[-1]) == (("naming", 0, 1), ("writing", 1, 1))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_bar_comes_after_two_seconds_even_if_the_stage_is_silent(monkeypatch):
    ours, theirs = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        with bar_for_long_work(), stage("quick"):
            pass
        start, shown = time.monotonic(), b""
        with bar_for_long_work(), stage("compiling"):
            while b"compiling" not in shown:
                assert select.select([screen], [], [], 60)[0]
                assert time.monotonic() - start >= 2
                shown += screen.read(1000)
    assert b"quick" not in shown
