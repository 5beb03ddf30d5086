"""Kernels that differ only in their addresses share their work, and nothing else changes."""

import numpy as np
import pytest

from firmware_model.tflm.writer import write_tflite
from npusim import Simulator
from npusim.arch.spec import TABLE_BYTES
from npusim.functional.engine import Engine
from npusim.program.accesses import Reach, extents
from npusim.program.operands import TABLE_REGION
from npusim.program.operations import Kernel
from npusim.program.weights import WeightStore
from npusim.soc.execution import Executor
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.support.timing import Kernels

NPUS = "ethos-u55-128", "ethos-u65-512", "ethos-u85-256"
SHAPE, MEMORY_BYTES, COUNT = (3, 4, 5), 4096, 60
SUB, GLOBAL_SCALE, TABLES = 2, 1 << 8, 0x103


def subtractions(npu, are_alike):
    """Each has four input tiles and a table, at random addresses. Some get a new table first."""
    rng, stream = np.random.default_rng(0), Kernels(npu)
    stream.feature_map("IFM", SHAPE, 0).feature_map("IFM2", SHAPE, 0)
    stream.feature_map("OFM", SHAPE, 0, flags=GLOBAL_SCALE).block((2, 2, 8))
    stream.set(IFM_WIDTH0_M1=1, IFM_HEIGHT0_M1=0, IFM_HEIGHT1_M1=1, OFM_SCALE=1)
    if "u85" in npu:
        stream.set(IFM_SCALE=1, IFM2_SCALE=1, ACTIVATION=4)
    else:  # the operands are swapped too
        stream.set(OPA_SCALE=1, OPB_SCALE=1, ACTIVATION=16, IFM2_BROADCAST=1 << 6)
    for number in range(COUNT):
        if number % 25 == 0:
            stream.dma((0, number), (TABLES, stream.spec.table_offset), 256).op("DMA_WAIT")
        for name in ("IFM_BASE0", "IFM_BASE1", "IFM_BASE2", "IFM_BASE3", "IFM2_BASE0", "OFM_BASE0"):
            stream.emit(name, int(rng.integers(16)) * 64 + int(rng.random() < 0.1) * 7)
        # An elementwise kernel ignores this register, and yet it makes each one a new pattern.
        stream.set(WEIGHT_LENGTH=0 if are_alike else number).op("ELEMENTWISE", SUB)
    return stream


def patterns(program):
    return {each.pattern for each in program.operations() if isinstance(each, Kernel)}


def memory_after(program):
    rng = np.random.default_rng(1)
    regions = {n: rng.integers(256, size=MEMORY_BYTES, dtype=np.uint8) for n in (0, 1)}
    regions[TABLE_REGION] = np.zeros(TABLE_BYTES, np.uint8)
    engine = Engine(regions, WeightStore())
    for _ in range(2):
        assert engine.run(program.entry) is None
    return regions[1].tolist()


@pytest.mark.parametrize("npu", NPUS)
def test_like_kernels_give_what_each_gives_when_it_is_worked_out_alone(npu):
    alike, apart = subtractions(npu, True), subtractions(npu, False)
    assert alike.timing() == apart.timing()
    shared, separate = alike.program(), apart.program()
    assert (len(patterns(shared)), len(patterns(separate))) == (1, COUNT)
    assert shared.operations() == separate.operations()
    assert memory_after(shared) == memory_after(separate)
    assert set(shared.entry.extents) == set(extents(shared.operations()))


def test_a_register_that_is_first_written_late_starts_a_new_pattern():
    stream = Kernels().pool((2, 2, 8)).op("POOL").set(IFM_PAD_TOP=1).op("POOL")
    first, second, padded, _ = stream.stop().program().operations()
    assert first.pattern is second.pattern is not padded.pattern
    assert padded.compute.window.is_padded


def test_a_late_kernel_of_a_pattern_can_be_the_one_that_leaves_its_region():
    stream = Kernels().feature_map("IFM", SHAPE, 0).feature_map("OFM", SHAPE, 0)
    for base in (0, 100, 141, 140):
        stream.set(OFM_BASE0=base).op("POOL")
    program = stream.stop().program()
    end = Executor(program, {1: Reach(200, True)}, None).execute().end
    assert end.offset == program.operations()[2].offset
    assert "bytes 141 to 201" in end.reason


def test_velas_transpose_by_hundreds_of_like_kernels_is_right(tmp_path):
    shapes = (1, 300, 3, 7), (1, 300, 7, 3)
    given, result = (tensor(shape, "int8", 0.1) for shape in shapes)
    path = tmp_path / "model.tflite"
    path.write_bytes(write_tflite(single("TRANSPOSE", [given, constant([0, 1, 3, 2])], [result])))
    simulator = Simulator(path, npu="ethos-u55-128")
    [program] = simulator.workloads[0].programs
    assert len(program.operations()) > 300 > 5 > len(patterns(program))
    for seed in range(2):
        values = np.random.default_rng(seed).integers(-128, 128, shapes[0], np.int8)
        assert np.array_equal(simulator.infer([values])[0], values.swapaxes(2, 3))


def test_an_arg_max_is_one_layer_although_vela_names_no_source_for_it(tmp_path):
    inputs = [tensor((1, 4, 5, 21), "int8", 0.1), constant(3)]
    model = single("ARG_MAX", inputs, [tensor((1, 4, 5), "int32")], options("ArgMax", outputType=2))
    (tmp_path / "model.tflite").write_bytes(write_tflite(model))
    result = Simulator(tmp_path / "model.tflite", npu="ethos-u55-128").estimate()
    [layer] = result.layers
    assert (layer.operator, layer.cycles) == ("ARG_MAX", result.npu.active_cycles)
