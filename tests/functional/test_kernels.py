"""The compiled kernels against the numpy recipes, on operations that no compiler would write."""

import ctypes
import mmap
import platform
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from npusim.functional.engine import Engine
from npusim.functional.fast.machine_code import compiled_module, machine_code, target_machine
from npusim.functional.fast.payback import Payback
from npusim.functional.fast.planner import Planner
from npusim.functional.recipe import Parameters, Workspace
from npusim.program.accesses import Reach, bus_error
from npusim.program.operands import FeatureMap, Tile
from npusim.program.operations import Elementwise, ElementwiseMode, Stop
from npusim.program.stream import Segment
from npusim.program.weights import WeightStore
from tests.support.engines import ENDLESS
from tests.support.random_operations import ARENA, CONSTANTS, REGION_BYTES, RandomOperation

pytest.importorskip("numba")


@pytest.fixture(scope="module")
def runner():
    machine_code().compile()
    assert machine_code().runner
    return machine_code().runner


def guarded_region():
    """Touching a byte just before or after it ends the process."""
    pages = np.frombuffer(mmap.mmap(-1, 3 * REGION_BYTES), np.uint8).reshape(3, -1)
    for guard in pages[::2] if sys.platform != "win32" else ():
        address = ctypes.c_void_p(guard.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(REGION_BYTES), 0) == 0
    return pages[1]


def test_gives_numpys_bytes_and_follows_changed_weights(runner):
    ours, reaches = guarded_region(), dict.fromkeys([CONSTANTS, ARENA], Reach(REGION_BYTES, True))
    noise = np.random.default_rng(0).integers(0, 256, REGION_BYTES, np.uint8)
    taken = Counter()
    for seed in range(320):
        operation = RandomOperation(seed)
        if bus_error(operation.kernel, reaches):
            continue
        segment = Segment(0, (operation.kernel, Stop(4)), frozenset())
        constants, weights, payback = np.zeros(REGION_BYTES, np.uint8), WeightStore(), Payback()
        payback.announce(ENDLESS)
        engine = Engine({CONSTANTS: constants, ARENA: ours}, weights, payback=payback)
        for _ in range(2 if seed % 4 == 0 else 1):
            constants[:], ours[:], theirs = operation.constants(), noise, noise.copy()
            assert engine.run(segment) is None
            assert Engine({CONSTANTS: constants, ARENA: theirs}, weights).run(segment) is None
            assert np.array_equal(ours, theirs), seed
        taken[type(operation.kernel.compute)] += engine.compiled_kernels
    assert len(taken) == 3 and min(taken.values()) > 30


def addition(ifm, ofm):
    kernel = RandomOperation(0).kernel
    output = replace(kernel.output, records=None, table=None)
    parts = {"shape": ofm.shape, "ifm": ifm, "ifm2": ifm, "ofm": ofm, "output": output}
    return replace(kernel, compute=Elementwise(ElementwiseMode.ADD), **parts)


def feature_map(base, stride_y=40, stride_x=20, stride_brick=None, region=ARENA):
    tiles = (Tile(base, 0, 0, 2, 2),)
    return FeatureMap(
        (2, 2, 20), np.dtype("i1"), 0, region, tiles, stride_y, stride_x, stride_brick
    )


@pytest.mark.parametrize(
    "outside",
    [
        feature_map(-1),
        feature_map(177),
        feature_map(1 << 32),
        feature_map(39, stride_y=-40),
        feature_map(0, stride_x=(1 << 31) - 1),
        feature_map(63, 32, 16, stride_brick=-64),
        feature_map(141, 32, 16, stride_brick=64),
        feature_map(0, region=5),
        replace(feature_map(0), tiles=(Tile(0, 0, 0, 1, 2),)),
    ],
)
def test_a_map_that_leaves_its_region_gets_no_kernel_even_if_nobody_checked_it(outside, runner):
    planner = Planner(Workspace({ARENA: np.zeros(256, np.uint8)}), runner)
    inside, nothing = feature_map(176), Parameters(None, None, None)
    assert planner.call_for(addition(inside, inside), nothing)
    assert planner.call_for(addition(outside, inside), nothing) is None
    assert planner.call_for(addition(inside, outside), nothing) is None


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 instructions")
def test_the_inner_loops_are_vector_instructions():
    assembly = target_machine().emit_assembly(compiled_module())
    assert "pmaddwd" in assembly and "pmuldq" in assembly
