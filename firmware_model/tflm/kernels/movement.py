"""The commonest operators that move elements and change none."""

import numpy as np

from firmware_model.runtime.model import COPY
from firmware_model.runtime.node import Kernel, Node, require


def copy_bytes(node: Node) -> Kernel:
    source, output = (a.reshape(-1).view(np.uint8) for a in (node.inputs[0], node.outputs[0]))
    require(source.size == output.size, "the input and the output differ in size")
    return lambda: np.copyto(output, source)


def pad(node: Node) -> Kernel:
    (source, paddings, *value), (output,) = node.inputs, node.outputs
    require(source.dtype == output.dtype, "the input and the output differ in type")
    quantization = node.output_tensor().quantization
    zero = quantization.zero_point if quantization and output.dtype.kind != "f" else 0

    def kernel() -> None:
        require(paddings.min(initial=0) >= 0, "a padding is negative")
        axes = list(zip(paddings.tolist(), source.shape, strict=True))
        padded = tuple(before + size + after for (before, after), size in axes)
        require(padded == output.shape, "the paddings do not give the output's shape")
        kept = source.copy()  # a compiler's plan may overlap the two
        output[...] = value[0].item() if value and value[0].size else zero
        output[tuple(slice(before, before + size) for (before, _), size in axes)] = kept

    return kernel


KERNELS = {
    **dict.fromkeys((COPY, "RESHAPE", "SQUEEZE", "EXPAND_DIMS"), copy_bytes),
    **dict.fromkeys(("PAD", "PADV2"), pad),
}
