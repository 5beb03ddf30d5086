"""When a new process starts the kernels, and what it does if it cannot."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba")

from npusim.disk_cache import cache_folder
from npusim.functional.fast.machine_code import cached_object

# It adds a map of 65,536 bytes to itself.
SCRIPT = """
import json, sys
import numpy as np
from npusim.functional.engine import Engine
from npusim.functional.fast.payback import Payback
from npusim.program.operands import FeatureMap, Tile
from npusim.program.operations import *
from npusim.program.stream import Segment
from npusim.program.weights import WeightStore

runs, announced = map(int, sys.argv[1:])
shape, memory, payback = (64, 64, 16), np.ones((2, 1 << 16), np.uint8), Payback()
ifm, ofm = (
    FeatureMap(shape, np.dtype("i1"), 0, region, (Tile(0, 0, 0, 64, 64),), 1024, 16, None)
    for region in (0, 1)
)
output, blocking = OutputStage(Scale(), None, 0, None), Blocking(shape, shape, 16, 0, False)
kernel = Kernel(0, Elementwise(ElementwiseMode.ADD), shape, ifm, ifm, ofm, output, blocking)
segment = Segment(0, (kernel, Stop(4)), frozenset())
engine = Engine(dict(enumerate(memory)), WeightStore(), payback=payback)
payback.announce(announced)
for _ in range(runs):
    engine.run(segment)
assert (memory[1] == 2).all()
print(json.dumps([engine.compiled_kernels, sorted({"numba", "llvmlite"} & set(sys.modules))]))
"""


def process(runs, announced=0, **environment):
    """How many operations were compiled kernels, and which libraries were imported."""
    command = [sys.executable, "-c", SCRIPT, str(runs), str(announced)]
    root, environment = Path(__file__).parents[2], os.environ | environment
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return tuple(json.loads(done.stdout))


@pytest.fixture(scope="module", autouse=True)
def _compiled_by_an_earlier_run():
    cached_object()


def test_a_short_run_imports_nothing():
    assert process(20) == (0, [])


@pytest.mark.parametrize(("runs", "announced"), [(400, 0), (1, 400)])
def test_work_that_is_done_or_announced_loads_the_cached_kernels_without_numba(runs, announced):
    assert process(runs, announced) == (1, ["llvmlite"])


def test_a_damaged_entry_is_not_run_and_too_little_work_does_not_compile_again():
    code = cached_object()
    [entry] = (p for p in cache_folder().iterdir() if p.is_file() and code in p.read_bytes())
    whole = entry.read_bytes()
    try:
        entry.write_bytes(whole[:5000] + bytes(100) + whole[5100:])
        assert process(1, 400) == (0, ["llvmlite"])
    finally:
        entry.write_bytes(whole)


def test_numpy_does_the_work_if_numba_cannot_be_imported(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 1.26 or less')")
    assert process(2, 10**9, PYTHONPATH=str(tmp_path))[0] == 0
