"""No command writes over a file that it read, and a command's files arrive together."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from npusim import Network, Simulator, save_tflite
from npusim.config.platform_files import platform_path
from npusim.disk_cache import cache_folder, cache_key, read_entry, trim, write_entry

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and /dev")
NETWORK = Network(input=[8], layers=[{"type": "fully_connected", "units": 4}])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tflite(NETWORK, "m.tflite")
    Path("c.tflite").write_bytes(Simulator("m.tflite").workloads[0].binary)
    Path("gold").mkdir()
    Path("gold/output0.bin").write_bytes(bytes(4))
    Path("gold/samples.csv").write_text("0\n1\n")
    Path("x.bin").write_bytes(bytes(8))
    np.save("set.npy", np.zeros((2, 8), np.int8))
    np.save("w.npy", np.ones((4, 8), np.float32))
    Path("s.toml").write_text("[[jobs]]\nmodel = 'm.tflite'\nexpected = 'gold/output0.bin'")
    Path("n.toml").write_text(
        "[[jobs]]\nnetwork.input = [8]\n"
        "network.layers = [{type = 'fully_connected', units = 4, weights = 'w.npy'}]"
    )
    Path("v.ini").write_bytes(platform_path("Arm/vela.ini").read_bytes())
    Path("parent.toml").write_text("preset = 'v.ini:Ethos_U55_High_End_Embedded'")
    Path("mine.toml").write_text("preset = 'parent.toml'")
    Path("ops.txt").write_text("ethos-u")
    Path("board.log").write_text("nothing yet")
    Path("rows.csv").write_text("model,npu_cycles\nc.tflite,400\n")
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "run m.tflite --expected gold/output0.bin --output-dir gold",
        "run s.toml --output-dir gold/../gold",
        "run s.toml --timing-only --json gold/output0.bin",
        "run m.tflite --input x.bin --uart x.bin",
        "run m.tflite --platform mine.toml --json parent.toml",
        "run m.tflite --platform mine.toml --html v.ini",
        "run n.toml --trace w.npy",
        "inspect s.toml --save m.tflite",
        "platforms mine.toml --json parent.toml",
        "check m.tflite --json ./m.tflite",
        "check m.tflite --operators ops.txt --json ops.txt",
        "verify m.tflite c.tflite --json c.tflite",
        "crosscheck board.log --json board.log",
        "crosscheck board.log m.tflite --input x.bin --json x.bin",
        "eval m.tflite set.npy --labels gold/samples.csv --output-dir gold",
        "eval s.toml set.npy --csv set.npy",
        "sweep s.toml --vary platform.npu_mhz=1,2 --html s.toml",
        "sweep m.tflite --vary jobs.0.model=m.tflite,c.tflite --csv c.tflite",
        "sweep m.tflite --vary platform.preset=himax-we2,mine.toml --json parent.toml",
        "calibrate rows.csv --json c.tflite",
        "calibrate rows.csv --platform mine.toml --output parent.toml",
    ],
)
def test_no_output_replaces_a_file_that_was_read(cli, folder, command):
    before = contents(folder)
    finished = cli(*command.split())
    assert finished.status == 2 and "would overwrite an input" in finished.err
    assert contents(folder) == before


@on_posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_file_is_known_under_every_name(cli, folder, link):
    link("x.bin", "other")
    assert cli("run", "m.tflite", "--input", "x.bin", "--json", "other").status == 2
    assert Path("other").read_bytes() == bytes(8)


@pytest.mark.parametrize(
    ("command", "where"),
    [
        ("sweep m.tflite --json kept --csv kept", "kept"),
        ("eval m.tflite set.npy --json - --csv -", "standard output"),
        ("run m.tflite --output-dir new --json new/output0.bin", "new/output0.bin"),
    ],
)
def test_two_outputs_cannot_share_a_place(cli, folder, command, where):
    finished = cli(*command.split())
    assert finished.status == 2 and f"cannot both go to {Path(where)}" in finished.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["run m.tflite", "eval m.tflite set.npy"])
def test_a_full_disk_leaves_every_old_file(cli, folder, command):
    before = contents(folder)
    finished = cli(*command.split(), "--output-dir", "gold", "--json", "/dev/full")
    assert finished.status == 2 and "cannot be written" in finished.err
    assert contents(folder) == before


@on_posix
def test_a_replaced_file_keeps_its_mode(cli, folder):
    Path("r.json").touch(0o600)
    assert cli("run", "m.tflite", "--json", "r.json").status == 0
    assert Path("r.json").read_text().startswith("{")
    assert stat.S_IMODE(Path("r.json").stat().st_mode) == 0o600


@on_posix
def test_a_log_that_standard_output_adds_to_keeps_its_earlier_lines(folder):
    with Path("board.log").open("ab") as log:
        command = [sys.executable, "-m", "npusim", "run", "c.tflite", "--uart", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    text = Path("board.log").read_text()
    assert text.startswith("nothing yet") and "output_begin" in text and "Summary" in text


@on_posix
def test_a_link_to_itself_is_refused(cli, folder):
    Path("loop").symlink_to("loop")
    finished = cli("run", "m.tflite", "--trace", "loop")
    assert finished.status == 2 and "loop: cannot be written" in finished.err


@pytest.mark.skipif(sys.platform != "linux", reason="the cache's place is chosen as on Linux")
def test_the_cache_is_private_bounded_and_keyed_by_the_version(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "npusim").mkdir(0o755)
    keys = [cache_key(name) for name in "abc"]
    for age, key in enumerate(keys):
        write_entry(key, [bytes(1000)])
        os.utime(cache_folder() / key, (age, age))
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
    assert read_entry(keys[0])
    trim(cache_folder(), 2500)
    assert [bool(read_entry(key)) for key in keys] == [True, False, True]
    monkeypatch.setattr("npusim.__version__", "99")
    assert cache_key("a") != keys[0]
