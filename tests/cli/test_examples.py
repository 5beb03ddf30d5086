from pathlib import Path

import pytest

import npusim

SCENARIOS = Path(__file__).parents[2] / "scenarios"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def folder(cli, tmp_path):
    assert cli("examples", tmp_path / "my examples").status == 0
    return tmp_path / "my examples"


def test_the_scenarios_are_whole_the_logs_are_honest_and_the_classifier_has_learnt(folder):
    assert contents(folder / "scenarios") == contents(SCENARIOS)
    assert all(
        "npusim simulated" in (folder / f"{n}.log").read_text() for n in ("keywords", "stale")
    )
    assert (
        0.85
        < npusim.evaluate(folder / "shapes.tflite", folder / "shapes", jobs=1).to_json()["top1"]
        < 1
    )


def test_a_second_run_restores_what_is_missing_and_names_the_changes_that_it_keeps(cli, folder):
    first = contents(folder)
    changed = {Path("scenarios/doorbell.toml"): b"# mine", Path("stale.log"): bytes(9999)}
    for name, data in changed.items():
        (folder / name).write_bytes(data)
    (folder / "keywords.tflite").unlink()
    done = cli("examples", folder)
    assert (done.status, contents(folder)) == (0, first | changed)
    assert "kept: stale.log, scenarios/doorbell.toml." in " ".join(done.out.split())


@pytest.mark.parametrize("name", ["file", "file/below"])
def test_a_file_in_the_folders_place_is_refused(cli, tmp_path, name):
    (tmp_path / "file").write_text("mine")
    done = cli("examples", tmp_path / name)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert contents(tmp_path) == {Path("file"): b"mine"}
