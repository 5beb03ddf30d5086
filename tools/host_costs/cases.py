"""Each operator of TFLite Micro on random shapes, with values like those of a network."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
from flatbuffers import flexbuffers

from firmware_model.runtime.model import Model, Operator, Subgraph
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.firmware_model.tflm.operators import POSITIVE_ONLY, Cases

MOST_ELEMENTS = 6000
_UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG RELU RELU6 ROUND RSQRT SIN
    SQRT SQUARE ZEROS_LIKE LEAKY_RELU LOGISTIC TANH LOG_SOFTMAX L2_NORMALIZATION DEQUANTIZE
    SHAPE"""
_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
_BINARY = """ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE MAXIMUM MINIMUM LOGICAL_AND
    LOGICAL_OR"""
_VALID = 1  # the other padding is SAME


class Shapes(Cases):
    """Each call of a recipe gives a model of one operator, with other shapes and options."""

    def recipes(self):
        """For each operator, its recipe and how many routines its kernel chooses between."""
        families = {
            _UNARY: (self.map, 1),
            f"{_BINARY} {_COMPARISONS}": (self.combine, 2),
            "SOFTMAX": (self.map, 4),
            "QUANTIZE CAST": (self.convert, 5),
            "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL": (self.reduction, 2),
            "ARG_MAX ARG_MIN": (self.position, 1),
            "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": (self.pool, 3),
            "CONV_2D": (self.convolution, 20),
            "DEPTHWISE_CONV_2D": (self.depthwise, 18),
            "TRANSPOSE_CONV": (self.transposed_convolution, 8),
            "FULLY_CONNECTED": (self.fully_connected, 12),
            "BATCH_MATMUL": (self.matmul, 3),
            "SVDF": (self.filters, 3),
            "UNIDIRECTIONAL_SEQUENCE_LSTM": (self.recurrent, 3),
            "TFLite_Detection_PostProcess": (self.detection, 4),
            "PAD PADV2 MIRROR_PAD": (self.pad, 4),
            "TRANSPOSE": (self.transpose, 6),
            "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": (self.resize, 2),
            "CONCATENATION PACK ADD_N": (self.join, 2),
            "SPLIT SPLIT_V UNPACK": (self.divide, 2),
            "SLICE STRIDED_SLICE DYNAMIC_UPDATE_SLICE": (self.cut, 2),
            "GATHER GATHER_ND EMBEDDING_LOOKUP": (self.gather, 1),
            "DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": (self.blocks, 2),
            "RESHAPE SQUEEZE EXPAND_DIMS FILL CUMSUM REVERSE_V2 PRELU": (self.other, 1),
            "BROADCAST_TO BROADCAST_ARGS CIRCULAR_BUFFER": (self.other, 1),
            "SELECT_V2": (self.other, 2),
            "READ_VARIABLE": (self.variable, 1),
            "IF WHILE CALL_ONCE": (self.control, 1),
        }
        return {
            name: (partial(recipe, name), routines)
            for names, (recipe, routines) in families.items()
            for name in names.split()
        }

    def with_values(self, model):
        """Make constants of the inputs, so that one model can hold any number of cases."""
        graph, *others = model.subgraphs
        name, tensors = graph.operators[0].name, list(graph.tensors)
        for index in graph.inputs:
            each = tensors[index]
            values = self.rng.normal(0, 2, each.shape)
            if name in POSITIVE_ONLY or (index and name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")):
                values = np.abs(values) + 0.5
            if each.dtype.kind in "iu":
                limits, quantization = np.iinfo(each.dtype), each.quantization
                values = values * 16 * self.steps + (quantization.zero_point if quantization else 0)
                values = values.clip(limits.min, limits.max)
            values = values > 0 if each.dtype.kind == "b" else values
            tensors[index] = replace(each, data=np.asarray(values, each.dtype).tobytes())
        return Model((replace(graph, tensors=tuple(tensors), inputs=()), *others))

    def activation(self, shape=(), span=1.0):
        if self.dtype in ("int32", "int64", "bool"):
            return tensor(shape, self.dtype)
        return super().activation(shape, span)

    def length(self, most, least=1):
        """Short lengths are as likely as long ones, on a logarithmic scale."""
        return int(np.exp(self.rng.uniform(np.log(least), np.log(most + 1))))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def channels(self, most=256):
        """Networks mostly have a multiple of 8."""
        return self.length(most // 8) * 8 if self.pick(False, True) else self.length(most)

    def shape(self, rank=None, most=MOST_ELEMENTS):
        rank = rank or self.pick(2, 3, 4, 4)
        while True:
            shape = (*(self.length(40) for _ in range(rank - 1)), self.channels())
            shape = (1, *shape[1:]) if rank == 4 else shape
            if prod(shape) <= most:
                return shape

    def axis(self, shape):
        return int(self.rng.integers(len(shape)))

    def map(self, name):
        shape = self.shape()
        probability = self.bounded((1 / 256, -128), 2**-15, shape)
        unit = self.bounded((1 / 128, 0), 2**-15, shape)
        wide = tensor(shape, "int16", 2**-16, -32768)
        output, table = {
            "LEAKY_RELU": (None, options("LeakyRelu", alpha=0.1)),
            "LOGISTIC": (probability, None),
            "TANH": (unit, None),
            "LOG_SOFTMAX": (self.bounded((1 / 16, 127), 2**-11, shape), None),
            "L2_NORMALIZATION": (unit, options("L2Norm")),
            "SOFTMAX": (
                self.pick(probability, wide) if self.dtype == "int8" else probability,
                options("Softmax", beta=1.0),
            ),
            "DEQUANTIZE": (tensor(shape, "float32"), None),
            "SHAPE": (tensor((len(shape),), "int32"), options("Shape", outType=2)),
        }.get(name, (None, None))
        return single(name, [self.activation(shape)], [output or self.activation(shape)], table)

    def smaller(self, shape):
        """A shape that broadcasts to this one: a scalar, a value for each channel, or any."""
        some = tuple(self.pick(1, size) for size in shape)
        return self.pick((1,), shape[-1:], shape[-1:], some)

    def combine(self, name):
        first = self.activation(shape := self.shape())
        other = self.pick(shape, self.smaller(shape))
        if name in ("MAXIMUM", "MINIMUM"):
            return single(name, [first, replace(first, shape=other)], [first])
        output = (
            tensor(shape, "bool") if name in _COMPARISONS.split() else self.activation(shape, 2)
        )
        table = options(name.title()) if name in ("ADD", "SUB", "MUL", "DIV") else None
        return single(name, [first, self.activation(other)], [output], table)

    def convert(self, name):
        shape, to = self.shape(), self.pick("int8", "uint8", "int16", "int32", "float32")
        if name == "CAST":
            return single(name, [tensor(shape, self.dtype)], [tensor(shape, to)])
        source = tensor(shape, self.dtype, 0.03 / self.steps, 128 * (self.dtype == "uint8"))
        # A converter changes only the zero point between int8 and uint8.
        scale = {"int16": 3e-4, "int32": 1e-5}.get(to, 0.04 if to == self.dtype else 0.03)
        return single(name, [source], [tensor(shape, to, scale, 128 * (to == "uint8"))])

    def reduction(self, name):
        shape = self.shape()
        axes = self.pick([self.axis(shape)], [1, 2] if len(shape) == 4 else [len(shape) - 1])
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        source = self.activation(shape)
        output = self.activation(kept) if name in ("MEAN", "SUM") else replace(source, shape=kept)
        return single(name, [source, constant(axes)], [output], options("Reducer", keepDims=True))

    def position(self, name):
        axis = self.axis(shape := self.shape())
        table = options(name.title().replace("_", ""), outputType=2)
        output = tensor(shape[:axis] + shape[axis + 1 :], "int32")
        return single(name, [self.activation(shape), constant(axis)], [output], table)

    def sliding(self, source, kernel, dilation=1):
        """The output's height and width, and the options that give them."""
        stride, padding = self.pick(1, 1, 2), self.pick(0, 0, _VALID)
        spans = [(size - 1) * dilation + 1 for size in kernel]
        padding *= all(span <= size for span, size in zip(spans, source, strict=True))
        sizes = [
            -(-(size - (span - 1) * padding) // stride)
            for size, span in zip(source, spans, strict=True)
        ]
        return sizes, {"strideH": stride, "strideW": stride, "padding": padding}

    def pool(self, name):
        _, height, width, channels = source = self.shape(4)
        kernel = self.pick((2, 2), (3, 3), (5, 5), (height, width))
        sizes, fields = self.sliding((height, width), kernel)
        if kernel == (height, width):
            sizes, fields = (1, 1), fields | {"padding": _VALID}
        table = options("Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **fields)
        return self.moved(name, (1, *sizes, channels), table=table, source=source)

    def layer(self, name, source, shape, axis, output, table):
        """One in four int8 layers has 4-bit weights."""
        model = self.weighted(name, source, shape, axis, output, table)
        if self.dtype != "int8" or self.rng.integers(4):
            return model
        (graph,) = model.subgraphs
        given, weights, *rest = graph.tensors
        narrow = (np.frombuffer(weights.data, np.int8) >> 4).tobytes()
        weights = replace(weights, data=narrow, stored_as="int4")
        return Model((replace(graph, tensors=(given, weights, *rest)),))

    def convolution(self, name):
        height, width = self.length(20, 2), self.length(20, 2)
        kernel = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (self.length(10), 4), (), ())
        if not kernel:
            height, width, kernel = 1, self.length(100, 8), (1, self.length(9, 2))
        groups, dilation = self.pick(*[1] * 14, 2, 4), self.pick(*[1] * 7, 2)
        depth, channels = self.channels(), self.channels(128) * groups
        sizes, fields = self.sliding((height, width), kernel, dilation)
        table = options("Conv2D", dilationHFactor=dilation, dilationWFactor=dilation, **fields)
        source, weights = (1, height, width, depth * groups), (channels, *kernel, depth)
        return self.layer(name, source, weights, 0, (1, *sizes, channels), table)

    def depthwise(self, name):
        height, width = self.length(24, 2), self.length(24, 2)
        kernel = self.pick((3, 3), (3, 3), (5, 5), (self.length(9), self.length(9)))
        depth, multiplier, dilation = self.channels(512), 1, 1
        match self.rng.integers(6):
            case 0:
                depth, multiplier = 1, self.channels(64)
            case 1:
                depth, (multiplier, dilation) = self.channels(64), self.pick((2, 1), (1, 2))
        sizes, fields = self.sliding((height, width), kernel, dilation)
        fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
        table = options("DepthwiseConv2D", depthMultiplier=multiplier, **fields)
        source, channels = (1, height, width, depth), depth * multiplier
        return self.layer(name, source, (1, *kernel, channels), 3, (1, *sizes, channels), table)

    def transposed_convolution(self, name):
        height, width, stride = self.length(12, 2), self.length(40, 2), self.pick(1, 2, 2)
        depth, channels, size = self.length(96, 4), self.channels(32), self.pick(2, 3, 4)
        given = self.activation((1, height, width, depth))
        weights = self.weights((channels, size, size, depth), 0)
        shape = 1, height * stride, width * stride, channels
        inputs = [constant(shape), weights, given, self.bias(given, weights, channels)]
        table = options("TransposeConv", strideW=stride, strideH=stride)
        return single(name, inputs, [self.activation(shape, 3)], table)

    def fully_connected(self, name):
        depth, units = self.channels(1024), self.channels(512)
        rows = self.pick((1,), (self.length(32),), (1, self.length(32)))
        table, axis = options("FullyConnected", keepNumDims=True), self.pick(None, 0)
        axis = axis if self.dtype == "int8" else None
        return self.layer(name, (*rows, depth), (units, depth), axis, (*rows, units), table)

    def matmul(self, name):
        batches, rows, depth, columns = self.length(4), *(self.channels(96) for _ in range(3))
        is_transposed = self.pick(False, True)
        right = (columns, depth) if is_transposed else (depth, columns)
        inputs = [self.activation((batches, rows, depth)), self.activation((batches, *right))]
        output = self.activation((batches, rows, columns), 20)
        return single(name, inputs, [output], options("BatchMatMul", adjY=is_transposed))

    def filters(self, name):
        depth, units, memory = self.channels(), self.channels(), self.length(40, 2)
        rank = self.pick(1, 1, 2)
        given, count = self.activation((1, depth)), units * rank
        timed, state = self.weights((count, memory)), self.activation((1, count * memory), 4)
        if self.dtype == "int8" and self.pick(False, True):
            timed = constant(self.rng.integers(-3000, 3000, (count, memory)), "int16", 1e-4)
            state = tensor(state.shape, "int16", 1e-3)
        elif self.dtype == "int8":
            state = tensor(state.shape, "int8", 0.1)
        bias, state = self.bias(state, timed, units, "int32"), replace(state, is_variable=True)
        inputs = [given, self.weights((count, depth)), timed, bias, state]
        table = options("SVDF", rank=rank, fusedActivationFunction=1)
        return single(name, inputs, [self.activation((1, units), 3)], table)

    def recurrent(self, name):
        steps, depth, units = self.length(16), self.channels(128), self.channels(128)
        given, output = self.activation((1, steps, depth)), self.activation((1, steps, units), 0.2)
        direct = [self.weights((units, depth)) for _ in range(4)]
        recurrent = [self.weights((units, units)) for _ in range(4)]
        biases = [self.bias(given, weights, units) for weights in direct]
        hidden = replace(output, shape=(1, units), is_variable=True)
        cell_type = "float32" if self.dtype == "float32" else "int16"
        cell = tensor((1, units), cell_type, 2**-11, is_variable=True)
        inputs = [given, *direct, *recurrent, *[None] * 3, *biases, None, None, hidden, cell]
        table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4)
        return single(name, inputs + [None] * 4, [output], table)

    def detection(self, name):
        """Its time depends on the scores. One box in 50 passes a threshold that is above 0."""
        boxes, classes, wanted = self.length(2000, 200), self.length(20), self.length(40, 5)
        settings = {"max_detections": wanted, "detections_per_class": wanted}
        settings |= {"max_classes_per_detection": 1, "num_classes": classes}
        settings |= {"nms_score_threshold": self.pick(0.5, 0.0), "nms_iou_threshold": 0.6}
        settings |= {"use_regular_nms": self.pick(False, True)}
        settings |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
        if settings["use_regular_nms"]:
            settings["num_classes"] = classes = min(classes, 4)
        scores = self.rng.uniform(0, 0.5 / (1 - 0.02 / classes), (1, boxes, classes + 1))
        anchors = np.hstack([self.rng.uniform(0, 1, (boxes, 2)), np.full((boxes, 2), 0.1)])
        inputs = [tensor((1, boxes, 4), self.dtype)]
        inputs += [constant(scores, "float32"), constant(anchors, "float32")]
        shapes = (1, wanted, 4), (1, wanted), (1, wanted), (1,)
        outputs = [tensor(shape, "float32") for shape in shapes]
        return single(name, inputs, outputs, custom_options=bytes(flexbuffers.Dumps(settings)))

    def pad(self, name):
        source, border = self.shape(4), np.zeros((4, 2), int)
        if self.pick(False, True):
            border[1:3] = self.rng.integers(0, 3, (2, 2))
        else:
            border[3, 1] = self.length(source[3])
        given, shape = self.activation(source), tuple((source + border.sum(1)).tolist())
        inputs = [given, constant(border), *[replace(given, shape=())] * (name == "PADV2")]
        if name == "MIRROR_PAD":
            inputs[1] = constant(border := np.minimum(border, np.array(source)[:, None]))
            shape = tuple((source + border.sum(1)).tolist())
        table = options("MirrorPad", mode=1) if name == "MIRROR_PAD" else None
        return single(name, inputs, [replace(given, shape=shape)], table)

    def transpose(self, name):
        source = self.shape()
        order = list(range(len(source)))
        while order == sorted(order):
            order = self.rng.permutation(order).tolist()
        if len(source) == 4:
            order = self.pick([0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2], order)
        return self.moved(name, tuple(source[axis] for axis in order), order, source=source)

    def resize(self, name):
        _, height, width, channels = source = self.shape(4, MOST_ELEMENTS // 4)
        size = [max(1, int(each * self.pick(2, 2, 0.5, 3))) for each in (height, width)]
        table = options(name.title().replace("_", ""), halfPixelCenters=self.pick(False, True))
        return self.moved(name, (1, *size, channels), size, table=table, source=source)

    def parts(self, name):
        """The shape of a part, their number, the axis along which they lie, and the whole shape."""
        stacks = name in ("PACK", "UNPACK")
        part = self.shape(self.pick(1, 2, 3) if stacks else None, MOST_ELEMENTS // 2)
        count, axis = self.length(6, 2), self.pick(self.axis(part), len(part) - (not stacks))
        middle = (count, *part[axis : axis + 1]) if stacks else (count * part[axis],)
        return part, count, axis, (*part[:axis], *middle, *part[axis + 1 :])

    def join(self, name):
        part, count, axis, whole = self.parts(name)
        given = self.activation(part)
        table = {
            "CONCATENATION": options("Concatenation", axis=axis),
            "PACK": options("Pack", valuesCount=count, axis=axis),
        }.get(name)
        return single(
            name, [given] * count, [replace(given, shape=whole if table else part)], table
        )

    def divide(self, name):
        part, count, axis, whole = self.parts(name)
        given = self.activation(whole)
        if name == "UNPACK":
            inputs, table = [given], options("Unpack", num=count, axis=axis)
        elif name == "SPLIT":
            inputs, table = [constant(axis), given], options("Split", numSplits=count)
        else:
            inputs = [given, constant([part[axis]] * count), constant(axis)]
            table = options("SplitV", numSplits=count)
        return single(name, inputs, [replace(given, shape=part)] * count, table)

    def cut(self, name):
        shape = self.shape()
        starts = [self.pick(0, 0, 1, 2) for _ in shape]
        steps = [1] * (len(shape) - 1) + [self.pick(1, 2) if name == "STRIDED_SLICE" else 1]
        source = tuple((np.array(shape) * steps + starts).tolist())
        if name == "SLICE":
            return self.moved(name, shape, starts, shape, source=source)
        if name == "STRIDED_SLICE":
            table = options("StridedSlice")
            return self.moved(name, shape, starts, source, steps, table=table, source=source)
        given = self.activation(source)
        return single(name, [given, replace(given, shape=shape), constant(starts)], [given])

    def gather(self, name):
        given, count = self.activation(source := self.shape()), self.length(24)
        axis = self.axis(source) * (name != "EMBEDDING_LOOKUP")
        if name == "GATHER_ND":
            positions = self.rng.integers(0, source[: axis + 1], (count, axis + 1))
            output = replace(given, shape=(count, *source[axis + 1 :]))
            return single(name, [given, constant(positions)], [output])
        positions = constant(self.rng.integers(0, source[axis], count))
        output = replace(given, shape=(*source[:axis], count, *source[axis + 1 :]))
        if name == "GATHER":
            return single(name, [given, positions], [output], options("Gather", axis=axis))
        return single(name, [positions, given], [output])

    def blocks(self, name):
        _, height, width, channels = self.shape(4, MOST_ELEMENTS // 4)
        spread, table, constants = (1, 2 * height, 2 * width, channels), None, ()
        if "DEPTH" in name:
            packed = 1, height, width, 4 * channels
            table = options(name.title().replace("_", ""), blockSize=2)
        else:
            packed, constants = (4, height, width, channels), ([2, 2], [[0, 0]] * 2)
        source, shape = (spread, packed) if name.startswith("SPACE") else (packed, spread)
        return self.moved(name, shape, *constants, table=table, source=source)

    def other(self, name):
        given = self.activation(shape := self.shape())
        axis, small, size = self.axis(shape), self.smaller(shape), prod(shape)
        match name:
            case "RESHAPE":
                return self.moved(name, (size,), [size], source=shape)
            case "SQUEEZE":
                return self.moved(name, (size + 1,), table=options("Squeeze"), source=(1, size + 1))
            case "EXPAND_DIMS":
                return self.moved(name, (1, *shape), 0, source=shape)
            case "FILL":
                return single(name, [constant(shape), replace(given, shape=())], [given])
            case "CUMSUM":
                return self.moved(name, shape, axis, table=options("Cumsum"), source=shape)
            case "REVERSE_V2":
                return self.moved(name, shape, [axis], source=shape)
            case "PRELU":
                return single(name, [given, self.activation(shape[-1:])], [self.activation(shape)])
            case "BROADCAST_TO":
                return self.moved(name, shape, shape, source=small)
            case "BROADCAST_ARGS":
                shapes = [constant(each, self.dtype) for each in (np.minimum(shape, 99), [1])]
                return single(name, shapes, [tensor((len(shape),), self.dtype)])
            case "CIRCULAR_BUFFER":
                slots, depth = self.length(20, 2), self.channels()
                packed = bytes(flexbuffers.Dumps({"cycles_max": 1}))
                ends = ([replace(given, shape=(1, each, 1, depth))] for each in (1, slots))
                return single(name, *ends, custom_options=packed)
        return single(name, [tensor(self.pick(shape, small), "bool"), given, given], [given])

    def variable(self, _):
        """Each of the three operators needs those before it."""
        handle = tensor((), "int32", stored_as="resource")
        value = self.activation(self.shape())
        table = options("VarHandle", sharedName=b"%d" % self.rng.integers(1 << 30))
        operators = (
            Operator("VAR_HANDLE", (), (0,), table),
            Operator("ASSIGN_VARIABLE", (0, 1), ()),
            Operator("READ_VARIABLE", (0,), (2,)),
        )
        return Model((Subgraph((handle, value, value), operators, (1,), (2,)),))

    def control(self, name):
        """The subgraphs are empty, and pass on one value. A loop's condition fails at once."""
        value, false = self.activation((1,)), constant([False], "bool")
        passing, failing = (
            Subgraph((value,), (), (0,), (0,)),
            Subgraph((value, false), (), (0,), (1,)),
        )
        if name == "CALL_ONCE":
            model = single(name, [], [], options("CallOnce", initSubgraphIndex=1))
            return Model((*model.subgraphs, Subgraph((false,), (), (), ())))
        if name == "IF":
            table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=1)
            model = single(name, [false, value], [value], table)
        else:
            table = options("While", condSubgraphIndex=2, bodySubgraphIndex=1)
            model = single(name, [value], [value], table)
        return Model((*model.subgraphs, passing, failing))
