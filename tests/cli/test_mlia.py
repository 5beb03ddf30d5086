"""Arm's MLIA, unmodified, installs the launchers and prints the cycles that they give."""

import os
import re
import shutil
import subprocess

import pytest

from npusim import Network
from npusim.network import save_tflite
from tests.support.scenarios import conv

NETWORK = {"input": [32, 32, 32], "layers": [conv("only", 64)]}
MACS = 32 * 32 * 64 * 3 * 3 * 32


@pytest.fixture
def mlia(request, tmp_path):
    program = request.config.getoption("--mlia")
    if not program and not (shutil.which("qemu-system-arm") and (program := shutil.which("mlia"))):
        pytest.skip("needs --mlia, or mlia and qemu-system-arm on PATH")

    def run(*arguments):
        # MLIA keeps its backends under VIRTUAL_ENV. It must not install Vela during a test.
        environment = {"VIRTUAL_ENV": str(tmp_path), "COLUMNS": "200", "PIP_NO_INDEX": "1"}
        return subprocess.run(
            [os.path.abspath(program), *arguments],  # noqa: PTH100
            cwd=tmp_path,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )

    return run


@pytest.mark.parametrize(
    ("system", "npu"),
    [
        ("corstone-300", "ethos-u55-128"),
        ("corstone-310", "ethos-u65-512"),
        ("corstone-320", "ethos-u85-256"),
    ],
)
def test_mlia_prints_the_cycles_of_the_npu_that_it_asked_for(cli, mlia, tmp_path, system, npu):
    save_tflite(Network(**NETWORK), model := tmp_path / "model.tflite")
    assert cli("fvp-launchers", tmp_path / "fvp").status == 0
    installed = mlia("backend", "install", system, "--path", "fvp", "--noninteractive")
    assert installed.returncode == 0, installed.stdout
    shutil.rmtree(tmp_path / "fvp")  # MLIA has its own copies

    checked = mlia("check", model, "-t", npu, "--performance", "-b", system)
    assert checked.returncode == 0, checked.stdout
    printed = dict(re.findall(r"npu_(\w+)_cycles\W+(\d+)", checked.stdout))
    assert int(printed["total"]) == int(printed["active"]) + int(printed["idle"])
    # A large convolution keeps the MACs busy, so no other size of NPU gives a figure in this range.
    at_peak = MACS / int(npu.rpartition("-")[2])
    assert at_peak <= int(printed["active"]) < 1.5 * at_peak
