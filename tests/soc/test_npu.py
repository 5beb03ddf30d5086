"""Streams made by hand, through the driver, the registers and the interrupt."""

import re
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from npusim import BadInput, Network, NpusimError, Simulator
from npusim.config.limits import Limits
from tests.support.boards import run_model, run_stream
from tests.support.streams import Stream

COUNTING = np.arange(256, dtype=np.uint8)
U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"


def copy(npu=U55):
    stream = Stream(npu).feature_map("IFM", (2, 4, 4), 0, "uint8")
    return stream.feature_map("OFM", (2, 4, 4), 128, "uint8", flags=256).set(OFM_SCALE=1)


def output(outcome):
    assert outcome.failure is None
    return outcome.inference.outputs[0]


def status_line(outcome):
    found = re.search(
        r"E: NPU status=0x(\w{8}), qread=(\d+), cmd_end_reached=0 \(", outcome.inference.uart
    )
    return int(found[1], 16), int(found[2])


def with_constant(model, index, data):
    graph = model.subgraphs[0]
    tensors = list(graph.tensors)
    tensors[index] = replace(tensors[index], data=bytes(data), shape=(len(data),))
    return replace(model, subgraphs=(replace(graph, tensors=tuple(tensors)),))


@pytest.mark.parametrize("npu", [U55, U65, U85])
def test_a_negative_stride_mirrors(npu):
    stream = copy(npu).set(OFM_BASE0=128 + 12, OFM_STRIDE_X=-4).op("POOL", 0).stop()
    mirrored = COUNTING[:32].reshape(2, 4, 4)[:, ::-1]
    assert output(run_stream(stream, COUNTING))[128:160].tolist() == mirrored.ravel().tolist()


def test_bricks_hold_sixteen_channels_and_their_padding_is_left_alone():
    stream = Stream().feature_map("IFM", (1, 2, 18), 0, "uint8")
    stream.feature_map("OFM", (1, 2, 18), 128, "uint8", flags=1 << 6).set(
        OFM_STRIDE_X=16, OFM_STRIDE_C=32
    )
    stored = output(run_stream(stream.op("POOL", 0).stop(), COUNTING))[128:192].reshape(2, 2, 16)
    assert stored[0].tolist() == [list(range(16)), list(range(18, 34))]
    assert stored[1, :, :3].tolist() == [[16, 17, 162], [34, 35, 178]]


def test_a_two_dimensional_dma_on_u65_skips_between_rows():
    stream = Stream(U65).set(DMA0_SIZE0=3, DMA0_SKIP0=14).dma((1, 0), (1 | 1 << 9, 128), 2).stop()
    assert output(run_stream(stream, COUNTING))[128:176].reshape(3, 16)[:, :3].tolist() == [
        [0, 1, 130],
        [2, 3, 146],
        [4, 5, 162],
    ]


@pytest.mark.parametrize("scale", [1, 2 << 32 | 1])
def test_an_average_on_u85_ignores_the_output_scale(scale):
    stream = copy(U85).feature_map("OFM", (1, 1, 4), 128, "uint8", flags=256)
    stream.set(KERNEL_HEIGHT_M1=1, KERNEL_WIDTH_M1=1, OFM_SCALE=scale).op("POOL", 1).stop()
    assert output(run_stream(stream, COUNTING))[128:132].tolist() == [10, 11, 12, 13]


def test_32_bit_operands_on_u85_are_not_scaled():
    stream = Stream(U85).set(OFM_SCALE=1, IFM_SCALE=4, IFM2_SCALE=4)
    for prefix, base in (("IFM", 0), ("IFM2", 16), ("OFM", 128)):
        stream.feature_map(prefix, (1, 1, 4), base, "int32")
    outcome = run_stream(stream.op("ELEMENTWISE", 1).stop(), np.arange(64, dtype=np.int32))
    assert output(outcome).view(np.int32)[32:36].tolist() == [4, 6, 8, 10]


def test_a_table_is_read_again_when_a_dma_replaces_it():
    stream, tables = copy().set(ACTIVATION=16), bytes(255 - COUNTING) + bytes(COUNTING // 2)
    for number in range(2):
        stream.dma((0, 256 * number), (0x103, stream.spec.table_offset), 256).op("DMA_WAIT")
        stream.set(OFM_BASE0=128 + 32 * number).op("POOL", 0).op("KERNEL_WAIT")
    result = output(run_stream(stream.stop(), COUNTING, tables))
    assert result[128:192].tolist() == [*(255 - COUNTING[:32]), *(COUNTING[:32] // 2)]


@pytest.mark.parametrize("npu", [U55, U85])
def test_a_bad_opcode_is_a_parse_error(npu):
    stream = copy(npu).op("POOL", 0)
    stream.data += b"\x04\x00\x00\x00"
    end = len(stream.data)
    outcome = run_stream(stream.stop())
    assert status_line(outcome) == (0x10, end)
    assert [line.split(" (")[0] for line in outcome.inference.uart.splitlines() if line][::2] == [
        "E: NPU error(s) occured during inference.",
        "Node ethos-u",
    ]
    assert (
        "E: Invoke failed for inference: job=job (inference_process.cpp:156)"
        in outcome.inference.uart
    )
    assert outcome.inference.outputs == []
    assert outcome.inference.latency_ms is None


@pytest.mark.parametrize("computes", [True, False])
@pytest.mark.parametrize(
    ("registers", "status"),
    [
        ({"IFM_BASE0": 240}, 0x1004),
        ({"OFM_BASE0": 240}, 0x8004),
        ({"IFM_STRIDE_Y": -16}, 0x1004),
        ({"IFM_REGION": 7}, 0x1004),
        ({"IFM_REGION": 0}, 0x1804),
        ({"OFM_REGION": 0, "OFM_BASE0": 0, "OFM_STRIDE_Y": 0}, 0x8804),
    ],
)
def test_a_bus_error_names_its_channel_and_port(registers, status, computes):
    outcome = run_stream(copy().set(**registers).op("POOL", 0).stop(), computes=computes)
    assert status_line(outcome)[0] == status
    assert "bus error" in outcome.failure


def test_corrupt_weights_are_a_weight_decoder_fault():
    stream = copy().set(WEIGHT_LENGTH=64, SCALE_LENGTH=48).op("CONV").stop()
    assert status_line(run_stream(stream, constants=bytes(64)))[0] == 0x80


def test_a_branch_out_of_the_stream_is_a_branch_fault():
    assert status_line(run_stream(Stream(U85).op("BRANCH", 4000).stop()))[0] == 0x200


def test_an_endless_branch_is_refused():
    with pytest.raises(BadInput, match=r"limits\.stream_steps"):
        run_stream(Stream(U85).op("BRANCH", 0).stop())


def test_a_stop_before_the_end_fails():
    assert status_line(run_stream(Stream().stop().stop())) == (0xFFFF0000, 4)


def test_the_driver_names_each_field_that_does_not_match():
    uart = run_model(Stream("ethos-u65-512").stop().model(), U55).inference.uart
    assert uart.startswith(
        "E: NPU config mismatch. npu.product=0, optimizer.product=1 "
        "(ethosu_device_u55_u65.c:352)\r\n"
        "E: NPU config mismatch. npu.macs_per_cc=7, optimizer.macs_per_cc=9"
    )
    assert "E: Failed to invoke inference." in uart


def test_the_driver_prints_counts_of_ports_and_the_logarithm_of_the_macs():
    uart = run_model(Stream("ethos-u85-128").stop().model(), "ethos-u85-2048").inference.uart
    assert "npu.macs_per_cc=11, optimizer.macs_per_cc=7" in uart
    assert "npu.num_axi_ext=2, optimizer.num_axi_ext=1" in uart
    assert "npu.num_axi_sram=4, optimizer.num_axi_sram=2" in uart


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: b"XOP1" + p[4:], "is not correct, expected 31504f43"),
        (lambda p: p + b"\0", "not a multiple of 4"),
        (lambda p: p[:16] + b"\x09" + p[17:], "UNSUPPORTED driver_action_command: 9"),
        (lambda p: p[:16] + p[20:], "not aligned to 16 bytes"),
        (
            lambda p: p[:15] + b"\x20" + p[16:],
            "NPU arch mismatch. npu.arch=1.1.0, optimizer.arch=2.1.0",
        ),
        (lambda p: p[:30] + b"\xff" + p[31:], "NPU status=0x00000804, qread=0"),
    ],
)
def test_the_driver_refuses_a_bad_payload(change, message):
    stream = Stream().stop()
    outcome = run_model(with_constant(stream.model(), 0, change(stream.payload())), U55)
    assert message in outcome.inference.uart
    assert outcome.failure


@pytest.mark.parametrize("npu", ["ethos-u55-32", "ethos-u65-512", "ethos-u85-1024"])
def test_flipped_bits_give_a_result_a_fault_or_a_refusal(npu, rounds=60):
    layers = [
        {"type": "conv", "filters": 20, "kernel": 3},
        {"type": "depthwise", "kernel": 2, "activation": "tanh"},
        {"type": "resize", "factor": 2},
        {"type": "average_pool", "kernel": 3, "stride": 3, "padding": "same"},
        {"type": "softmax"},
    ]
    model = Simulator(Network(input=[5, 4, 3], layers=layers), npu=npu).workloads[0].model
    graph, random, ends = model.subgraphs[0], Random(npu), set()
    for _ in range(rounds):
        index = graph.operators[0].inputs[random.random() < 0.2]
        data = bytearray(graph.tensors[index].data)
        for _ in range(random.randint(1, 3)):
            data[random.randrange(len(data))] ^= 1 << random.randrange(8)
        try:
            limits = Limits(memory_mib=1, block_jobs=5000)
            ends.add(bool(run_model(with_constant(model, index, data), npu, limits=limits).failure))
        except NpusimError:
            ends.add("refused")
    assert ends >= {True, False}
