"""Models that take each of the ways in which TFLite Micro asks its arena for memory."""

from dataclasses import replace
from random import Random

import numpy as np
from flatbuffers import flexbuffers

from firmware_model.runtime.model import ETHOS_U, Model, Operator, Subgraph
from tests.firmware_model.tflm import graphs
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.firmware_model.tflm.operators import Cases

SAME, VALID = 0, 1
TYPE_CODES = {"float32": 0, "int32": 2, "int16": 7}


def with_int4_weights(model):
    (graph,) = model.subgraphs
    source, weights, *rest = graph.tensors
    return Model((replace(graph, tensors=(source, replace(weights, stored_as="int4"), *rest)),))


def convolution(dtype, source, taps, outputs, stride=1, dilation=1, padding=SAME, each=False):
    """With `each`, it is depthwise."""
    batches, *sizes, channels = source
    reaches = [1 if padding == SAME else (count - 1) * dilation + 1 for count in taps]
    sizes = [(size - reach) // stride + 1 for size, reach in zip(sizes, reaches, strict=True)]
    fields = {"strideH": stride, "strideW": stride, "padding": padding}
    fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
    if each:
        table = options("DepthwiseConv2D", depthMultiplier=outputs // channels, **fields)
        name, weights, axis = "DEPTHWISE_CONV_2D", (1, *taps, outputs), 3
    else:
        table = options("Conv2D", **fields)
        name, weights, axis = "CONV_2D", (outputs, *taps, channels), 0
    return Cases(dtype, 0).weighted(name, source, weights, axis, (batches, *sizes, outputs), table)


def transposed(dtype, source, taps, outputs, strides):
    cases, (batches, height, width, channels) = Cases(dtype, 0), source
    given, weights = cases.activation(source), cases.weights((outputs, *taps, channels), 0)
    shape = batches, height * strides[0], width * strides[1], outputs
    inputs = [constant(shape), weights, given, cases.bias(given, weights, outputs)]
    table = options("TransposeConv", strideH=strides[0], strideW=strides[1])
    return single("TRANSPOSE_CONV", inputs, [cases.activation(shape, 3)], table)


def dense(dtype, rows, depth, units, axis=None):
    table = options("FullyConnected", keepNumDims=True)
    shapes = (*rows, depth), (units, depth), axis, (*rows, units)
    return Cases(dtype, 0).weighted("FULLY_CONNECTED", *shapes, table)


def custom(name, inputs, outputs, **settings):
    return single(name, inputs, outputs, custom_options=bytes(flexbuffers.Dumps(settings)))


def fft(name, dtype, length):
    shapes = [(2, length), (2, length + 2)][:: 1 if name == "SignalRfft" else -1]
    source, output = (tensor(shape, dtype) for shape in shapes)
    return custom(name, [source], [output], T=TYPE_CODES[dtype], fft_length=length)


def signal_models():
    audio, bands, valid = tensor((3, 160), "int16"), tensor((40,), "uint32"), tensor((), "bool")
    features, table = tensor((40,), "int16"), constant(np.zeros(41), "int16")
    sums, bits = tensor((40,), "uint64"), tensor((), "int32")
    subtraction = dict.fromkeys(
        (
            "alternate_one_minus_smoothing", "alternate_smoothing", "clamping",
            "min_signal_remaining", "one_minus_smoothing", "smoothing", "smoothing_bits",
            "spectral_subtraction_bits",
        ),
        1,
    )  # fmt: skip
    contexts = {"stacker_left_context": 3, "stacker_right_context": 2, "stacker_step": 1}
    framing = {"frame_size": 400, "frame_step": 160, "prefill": False}
    frames = tensor((3, 1, 400), "int16")
    models = [
        custom("SignalDelay", [audio], [audio], delay_length=77),
        custom("SignalEnergy", [features], [bands], end_index=20, start_index=0),
        custom("SignalFftAutoScale", [features], [features, bits]),
        custom("SignalFilterBank", [bands, *[table] * 5], [sums], num_channels=40),
        custom("SignalFilterBankLog", [bands], [features], input_correction_bits=3, output_scale=9),
        custom("SignalFilterBankSquareRoot", [sums, bits], [bands]),
        custom(
            "SignalFilterBankSpectralSubtraction",
            [bands],
            [bands, bands],
            num_channels=40,
            **subtraction,
        ),
        custom("SignalFramer", [audio], [frames, valid], **framing),
        custom("SignalOverlapAdd", [frames], [audio], T=TYPE_CODES["int16"], frame_step=160),
        custom("SignalPCAN", [bands, bands, table], [bands], snr_shift=6),
        custom(
            "SignalStacker",
            [features],
            [tensor((240,), "int16"), valid],
            num_channels=40,
            **contexts,
        ),
        custom("SignalWindow", [features, table], [features], shift=12),
    ]
    transforms = {
        f"{name} {dtype}": fft(name, dtype, length)
        for name in ("SignalRfft", "SignalIrfft")
        for dtype, length in (("int16", 512), ("int32", 250), ("float32", 128))
    }
    return {model.subgraphs[0].operators[0].name: model for model in models} | transforms


def decode(method):
    """Methods 0 to 2 are a look-up table, Huffman codes and pruning."""
    header = constant([method, 1, 0, 0, 1, 4, 16, *[0] * 41], "uint8")
    output = tensor((24, 10), "int8", [0.1] * 24, 3)
    return single("TFLM_DECODE", [constant(np.zeros(120), "uint8"), header], [output])


def npu_host_npu(fast_bytes):
    """Two NPU operators with a host operator between them, planned offline as Vela does."""

    def at(offset, size_bytes):
        return tensor((size_bytes,), "int8", 0.1, arena_offset=offset)

    blob = constant(np.zeros(32), "uint8")
    tensors = blob, blob, at(0, 3000), at(0, fast_bytes), at(0, 1000), at(1008, 500)
    tensors += at(0, 500), at(512, 10), at(528, 20)
    operators = (
        Operator(ETHOS_U, (0, 1, 2, 3, 4), (5,), custom_options=b"\1\4\1"),
        Operator("ELU", (5,), (6,)),
        Operator(ETHOS_U, (0, 1, 2, 3, 6), (7, 8), custom_options=b"\1\4\1"),
    )
    return Model((Subgraph(tensors, operators, (4,), (7, 8)),))


def with_unused_tensors(model):
    main, *others = model.subgraphs
    unused = tensor((3000,), "int8"), tensor((2000,), "int8")
    return Model((replace(main, tensors=main.tensors + unused), *others))


def tangle(seed, count=22):
    """Concatenations of earlier tensors, so that sizes and lifetimes vary."""
    random = Random(seed)
    tensors, operators = [tensor((size,), "float32") for size in (3, 50, 17)], []
    for output in range(3, 3 + count):
        inputs = random.randrange(output), random.randrange(output)
        tensors.append(tensor((sum(tensors[index].shape[0] for index in inputs),), "float32"))
        operators.append(Operator("CONCATENATION", inputs, (output,), options("Concatenation")))
    unread = set(range(len(tensors))) - {i for operator in operators for i in operator.inputs}
    return Model((Subgraph(tuple(tensors), tuple(operators), (0, 1, 2), tuple(sorted(unread))),))


def special_models():
    """What the models of single operators in `Cases` leave out."""
    image, row, grey = (1, 9, 9, 20), (1, 1, 30, 8), (1, 12, 10, 1)
    truth, history = tensor((4, 5), "bool"), tensor((1, 5, 1, 8), "int8", 0.1)
    return signal_models() | {
        "conv 1x1": convolution("int8", image, (1, 1), 7, stride=2),
        "conv 1xN": convolution("int8", row, (1, 5), 6),
        "conv 1xN, odd padding": convolution("int8", row, (1, 9), 6, stride=2),
        "conv 1xN, mostly padding": convolution("int8", (1, 1, 3, 8), (1, 9), 6),
        "conv dilated": convolution("int8", image, (3, 3), 5, dilation=2, padding=VALID),
        "conv int4": with_int4_weights(convolution("int8", image, (3, 3), 5)),
        "depthwise 5x5": convolution("int8", image, (5, 5), 20, each=True),
        "depthwise dilated": convolution("int8", image, (3, 3), 20, dilation=2, each=True),
        "depthwise doubled": convolution("int8", image, (3, 3), 40, each=True),
        "depthwise of one channel": convolution("int8", grey, (5, 4), 8, each=True),
        "depthwise int4": with_int4_weights(convolution("int8", image, (3, 3), 20, each=True)),
        "transposed in reverse": transposed("int8", image, (3, 3), 6, (2, 2)),
        "transposed, wide stride": transposed("int8", image, (2, 2), 6, (4, 3)),
        "dense as 1x1": dense("int8", (1, 3), 40, 100),
        "dense, many channels": dense("int8", (1,), 8, 1000, axis=0),
        "dense int4": with_int4_weights(dense("int8", (1,), 40, 100)),
        "REDUCE_ALL": single(
            "REDUCE_ALL", [truth, constant([1])], [tensor((4,), "bool")], options("Reducer")
        ),
        "LOGICAL_AND": single("LOGICAL_AND", [truth, truth], [truth]),
        "CIRCULAR_BUFFER": single(
            "CIRCULAR_BUFFER", [replace(history, shape=(1, 1, 1, 8))], [history]
        ),
        **{f"decode {method}": decode(method) for method in range(3)},
        "loop": graphs.counting_loop(),
        "branch": graphs.branch(),
        "delay line": graphs.delay_line(),
        "running sum": graphs.running_sum(),
        "tangle": tangle(0),
        "unused tensors": with_unused_tensors(tangle(1, count=3)),
        "two NPU operators": npu_host_npu(fast_bytes=0),
        "two NPU operators, fast scratch": npu_host_npu(fast_bytes=50_000),
    }


def arena_models():
    return special_models() | {
        f"{name} {dtype}": build()
        for dtype in ("int8", "int16", "float32")
        for name, build in Cases(dtype, 0).models().items()
    }
