"""The operators that keep samples from one inference to the next. Each row has its own."""

import numpy as np

from firmware_model.runtime.node import Kernel, Node, require
from firmware_model.tflm.kernels.signal.options import options, typed_option

_MOST_DELAYED_SAMPLES = 1 << 26  # far more than any board's memory holds


def delay(node: Node) -> Kernel:
    (source,), (output,), (length,) = node.inputs, node.outputs, options(node.operator, 1)
    size, rows = source.shape[-1], source.size // source.shape[-1]
    most = _MOST_DELAYED_SAMPLES // max(rows, 1)
    require(0 <= length <= most, f"delay_length is {length}, and must be from 0 to {most}")
    require(source.size == output.size, "the input and the output differ in size")
    held = np.zeros((rows, length), source.dtype)

    def kernel() -> None:
        line = np.hstack([held, source.reshape(rows, size)])
        output.flat[:], held[...] = line[:, :size], line[:, size:]

    return kernel


def framer(node: Node) -> Kernel:
    (source,), (output, valid) = node.inputs, node.outputs
    size, step, prefills = options(node.operator, 3)
    require(min(size, step) > 0, "frame_size and frame_step must be above 0")
    require(size >= step or not prefills, "prefill needs a frame_size of at least frame_step")
    rows, (count, rest) = source.size // source.shape[-1], divmod(source.shape[-1], step)
    require(not rest, "the input's rows are not a multiple of frame_step")
    require(output.size == rows * count * size, "the output is not one frame for each step")
    frames = output.reshape(rows, count, size)
    held = np.zeros((rows, size - step if prefills else 0), source.dtype)

    def kernel() -> None:
        nonlocal held
        valid.fill(True)
        for number, arrived in enumerate(np.hsplit(source.reshape(rows, -1), count)):
            held = np.hstack([held, arrived])
            if held.shape[1] >= size:
                frames[:, number], held = held[:, :size], held[:, step:]
            else:
                valid.fill(False)

    return kernel


def stacker(node: Node) -> Kernel:
    (source,), (output, valid) = node.inputs, node.outputs
    channels, before, after, step = options(node.operator, 4)
    count = before + 1 + after
    require(min(before, after) >= 0, "a context is negative")
    require(0 < step <= count, f"stacker_step is {step}, and must be from 1 to {count}")
    fits = 0 < channels <= source.size and count * channels <= output.size
    require(fits, "num_channels and the contexts do not fit its tensors")
    held, copies = np.zeros(0, source.dtype), before + 1  # the first frame is its own past

    def kernel() -> None:
        nonlocal held, copies
        held, copies = np.append(held, np.tile(source.ravel()[:channels], copies)), 1
        valid.fill(is_full := held.size == count * channels)
        if is_full:
            output.flat[: held.size] = held
            held = held[step * channels :]

    return kernel


def overlap_add(node: Node) -> Kernel:
    (source,), (output,), step = node.inputs, node.outputs, typed_option(node)
    require(source.ndim >= 2, "the input is not rows of frames")
    count, size = source.shape[-2:]
    rows = source.size // (count * size)
    require(0 < step <= size, f"frame_step is {step}, and must be from 1 to {size}")
    require(output.size == rows * count * step, "the output is not one step for each frame")
    frames, steps = source.reshape(rows, count, size), output.reshape(rows, count, step)
    held = np.zeros((rows, size), source.dtype)

    def kernel() -> None:
        for number in range(count):
            if source.dtype.kind == "f":
                sums = held + frames[:, number]
            else:
                sums = np.clip(held.astype(np.int32) + frames[:, number], -(2**15), 2**15 - 1)
            steps[:, number], held[:, : size - step] = sums[:, :step], sums[:, step:]

    return kernel
