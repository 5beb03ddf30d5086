"""The page of one model on every board."""

import pytest

from tests.support.scenarios import SMALL, write_scenario


def test_each_board_has_its_latency_or_the_reason_why_it_has_none(cli, read, reader, tmp_path):
    source, built = write_scenario(tmp_path / "m.toml", {"network": SMALL}), tmp_path / "m.tflite"
    cli("inspect", source, "--npu=ethos-u55-128", "--save", built)
    boards = read("boards", built, "--threshold-ms=100", "--jobs=1")["boards"]
    assert boards[0]["options"] in reader.text(".verdict.good")
    for row, board in zip(reader.rows("fits"), boards, strict=True):
        assert (row["board"], row["NPU"]) == (board["platform"], board["npu"])
        assert row["why not"] == (board["reason"] or "")
        assert bool(row["latency (ms)"]) == board["fits"]
        if board["fits"]:
            assert float(row["latency (ms)"]) == pytest.approx(board["latency_ms"], 0.005, 0.0005)
            assert f" {row['latency (ms)']} " in read.finished.out
    reader.table("fits").locator("tbody .link").last.press("Enter")
    assert boards[-1]["options"] in reader.text(".board") and "Fix:" in reader.text(".board")
    assert reader.sticking_out(390) == []
