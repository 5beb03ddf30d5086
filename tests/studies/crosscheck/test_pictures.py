"""Pictures that the board prepares in its own way, and outputs that its cache hides."""

import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import npusim
from firmware_model.runtime.arena import plan_arena
from firmware_model.runtime.model import Model, Operator
from tests.firmware_model.tflm.graphs import tensor
from tests.support.builds import saved
from tests.support.printed_logs import printed

HEIGHT, WIDTH = 8, 6
PICTURE = np.random.default_rng(0).integers(0, 256, (20, 27, 3), np.uint8)


@pytest.fixture
def bench(bench_of, camera, tmp_path):
    """A compiled model spares each mismatch the start of LiteRT."""
    return bench_of(saved(tmp_path, npusim.Simulator(camera).workloads[0].binary, "flashed.tflite"))


def nearest(pixels, height=HEIGHT, width=WIDTH):
    rows, columns, _ = pixels.shape
    return np.array(
        [
            [pixels[y * rows // height, x * columns // width] for x in range(width)]
            for y in range(height)
        ]
    )


def fixed_point(pixels, start):
    """Bilinear in 14 bits, one pixel at a time, as firmware does it."""

    def blend(first, second, place):
        share = place & 0x3FFF
        return (first.astype(int) * (0x4000 - share) + second.astype(int) * share + 0x2000) >> 14

    rows, columns, _ = pixels.shape
    result = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for y, x in np.ndindex(HEIGHT, WIDTH):
        down, across = (
            start + y * (rows * 0x4000 // HEIGHT),
            start + x * (columns * 0x4000 // WIDTH),
        )
        near = pixels[down >> 14 :, across >> 14 :]
        result[y, x] = blend(blend(*near[0, :2], across), blend(*near[1, :2], across), down)
    return result


def check(bench, picture, boards):
    Image.fromarray(picture).save(path := bench.folder / "picture.png")
    log = bench.log((boards.astype(np.uint8) ^ 0x80).view(np.int8)[None])
    return bench.check(log, options=["--input", path])


@pytest.mark.parametrize(
    ("boards", "words"),
    [
        (nearest(PICTURE), "picture resized by nearest neighbour"),
        (fixed_point(PICTURE[:, 6:21], 0), "centre and then resized by Edge Impulse's"),
        (fixed_point(PICTURE, 0x2000), "picture resized by the bilinear interpolation of Alif's"),
        (np.pad(nearest(PICTURE, 4), ((2, 2), (0, 0), (0, 0))), "letterboxed"),
        (PICTURE[6:14, 10:16], "centre without resizing"),
    ],
)
def test_a_boards_own_resize_is_named(bench, boards, words):
    verdict = check(bench, PICTURE, boards)
    assert verdict.causes == ["picture-resize"] and words in verdict.diagnosis["picture-resize"]


def test_a_board_that_also_rounds_in_its_own_way_is_explained(bench):
    def quantised(pixels):
        return np.minimum(np.round((pixels / 127.5 - 1) * 128), 127) + 128

    detail = check(bench, PICTURE, quantised(nearest(PICTURE))).diagnosis["picture-resize"]
    assert "nearest neighbour, from each pixel's corner, with its pixels scaled to -1" in detail
    small = nearest(PICTURE)
    assert "no fault" in check(bench, small, quantised(small)).diagnosis["pixel-scale"]


def test_a_resize_is_found_together_with_another_mistake(bench):
    verdict = check(bench, PICTURE, nearest(PICTURE)[..., ::-1])
    assert verdict.causes == ["channel-order", "picture-resize"]


def test_another_range_or_format_of_pixels_is_named(bench):
    small, scale = PICTURE[:HEIGHT, :WIDTH], bench.board().inputs[0].quantization.scale
    assert check(bench, small, small).is_clean
    assert "RGB565" in check(bench, small, small & [0xF8, 0xFC, 0xF8]).diagnosis["pixel-scale"]
    halved = np.minimum(np.floor(small / 255 / scale + 0.5), 127) + 128
    assert "scaled to 0 to 1" in check(bench, small, halved).diagnosis["pixel-scale"]


def test_a_resize_that_is_not_known_stays_unexplained(bench):
    verdict = check(bench, PICTURE, PICTURE[3:11, 1:7])
    assert not verdict.causes and "other resizes and crops" in verdict.json["ruled_out"]
    assert "resized here" in verdict.notes["inputs"]


def with_output(array, address, print_bytes=512):
    log = printed("core-22.11", [array], print_bytes=print_bytes).decode()
    return re.sub(r".*cycle.*\n", "", log.replace("31000000", f"{address:08x}"))


@pytest.mark.parametrize(
    ("address", "stale", "value", "print_bytes", "words"),
    [
        (
            0x10,
            slice(0, 16),
            0,
            512,
            "one 32-byte cache line (bytes 0 to 15), which the output shares",
        ),
        (0x10, slice(0, 16), 0, 0, "(bytes 0 to 15)"),
        (0x10, slice(80, 100), 77, 512, "(bytes 80 to 99), which the output shares"),
        (0x00, slice(32, 96), 0, 512, "2 32-byte cache lines, which still hold old bytes"),
        (0x00, slice(32, 64), 77, 512, "(bytes 32 to 63), which still hold old bytes"),
        (0x00, slice(0, 16), 0, 512, None),
        (0x10, slice(3, 5), 77, 512, None),
    ],
)
def test_differences_that_fill_cache_lines_are_stale(
    bench, frame, address, stale, value, print_bytes, words
):
    (output,) = bench.board().infer([frame()])
    output[0, stale] = value
    verdict = bench.check(with_output(output, address, print_bytes), frame())
    assert verdict.causes == ["stale-output"] * bool(words)
    assert not words or words in verdict.diagnosis["stale-output"]


def test_stale_bytes_are_found_behind_a_host_operator(bench_of, camera, frame, tmp_path):
    graph = npusim.Simulator(camera, npu="none").workloads[0].model.subgraphs[0]
    (scores,), last = graph.outputs, len(graph.tensors)
    tensors = (*graph.tensors, tensor((1, 100), "float32"))
    operators = (*graph.operators, Operator("DEQUANTIZE", (scores,), (last,)))
    graph = replace(graph, tensors=tensors, operators=operators, outputs=(last,))
    bench = bench_of(saved(tmp_path, Model((graph,))))
    # Find what the CPU has in the place of the NPU's output, once it has written the input.
    board = bench.board()
    compiled = board.workloads[0].model.subgraphs[0]
    plan = plan_arena(board.workloads[0].model)
    arena = np.zeros(1 << 16, np.int8)
    arena[plan.subgraphs[0][compiled.inputs[0]].offset :][: frame().size] = frame().ravel()
    old = arena[plan.subgraphs[0][compiled.operators[-1].inputs[0]].offset :][:100]
    steps = graph.tensors[scores].quantization
    floats = ((old.astype(int) - steps.zero_point) * steps.scale).astype(np.float32)
    verdict = bench.check(with_output(floats[None], 0), frame())
    assert verdict.causes == ["stale-output"]
    assert "host's operators" in verdict.diagnosis["stale-output"]
