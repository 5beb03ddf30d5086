"""Padding as large as the kernel, which is sometimes a fault of Vela and often not."""

import pytest

import npusim
from npusim.models import vela_faults as known
from npusim.simulator.findings.miscompiles import known_miscompiles
from tests.support.builds import saved
from tests.support.streams import Stream
from tests.support.tosa import Graph, typed
from tests.support.vela_faults import reducing


def miscompiles(path):
    [workload] = npusim.Simulator(path).workloads
    return [finding.detail for finding in known_miscompiles(workload)]


def pointwise(operation, stored, rows, padding):
    """A 1x1 kernel that gives one column, from the first column of an input of shape `stored`."""
    stream = Stream().feature_map("IFM", stored, 0).feature_map("OFM", (rows, 1, 8), 128)
    stream.set(IFM_PAD_BOTTOM=padding, WEIGHT_LENGTH=16, SCALE_LENGTH=80, OFM_SCALE=1)
    return stream.op(*operation).stop().model(constants=bytes(96))


@pytest.mark.parametrize(
    ("operation", "stored", "padding", "fault"),
    [
        (["CONV"], (4, 4, 8), 12, known.MISLAID_ROWS),
        (["CONV"], (4, 1, 8), 12, None),
        (["POOL", 1], (4, 1, 8), 12, known.POOLED_PADDING),
        (["POOL", 1], (16, 1, 8), 0, None),
    ],
)
def test_a_stream_gives_itself_away(operation, stored, padding, fault, tmp_path):
    details = miscompiles(saved(tmp_path, pointwise(operation, stored, 16, padding)))
    assert [fault.cause in detail for detail in details] == [True] * bool(fault)


def test_a_reduction_that_pools_padding_is_found_without_its_source(tmp_path):
    source = saved(tmp_path, reducing("REDUCE_MAX", (30, 8), [1], keeps=False))
    build = saved(tmp_path, npusim.Simulator(source).workloads[0].binary, "build.tflite")
    assert [known.DROPPED_AXIS.cause in detail for detail in miscompiles(build)] == [True]


def test_large_padding_that_the_graph_asks_for_is_no_fault(tmp_path):
    g = Graph()
    column, zero = g.input("1x4x1x8xi8"), g.const("1xi8", 0)
    operands = [column, g.const("8x1x1x8xi8", low=-127), g.const("8xi32", [0] * 8), zero, zero]
    window = "pad = array<i64: 0, 12, 0, 0>, stride = array<i64: 1, 1>, "
    window += "dilation = array<i64: 1, 1>, acc_type = i32"
    padded = g.op("conv2d", operands, typed([1, 16, 1, 8], "i32"), window)
    window = "kernel = array<i64: 11, 11>, stride = array<i64: 8, 8>, "
    window += "pad = array<i64: 5, 5, 5, 5>, nan_mode = #tosa.nan_mode<PROPAGATE>"
    in_pieces = g.op("max_pool2d", [g.input("1x17x17x8xi8")], "1x3x3x8xi8", window)
    assert npusim.check(g.write([padded, in_pieces], tmp_path), npu="ethos-u85-256").passed
