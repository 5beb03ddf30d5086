"""Find the convolutions of one row that CMSIS-NN gets wrong on a core with Helium.

The source is `arm_convolve_1_x_n_s8.c` in the CMSIS-NN that TFLite Micro pins in August 2026.
"""

from firmware_model.tflm.support.layer import Layer


def is_wrong(layer: Layer) -> bool:
    name, weights = layer.operator.name, layer.input_type(1)
    (_, rows, columns, channels), (_, height, width, depth) = (x.shape for x in layer.inputs[:2])
    if name == "DEPTHWISE_CONV_2D":  # With one input channel, it is run as a plain convolution.
        is_plain = channels == 1 < depth and weights == "int8"
    else:
        is_plain = depth == channels
    stride = int(layer.option("strideW"))
    is_one_row = rows == height == layer.option("dilationWFactor") == 1 < width
    if not (is_plain and is_one_row and stride * channels % 4 == 0):
        return False
    outputs = layer.output.shape[2]
    padding = (outputs - 1) * stride + width - columns  # negative if columns are left over
    if weights == "int4":  # That routine pads in another way, and has the same refusal.
        return padding < -1
    return misplaces_the_end(outputs, stride, padding)


def misplaces_the_end(outputs: int, stride: int, padding: int) -> bool:
    """The routine gathers the last windows from one column fewer than the filter's width.

    That is right only if the first of them has one column of padding. With one column left over it
    pads all the same, and with more it returns an error, which a release build ignores.
    """
    if padding <= 0:
        return padding < 0
    before, after = padding // 2, padding - padding // 2
    first_windows, last_windows = -(-before // stride), -(-after // stride)
    if first_windows + last_windows > outputs:
        return False  # the general routine takes over
    # Where the padding is uneven, it writes a column of it only for each window.
    return (after - 1) % stride != 0 or (before != after != last_windows)
