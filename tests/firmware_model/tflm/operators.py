"""A model for each operator of TFLite Micro, with seeded scales, weights and inputs."""

from dataclasses import replace
from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from tests.firmware_model.tflm.graphs import constant, options, random_values, single, tensor

MAP = (1, 8, 8, 16)
POSITIVE_ONLY = {"SQRT", "RSQRT", "LOG"}


class Cases:
    """With `binary_scales`, each scale is a power of two, for which LiteRT has special paths.

    With `unequal`, operators that ignore quantisation get another for their output.
    """

    def __init__(self, dtype, seed, binary_scales=False, unequal=False):
        self.binary_scales, self.unequal = binary_scales, unequal
        self.dtype, self.rng = dtype, np.random.default_rng(seed)
        self.steps = 256 if dtype == "int16" else 1  # for each step of an int8 tensor

    def activation(self, shape=MAP, span=1.0):
        scale = span * self.rng.uniform(0.02, 0.06) / self.steps
        if self.binary_scales:
            scale = 2 ** np.round(np.log2(scale))
        zero_point = int(self.rng.integers(-30, 30)) if self.dtype == "int8" else 0
        return tensor(shape, self.dtype, scale, zero_point)

    def like(self, given, shape):
        return self.activation(shape) if self.unequal else replace(given, shape=shape)

    def bounded(self, int8, int16_scale, shape=MAP):
        """An output whose quantisation the operator dictates."""
        return tensor(shape, self.dtype, *(int8 if self.dtype == "int8" else (int16_scale,)))

    def weights(self, shape, axis=None, span=1.0):
        scale = span * self.rng.uniform(0.002, 0.004, 1 if axis is None else shape[axis])
        values = self.rng.integers(-127, 128, shape)
        if self.dtype == "float32":
            return constant(values * scale[0], "float32")
        return constant(values, "int8", scale, 0, axis or 0)

    def bias(self, source, weights, size, dtype=None):
        if self.dtype == "float32":
            return constant(self.rng.normal(size=size), "float32")
        scale = source.quantization.scale * np.array(weights.quantization.scales)
        dtype = dtype or ("int64" if self.dtype == "int16" else "int32")
        return constant(self.rng.integers(-3000, 3000, size), dtype, scale)

    def unary(self, name, output=None, table=None):
        return single(name, [self.activation()], [output or self.activation()], table)

    def root(self, name):
        source = self.activation()
        if self.dtype == "int8":
            source = tensor(MAP, "int8", source.quantization.scale, -128)
        return single(name, [source], [self.activation()])

    def binary(self, name, other=MAP, table=None, span=1.5, output=None):
        inputs = [self.activation(), self.activation(other)]
        return single(name, inputs, [output or self.activation(span=span)], table)

    def moved(self, name, shape, *constants, table=None, source=MAP):
        """An operator whose output has the quantisation of its input."""
        given = self.activation(source)
        inputs = [given, *map(constant, constants)]
        return single(name, inputs, [self.like(given, shape)], table)

    def alike(self, name, shape, table=None):
        given = self.activation()
        return single(name, [given, given], [self.like(given, shape)], table)

    def operands(self, name, around, shape=MAP):
        given = self.activation()
        return single(name, around(given), [self.like(given, shape)])

    def reduce(self, name, axes, shape, span=1.0):
        inputs = [self.activation(), constant(axes)]
        table = options("Reducer", keepDims=len(shape) == 4)
        return single(name, inputs, [self.activation(shape, span)], table)

    def weighted(self, name, source, shape, axis, output, table, bias_type=None):
        given, weights = self.activation(source), self.weights(shape, axis)
        bias = None if bias_type == "none" else self.bias(given, weights, output[-1], bias_type)
        return single(name, [given, weights, bias], [self.activation(output, 3)], table)

    def dense(self, axis=None, bias_type=None, **fields):
        table = options("FullyConnected", **fields)
        return self.weighted(
            "FULLY_CONNECTED", (32, 40), (24, 40), axis, (32, 24), table, bias_type
        )

    def transpose_conv(self, bias_type=None):
        given, weights, shape = self.activation(), self.weights((8, 3, 3, 16), 0), (1, 16, 16, 8)
        inputs = [constant(shape), weights, given, self.bias(given, weights, 8, bias_type)]
        table = options("TransposeConv", strideW=2, strideH=2, fusedActivationFunction=1)
        return single("TRANSPOSE_CONV", inputs, [self.activation(shape, 3)], table)

    def batch_matmul(self, **adjoints):
        inputs = [self.activation((4, 16, 16)), self.activation((4, 16, 16))]
        output = self.activation((4, 16, 16), 20)
        return single("BATCH_MATMUL", inputs, [output], options("BatchMatMul", **adjoints))

    def split(self):
        given = self.activation()
        halves = [self.like(given, (1, 8, 8, 8))] * 2
        return single("SPLIT", [constant(3), given], halves, options("Split", numSplits=2))

    def svdf(self, state_type):
        given, features, floats = (
            self.activation((2, 20)),
            self.weights((32, 20)),
            self.dtype == "float32",
        )
        timed = self.weights((32, 5))
        state = replace(self.activation((2, 160), 4), is_variable=True)
        if state_type == "int16" and not floats:
            timed = constant(self.rng.integers(-3000, 3000, (32, 5)), "int16", 1e-4)
            state = tensor((2, 160), "int16", 1e-3, is_variable=True)
        inputs = [given, features, timed, self.bias(state, timed, 16, "int32"), state]
        table = options("SVDF", rank=2, fusedActivationFunction=1)
        return single("SVDF", inputs, [self.activation((2, 16), 3)], table)

    def lstm(self, cell_scale, **fields):
        given, output = self.activation((3, 3, 10)), self.activation((3, 3, 24), 0.2)
        direct = [self.weights((24, 10)) for _ in range(4)]
        recurrent = [self.weights((24, 24)) for _ in range(4)]
        biases = [self.bias(given, weights, 24) for weights in direct]
        hidden = replace(output, shape=(3, 24), is_variable=True)
        cell_type = "float32" if self.dtype == "float32" else "int16"
        cell = tensor((3, 24), cell_type, cell_scale, is_variable=True)
        inputs = [given, *direct, *recurrent, *[None] * 3, *biases, None, None, hidden, cell]
        table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4, **fields)
        return single("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs + [None] * 4, [output], table)

    def detect(self, regular):
        settings = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 3}
        settings |= {
            "nms_score_threshold": 0.1,
            "nms_iou_threshold": 0.4,
            "use_regular_nms": regular,
        }
        settings |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
        anchors = constant(self.rng.uniform(0.1, 0.9, (200, 4)), "float32")
        inputs = [tensor((1, 200, 4), "float32"), tensor((1, 200, 4), "float32"), anchors]
        outputs = [tensor(shape, "float32") for shape in ((1, 10, 4), (1, 10), (1, 10), (1,))]
        packed = bytes(flexbuffers.Dumps(settings))
        return single("TFLite_Detection_PostProcess", inputs, outputs, custom_options=packed)

    def models(self):
        """For each case's name, what builds its model."""
        unary, binary, moved, p = self.unary, self.binary, self.moved, partial
        probability, truth = self.bounded((1 / 256, -128), 2**-15), tensor(MAP, "bool")
        unit = self.bounded((1 / 128, 0), 2**-15)
        pool = options("Pool2D", strideW=2, strideH=2, filterWidth=3, filterHeight=3)
        conv = options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=3)
        depthwise = options("DepthwiseConv2D", strideW=1, strideH=1, depthMultiplier=1)
        border, bordered = [[0, 0], [1, 2], [2, 1], [0, 0]], (1, 11, 11, 16)
        large, size = (1, 13, 19, 16), [13, 19]
        cases = {
            name: p(unary, name)
            for name in (
                "ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "NEG", "RELU", "RELU6",
                "ROUND", "SIN", "SQUARE", "ZEROS_LIKE",
            )
        }  # fmt: skip
        cases |= {name: p(self.root, name) for name in sorted(POSITIVE_ONLY)}
        for name in ("ADD", "SUB", "MUL", "DIV"):
            table = options(name.title())
            cases[name] = p(binary, name, MAP, table)
            cases[f"{name} broadcast"] = p(binary, name, (16,), table)
        for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
            cases[name] = p(binary, name, output=truth)
        for name in ("MEAN", "SUM"):
            span = 8 if name == "SUM" else 0.2
            cases[name] = p(self.reduce, name, [1, 2], (1, 1, 1, 16), span)
            cases[f"{name} of channels"] = p(self.reduce, name, [3], (1, 8, 8), span)
            cases[f"{name} same scale"] = p(moved, name, (1, 8, 16), [1], table=options("Reducer"))
        for name in ("REDUCE_MAX", "REDUCE_MIN"):
            cases[name] = p(moved, name, (1, 8, 8), [3], table=options("Reducer"))
        for name in ("ARG_MAX", "ARG_MIN"):
            table = options(name.title().replace("_", ""), outputType=2)
            inputs = [self.activation(), constant(3)]
            cases[name] = p(single, name, inputs, [tensor((1, 8, 8), "int32")], table)
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
                table = options(name.title().replace("_", ""), **flags)
                cases[" ".join([name, *flags])] = p(moved, name, large, size, table=table)
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
            cases[name] = p(moved, name, (1, 4, 4, 16), table=pool)
        for to, *quantization in (
            ("int8", 0.03, 3),
            ("int16", 3e-4),
            ("int32", 1e-5),
            ("uint8", 0.04, 120),
        ):
            cases[f"QUANTIZE to {to}"] = p(unary, "QUANTIZE", tensor(MAP, to, *quantization))
        convolve = p(self.weighted, "CONV_2D", MAP, (8, 3, 3, 16), 0, (1, 8, 8, 8), conv)
        convolve_each = p(self.weighted, "DEPTHWISE_CONV_2D", MAP, (1, 3, 3, 16), 3, MAP, depthwise)
        softmax = options("Softmax", beta=1.0)
        return cases | {
            "BATCH_MATMUL": self.batch_matmul,
            "BATCH_MATMUL adjoint": p(self.batch_matmul, adjX=True, adjY=True),
            "BROADCAST_TO": p(moved, "BROADCAST_TO", (2, *MAP[1:]), [2, *MAP[1:]]),
            "CAST": p(unary, "CAST", tensor(MAP, "int32")),
            "CONCATENATION": p(
                self.alike, "CONCATENATION", (1, 16, 8, 16), options("Concatenation", axis=1)
            ),
            "CONV_2D": convolve,
            "CONV_2D narrow bias": p(convolve, "int32"),
            "CUMSUM": p(moved, "CUMSUM", MAP, 1, table=options("Cumsum")),
            "DEPTHWISE_CONV_2D": convolve_each,
            "DEPTH_TO_SPACE": p(
                moved, "DEPTH_TO_SPACE", (1, 16, 16, 4), table=options("DepthToSpace", blockSize=2)
            ),
            "DEQUANTIZE": p(unary, "DEQUANTIZE", tensor(MAP, "float32")),
            "EXPAND_DIMS": p(moved, "EXPAND_DIMS", (1, *MAP), 0),
            "FLOOR_DIV": p(binary, "FLOOR_DIV"),
            "FLOOR_MOD": p(binary, "FLOOR_MOD"),
            "FULLY_CONNECTED": self.dense,
            "FULLY_CONNECTED per channel": p(self.dense, 0, fusedActivationFunction=3),
            "FULLY_CONNECTED without bias": p(self.dense, None, "none", fusedActivationFunction=2),
            "GATHER": p(moved, "GATHER", (1, 3, 8, 16), [7, 0, 2], table=options("Gather", axis=1)),
            "GATHER_ND": p(moved, "GATHER_ND", (2, 8, 16), [[0, 3], [0, 1]]),
            "L2_NORMALIZATION": p(unary, "L2_NORMALIZATION", unit, options("L2Norm")),
            "LEAKY_RELU": p(unary, "LEAKY_RELU", table=options("LeakyRelu", alpha=0.1)),
            "LOGISTIC": p(unary, "LOGISTIC", probability),
            "LOG_SOFTMAX": p(unary, "LOG_SOFTMAX", self.bounded((1 / 16, 127), 2**-11)),
            "LSTM": p(self.lstm, 2**-11, cellClip=1.5),
            "LSTM time major": p(self.lstm, 2**-14, timeMajor=True),
            "MAXIMUM": p(self.alike, "MAXIMUM", MAP),
            "MINIMUM": p(self.alike, "MINIMUM", MAP),
            "MIRROR_PAD": p(moved, "MIRROR_PAD", bordered, border, table=options("MirrorPad")),
            "PACK": p(self.alike, "PACK", (2, *MAP), options("Pack", valuesCount=2)),
            "PAD": p(moved, "PAD", bordered, border),
            "PRELU": p(binary, "PRELU", (1, 1, 16)),
            "RESHAPE": p(moved, "RESHAPE", (64, 16), [64, 16]),
            "REVERSE_V2": p(moved, "REVERSE_V2", MAP, [2]),
            "SLICE": p(moved, "SLICE", (1, 2, 3, 4), [0, 1, 2, 3], [1, 2, 3, 4]),
            "SOFTMAX": p(unary, "SOFTMAX", probability, softmax),
            "SOFTMAX to int16": p(unary, "SOFTMAX", tensor(MAP, "int16", 2**-16, -32768), softmax),
            "SPACE_TO_BATCH_ND": p(moved, "SPACE_TO_BATCH_ND", (4, 4, 4, 16), [2, 2], [[0, 0]] * 2),
            "SPLIT": self.split,
            "SQUARED_DIFFERENCE": p(binary, "SQUARED_DIFFERENCE", span=10),
            "SQUEEZE": p(moved, "SQUEEZE", MAP[1:], table=options("Squeeze")),
            "STRIDED_SLICE": p(
                moved,
                "STRIDED_SLICE",
                (1, 4, 3, 16),
                [0] * 4,
                MAP,
                [1, 2, 3, 1],
                table=options("StridedSlice"),
            ),
            "SVDF": p(self.svdf, "int8"),
            "SVDF wide state": p(self.svdf, "int16"),
            "TANH": p(unary, "TANH", unit),
            "TRANSPOSE": p(moved, "TRANSPOSE", (1, 16, 8, 8), [0, 3, 1, 2]),
            "TRANSPOSE_CONV": self.transpose_conv,
            "TRANSPOSE_CONV narrow bias": p(self.transpose_conv, "int32"),
            "CONV_2D without bias": p(convolve, "none"),
            "CONV_2D one scale": p(
                self.weighted, "CONV_2D", MAP, (8, 3, 3, 16), None, (1, 8, 8, 8), conv
            ),
            "CONV_2D grouped": p(
                self.weighted, "CONV_2D", MAP, (8, 3, 3, 4), 0, (1, 8, 8, 8), conv
            ),
            "DEPTHWISE_CONV_2D narrow bias": p(convolve_each, "int32"),
            "FULLY_CONNECTED narrow bias": p(self.dense, None, "int32", quantizedBiasType=2),
            "CUMSUM reversed": p(
                moved, "CUMSUM", MAP, 2, table=options("Cumsum", exclusive=True, reverse=True)
            ),
            "BATCH_TO_SPACE_ND": p(
                moved, "BATCH_TO_SPACE_ND", MAP, [2, 2], [[1, 1], [0, 2]], source=(4, 5, 5, 16)
            ),
            "SPACE_TO_DEPTH": p(
                moved, "SPACE_TO_DEPTH", (1, 4, 4, 64), table=options("SpaceToDepth", blockSize=2)
            ),
            "SPLIT_V": p(moved, "SPLIT_V", MAP, [8], 1, table=options("SplitV", numSplits=1)),
            "UNPACK": p(moved, "UNPACK", MAP[1:], table=options("Unpack", num=1)),
            "SHAPE": p(unary, "SHAPE", tensor((4,), "int32"), options("Shape", outType=2)),
            "SELECT_V2": p(self.operands, "SELECT_V2", lambda x: [truth, x, x]),
            "PADV2": p(
                self.operands,
                "PADV2",
                lambda x: [x, constant(border), replace(x, shape=())],
                bordered,
            ),
            "FILL": p(self.operands, "FILL", lambda x: [constant(MAP), replace(x, shape=())]),
            "EMBEDDING_LOOKUP": p(
                self.operands,
                "EMBEDDING_LOOKUP",
                lambda x: [constant([3, 1]), replace(x, shape=(5, 7))],
                (2, 7),
            ),
            "DYNAMIC_UPDATE_SLICE": p(
                self.operands,
                "DYNAMIC_UPDATE_SLICE",
                lambda x: [x, replace(x, shape=(1, 2, 2, 2)), constant([0, 1, 2, 3])],
            ),
            "ADD_N": p(self.alike, "ADD_N", MAP),
            "detection": p(self.detect, False),
            "detection by class": p(self.detect, True),
        }

    def inputs(self, model):
        arrays = [random_values(self.rng, each.shape, each.dtype) for each in model.inputs]
        name = model.subgraphs[0].operators[0].name
        if name in POSITIVE_ONLY:
            return [np.abs(array // 2) + 1 for array in arrays]
        if name == "DIV":  # keep the divisor away from its zero point
            arrays[1] = np.where(np.abs(arrays[1] // 2) < 20, 50, arrays[1]).astype(self.dtype)
        return arrays
