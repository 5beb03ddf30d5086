import pytest

from npusim import BadInput, Unsupported
from npusim.arch.registers import Status
from npusim.program.operands import Tile
from npusim.program.operations import Axis, Fault, PoolingMode
from tests.support.streams import Stream


def pooling(npu="ethos-u55-128"):
    return (
        Stream(npu).feature_map("IFM", (9, 9, 4), 0).feature_map("OFM", (4, 4, 4), 512, flags=256)
    )


def test_the_inputs_size_follows_from_the_output_and_the_kernel():
    stream = pooling().set(
        KERNEL_HEIGHT_M1=4, KERNEL_WIDTH_M1=2, KERNEL_STRIDE=0b10011, IFM_PAD_TOP=2
    )
    kernel, _ = stream.op("POOL", 0).stop().program().operations()
    assert kernel.compute.window.y == Axis(taps=3, stride=2, dilation=2, pad_before=2)
    assert kernel.ifm.shape == (3 * 2 + 5 - 2, 3 * 2 + 3, 4)


def test_four_tiles_restart_at_their_corners():
    tiles = {"OFM_WIDTH0_M1": 0, "OFM_HEIGHT0_M1": 0, "OFM_HEIGHT1_M1": 2}
    stream = pooling().set(**tiles, OFM_BASE1=1, OFM_BASE2=2, OFM_BASE3=3).op("POOL", 0)
    assert stream.program().operations()[0].ofm.tiles == (
        Tile(512, 0, 0, 1, 1),
        Tile(1, 0, 1, 3, 3),
        Tile(2, 1, 0, 3, 1),
        Tile(3, 3, 1, 1, 3),
    )


def test_an_average_divides_only_where_there_is_padding():
    stream = pooling().set(KERNEL_WIDTH_M1=1).op("POOL", 1).set(IFM_PAD_LEFT=1).op("POOL", 1)
    unpadded, padded, _ = stream.stop().program().operations()
    assert (unpadded.compute.mode, padded.compute.mode) == (PoolingMode.SUM, PoolingMode.AVERAGE)


def test_a_u85_mode_is_a_parse_error_on_u55():
    [fault] = pooling().op("ELEMENTWISE", 0x21).stop().program().operations()
    assert isinstance(fault, Fault)
    assert fault.status is Status.PARSE_ERROR


def test_what_is_not_modelled_is_refused_with_its_offset_and_field():
    stream = pooling("ethos-u85-128").set(IFM_PRECISION=1 << 14)
    with pytest.raises(Unsupported, match=f"offset {len(stream.data)}: IFM_PRECISION"):
        stream.op("POOL", 0).program()


def test_an_operation_of_absurd_size_is_refused():
    huge = dict.fromkeys(("OFM_HEIGHT_M1", "OFM_WIDTH_M1", "OFM_DEPTH_M1"), 0xFFFF)
    with pytest.raises(BadInput, match=r"limits\.memory_mib"):
        pooling().set(**huge).op("POOL", 0).program()


def test_region_sizes_are_what_the_stream_reaches():
    stream = pooling().op("POOL", 0).dma((0, 32), (2, 16), 48).stop()
    assert stream.program().region_sizes == {0: 80, 1: 512 + 64, 2: 64}
