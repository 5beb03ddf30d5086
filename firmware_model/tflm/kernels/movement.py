"""The commonest operators that move elements and change none."""

from firmware_model.runtime.node import Kernel, Node, copy_bytes, require
from firmware_model.tflm.schema import RESHAPES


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
    **dict.fromkeys(RESHAPES, copy_bytes),
    **dict.fromkeys(("PAD", "PADV2"), pad),
}
