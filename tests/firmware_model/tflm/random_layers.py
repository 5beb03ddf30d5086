"""Seeded models of one operator, over types, ranks, options, scales and constant operands.

Each model's shapes fit together. Whether TFLite Micro takes it is left to chance.
"""

from dataclasses import replace
from math import prod

import numpy as np
from flatbuffers import flexbuffers

from firmware_model.runtime.model import Model
from tests.firmware_model.tflm import graphs
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.firmware_model.tflm.operators import Cases

USUAL_TYPES = ("float32", "int8", "int16")
TYPES = (*USUAL_TYPES, "int32", "uint8", "bool", "int64", "uint32", "float16")
LSTM, DETECTION = "UNIDIRECTIONAL_SEQUENCE_LSTM", "TFLite_Detection_PostProcess"
# These stop on some values, whatever the model is.
NEED_POSITIVE_INPUTS = {"DIV", "FLOOR_DIV", "FLOOR_MOD", "LOG", "RSQRT", "SQRT"}
BUILDERS = {}
# For each operator of the signal library: its type, its outputs' types and shapes, and its options.
SIGNAL = {
    "SignalDelay": ("int16", [("int16", (8,))], {"delay_length": 2}),
    "SignalEnergy": ("int16", [("uint32", (4,))], {"start_index": 0, "end_index": 4}),
    "SignalFftAutoScale": ("int16", [("int16", (8,)), ("int32", ())], {}),
    "SignalFilterBankLog": (
        "uint32", [("int16", (8,))], {"input_correction_bits": 0, "output_scale": 64},
    ),
    "SignalFramer": (
        "int16", [("int16", (2, 4)), ("bool", ())],
        {"frame_size": 4, "frame_step": 4, "prefill": False},
    ),
    "SignalStacker": (
        "int16", [("int16", (8,)), ("bool", ())],
        {"num_channels": 8, "stacker_left_context": 0, "stacker_right_context": 0,
         "stacker_step": 1},
    ),
}  # fmt: skip


def builds(names):
    def register(method):
        BUILDERS.update(dict.fromkeys(names.split(), method))
        return method

    return register


def table_of(name, **fields):
    return options(name.title().replace("_", ""), **fields)


class RandomLayer:
    def __init__(self, name, seed, dtype=None, most_dimensions=7):
        self.name, self.rng = name, np.random.default_rng([seed, *name.encode()])
        self.dtype = dtype or self.pick(*USUAL_TYPES * 3, *TYPES)
        self.shape = self.dimensions(
            min(self.pick(0, 1, 2, 3, 4, 4, 4, 5, 5, 6, 7), most_dimensions)
        )
        self.fed = {}  # the values of constants that were made into inputs

    def model_and_inputs(self):
        model = BUILDERS[self.name](self)
        if len(model.subgraphs[0].operators) == len(model.subgraphs) == 1 and self.chance(0.5):
            model = self.with_one_operand_changed(model)
        main = model.subgraphs[0]
        inputs = [self.fed.get(index, self.values(main.tensors[index])) for index in main.inputs]
        return model, inputs

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return bool(self.rng.random() < share)

    def dimensions(self, rank):
        return tuple(self.rng.integers(2, 4, rank).tolist())

    def at_least(self, rank):
        return self.shape if len(self.shape) >= rank else self.dimensions(rank)

    def axis(self, shape):
        return int(self.rng.integers(-len(shape), len(shape)))

    def values(self, given):
        values = graphs.random_values(self.rng, given.shape, given.dtype)
        if self.name in NEED_POSITIVE_INPUTS:
            values = self.rng.integers(41, 100, given.shape)
        return np.asarray(values, given.dtype)

    def data(self, shape, dtype=None, span=1.0):
        dtype = dtype or self.dtype
        if dtype not in ("int8", "int16", "uint8"):
            return tensor(shape, dtype)
        scale = span * self.rng.uniform(0.02, 0.06) / (256 if dtype == "int16" else 1)
        return tensor(shape, dtype, scale, 0 if dtype == "int16" else int(self.rng.integers(1, 30)))

    def activation(self):
        return {"fusedActivationFunction": self.pick(0, 0, 0, 1, 2, 3)}

    def broadcast(self):
        ones = tuple(self.pick(1, size) for size in self.shape)
        return self.pick(self.shape, self.shape, self.shape[1:], ones, ())

    def moved(self, source, output, *constants, table=None):
        given = self.data(source)
        inputs = [given, *map(constant, constants)]
        return single(self.name, inputs, [replace(given, shape=tuple(output))], table)

    def with_one_operand_changed(self, model):
        (graph,) = model.subgraphs
        index = int(self.rng.integers(len(graph.tensors)))
        old, inputs = graph.tensors[index], graph.inputs
        values = None if old.data is None else np.frombuffer(old.data, old.dtype).reshape(old.shape)
        change = self.pick("type", "constness", "scale" if old.quantization else "type")
        if change == "type":
            dtype = "int64" if old.dtype == "int32" and self.chance(0.6) else self.pick(*TYPES)
            new = replace(self.data(old.shape, dtype), is_variable=old.is_variable)
            if values is not None:
                new = replace(new, data=values.astype(dtype).tobytes())
        elif change == "scale":
            new = replace(old, quantization=self.changed(old.quantization))
        elif values is not None and not old.stored_as and values.size:
            new, inputs, self.fed[index] = replace(old, data=None), (*inputs, index), values
        elif index in inputs:
            new = replace(old, data=self.values(old).tobytes())
            inputs = tuple(each for each in inputs if each != index)
        else:
            return model
        tensors = (*graph.tensors[:index], new, *graph.tensors[index + 1 :])
        return Model((replace(graph, tensors=tensors, inputs=inputs),))

    def changed(self, stated):
        factor = self.pick(2.0, 0.7, 64.0, 2.0**-8)
        return self.pick(
            None,
            replace(stated, stores_zero_points=False),
            *[replace(stated, zero_points=tuple(point + 9 for point in stated.zero_points))] * 2,
            *[replace(stated, scales=tuple(scale * factor for scale in stated.scales))] * 2,
        )

    @builds("""
        ABS CEIL COS ELU EXP FLOOR HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT NEG RELU RELU6 ROUND RSQRT
        SIN SQRT SQUARE ZEROS_LIKE GELU SIGN RELU_N1_TO_1 RELU_0_TO_1
    """)
    def unary(self):
        self.dtype = "bool" if self.name == "LOGICAL_NOT" and self.chance(0.6) else self.dtype
        table = options("LeakyRelu", alpha=0.1) if self.name == "LEAKY_RELU" else None
        return single(self.name, [self.data(self.shape)], [self.data(self.shape)], table)

    @builds("LOGISTIC SOFTMAX TANH L2_NORMALIZATION LOG_SOFTMAX")
    def bounded(self):
        ranges = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128)}
        ranges["LOG_SOFTMAX"] = (1 / 16, 127)
        stated = {"int8": ranges.get(self.name, (1 / 128, 0)), "int16": (2**-15,)}
        output = tensor(self.shape, self.dtype, *stated.get(self.dtype, ()))
        if self.name == "SOFTMAX" and self.chance(0.2):
            output = tensor(self.shape, "int16", 2**-16, -32768)
        tables = {"SOFTMAX": options("Softmax", beta=self.pick(1.0, 1.0, 0.5, 0.0))}
        tables["L2_NORMALIZATION"] = options("L2Norm", **self.activation())
        return single(self.name, [self.data(self.shape)], [output], tables.get(self.name))

    @builds("CAST QUANTIZE DEQUANTIZE")
    def conversion(self):
        to = "float32" if self.name == "DEQUANTIZE" else self.pick(*TYPES[:5], *TYPES)
        source, output = self.data(self.shape), self.data(self.shape, to)
        if self.name == "QUANTIZE":
            source, output = (
                tensor(self.shape, "int32", 0.01) if each.dtype == "int32" else each
                for each in (source, output)
            )
        return single(self.name, [source], [output])

    @builds("ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE PRELU POW")
    def arithmetic(self):
        fuses = self.name in ("ADD", "SUB", "MUL", "DIV")
        table = table_of(self.name, **self.activation()) if fuses else None
        narrow = self.name == "PRELU" and self.dtype == "int16" and self.chance(0.7)
        inputs = [self.data(self.shape), self.data(self.broadcast(), "int8" if narrow else None)]
        return single(self.name, inputs, [self.data(self.shape, span=3)], table)

    @builds("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR")
    def comparison(self):
        self.dtype = "bool" if "LOGICAL" in self.name and self.chance(0.7) else self.dtype
        inputs = [self.data(self.shape), self.data(self.broadcast())]
        return single(self.name, inputs, [tensor(self.shape, "bool")])

    @builds("MAXIMUM MINIMUM SELECT_V2 SELECT ADD_N")
    def choice(self):
        given = self.data(self.shape)
        inputs = [given, replace(given, shape=self.broadcast())]
        if self.name == "ADD_N":
            inputs = [given] * self.pick(1, 2, 3, 12)
        if "SELECT" in self.name:
            inputs.insert(0, tensor(self.broadcast(), "bool"))
        return single(self.name, inputs, [given])

    @builds("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY REDUCE_PROD")
    def reduction(self):
        self.dtype = "bool" if "_A" in self.name and self.chance(0.7) else self.dtype
        shape, keep = self.at_least(1), self.chance(0.5)
        axes = self.rng.permutation(len(shape))[: self.rng.integers(1, len(shape) + 1)].tolist()
        kept = [1 if at in axes else size for at, size in enumerate(shape)]
        output = [size for size in kept if keep or size > 1]
        return self.moved(shape, output, axes, table=options("Reducer", keepDims=keep))

    @builds("ARG_MAX ARG_MIN")
    def position(self):
        shape, (to, code) = self.at_least(1), self.pick(*[("int32", 2)] * 3, ("int64", 4))
        output = tensor(np.delete(shape, axis := self.axis(shape)).tolist(), to)
        table = table_of(self.name, outputType=code)
        return single(self.name, [self.data(shape), constant(axis)], [output], table)

    @builds("CUMSUM")
    def running_sum(self):
        shape = self.at_least(1)
        table = options("Cumsum", exclusive=self.chance(0.5), reverse=self.chance(0.5))
        return self.moved(shape, shape, self.axis(shape), table=table)

    def weights_and_bias(self, source, shape, axis):
        usual = (
            "float32" if self.dtype == "float32" else "uint8" if self.dtype == "uint8" else "int8"
        )
        kind = self.pick(*[usual] * 6, "int4", "int8")
        scales = self.rng.uniform(0.02, 0.04, self.pick(1, shape[axis]))
        values = self.rng.integers(-7, 8, shape)
        if kind == "int4":
            weights = constant(values, "int8", scales, 0, axis, stored_as="int4")
        else:
            weights = constant(values.astype(kind), kind, scales, 0, axis)
        types = {"float32": ["float32"], "int16": ["int64", "int64", "int32"]}
        scales *= source.quantization.scale if source.quantization else 1
        values = self.rng.integers(-3000, 3000, shape[axis])
        bias = constant(values, self.pick(*types.get(self.dtype, ["int32"])), scales)
        return [weights, *self.pick([bias], [bias], [bias], [None], [])]

    @builds("CONV_2D DEPTHWISE_CONV_2D")
    def convolution(self):
        batch, stride, dilation = self.pick(1, 2), self.pick(1, 2), self.pick(1, 1, 2)
        given, size = self.data((batch, 6, 6, 4)), self.pick(1, 2, 3)
        fields = {"strideW": stride, "strideH": stride, "dilationWFactor": dilation}
        if self.name == "CONV_2D":
            operands = self.weights_and_bias(given, (8, size, size, self.pick(4, 4, 2)), 0)
            table = options("Conv2D", **fields, **self.activation())
        else:
            operands = self.weights_and_bias(given, (1, size, size, 8), 3)
            table = options("DepthwiseConv2D", depthMultiplier=self.pick(*[2] * 7, 0), **fields)
        output = self.data((batch, 6 // stride, 6 // stride, 8), span=3)
        return single(self.name, [given, *operands], [output], table)

    @builds("TRANSPOSE_CONV")
    def transposed(self):
        given, shape = self.data((1, 3, 3, 4)), (1, 6, 6, 2)
        weights, *bias = self.weights_and_bias(given, (2, 3, 3, 4), 0)
        table = options("TransposeConv", strideW=2, strideH=2, **self.activation())
        inputs = [constant(shape), weights, given, *bias]
        return single(self.name, inputs, [self.data(shape, span=3)], table)

    @builds("FULLY_CONNECTED")
    def dense(self):
        shape, keep = self.at_least(1), self.chance(0.5)
        given, rows = self.data(shape), shape[:-1] if keep else (prod(shape[:-1]),)
        inputs = [given, *self.weights_and_bias(given, (4, shape[-1]), 0)]
        table = options("FullyConnected", keepNumDims=keep, **self.activation())
        return single(self.name, inputs, [self.data((*rows, 4), span=3)], table)

    @builds("BATCH_MATMUL")
    def product(self):
        shape = (*self.shape[2:], 3, 3)
        inputs = [self.data(shape), self.data(self.pick(shape, (3, 3)))]
        table = options("BatchMatMul", adjX=self.chance(0.3), adjY=self.chance(0.3))
        return single(self.name, inputs, [self.data(shape, span=20)], table)

    @builds(f"SVDF {LSTM} {DETECTION}")
    def large(self):
        cases = Cases(self.dtype if self.dtype in USUAL_TYPES else "int8", self.rng)
        if self.name == "SVDF":
            return cases.svdf(self.pick("int8", "int16"))
        if self.name == DETECTION:
            return cases.detect(self.chance(0.5))
        (graph,) = cases.lstm(2**-11, timeMajor=self.chance(0.5)).subgraphs
        (operator,) = graph.operators
        inputs = [graph.tensors[index] if index >= 0 else None for index in operator.inputs]
        variant = self.pick(*["plain"] * 5, "peepholes", "coupled", "short")
        if variant == "peepholes":
            inputs[9:12] = [constant([1] * 24, inputs[-5].dtype, 0.01)] * 3
        if variant == "coupled":
            inputs[1] = inputs[5] = inputs[12] = None
        inputs = inputs[: 20 if variant == "short" else 24]
        return single(LSTM, inputs, [graph.tensors[-1]], operator.options)

    @builds("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
    def pool(self):
        window = {"strideW": 2, "strideH": 2, "filterWidth": 2, "filterHeight": self.pick(1, 2)}
        table = options("Pool2D", padding=self.pick(0, 1), **window, **self.activation())
        return self.moved((2, 4, 6, 3), (2, 2, 3, 3), table=table)

    @builds("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
    def resize(self):
        flags = {"alignCorners": self.chance(0.4), "halfPixelCenters": self.chance(0.4)}
        return self.moved((1, 3, 4, 2), (1, 5, 7, 2), [5, 7], table=table_of(self.name, **flags))

    @builds("DEPTH_TO_SPACE SPACE_TO_DEPTH")
    def depth(self):
        shapes = [(1, 2, 3, 8), (1, 4, 6, 2)][:: 1 if self.name == "DEPTH_TO_SPACE" else -1]
        return self.moved(*shapes, table=table_of(self.name, blockSize=2))

    @builds("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
    def batches(self):
        axes, edge = self.pick(1, 2, 2, 3), self.pick(0, 1)
        shapes = [(1, *[4] * axes, 2), (2**axes, *[2 + edge] * axes, 2)]
        shapes = shapes[:: 1 if self.name == "SPACE_TO_BATCH_ND" else -1]
        return self.moved(*shapes, [2] * axes, [[edge, edge]] * axes)

    @builds("PAD PADV2 MIRROR_PAD")
    def pad(self):
        given = self.data(shape := self.at_least(1))
        edges = self.rng.integers(0, 2, (len(shape), 2)) | [0, 1]
        inputs = [given, constant(edges)] + [replace(given, shape=())] * (self.name == "PADV2")
        output = replace(given, shape=tuple((shape + edges.sum(axis=1)).tolist()))
        table = options("MirrorPad", mode=self.pick(0, 1)) if "MIRROR" in self.name else None
        return single(self.name, inputs, [output], table)

    @builds("RESHAPE SQUEEZE EXPAND_DIMS BROADCAST_TO TILE")
    def reshape(self):
        shape, taller = self.shape, (1, *self.shape)
        source, output, *constants = {
            "RESHAPE": (shape, (prod(shape),), [-1]),
            "SQUEEZE": (taller, shape),
            "EXPAND_DIMS": (shape, taller, 0),
            "BROADCAST_TO": (shape, (2, *shape), [2, *shape]),
            "TILE": (taller, (2, *shape), [2] + [1] * len(shape)),
        }[self.name]
        table = options("Squeeze") if self.name == "SQUEEZE" else None
        return self.moved(source, output, *constants, table=table)

    @builds("TRANSPOSE")
    def transpose(self):
        shape = self.at_least(2)
        order = np.roll(np.arange(len(shape)), 1)
        return self.moved(shape, [shape[at] for at in order], order - self.pick(0, 0, len(shape)))

    @builds("REVERSE_V2")
    def reverse(self):
        shape = self.at_least(1)
        return self.moved(shape, shape, self.rng.permutation(len(shape))[: self.pick(1, 2)])

    @builds("SLICE")
    def slice(self):
        sizes = [size - 1 for size in self.at_least(1)]
        return self.moved([size + 1 for size in sizes], sizes, [1] * len(sizes), sizes)

    @builds("STRIDED_SLICE")
    def strided_slice(self):
        shape = self.at_least(1)
        rank, less = len(shape), [size - 1 for size in shape]
        begin, end, output, fields = self.pick(
            *[([1] * rank, shape, less, {})] * 2,
            ([1] * rank, shape, less[1:], {"shrinkAxisMask": 1}),
            ([1] * rank, [0] * rank, shape, {"beginMask": 255, "endMask": 255}),
            ([1] * rank, less, less, {"offset": True}),
            ([0, 1], [0, shape[-1]], (*shape[:-1], less[-1]), {"ellipsisMask": 1}),
            ([0] + [1] * rank, [0, *shape], (1, *less), {"newAxisMask": 1}),
        )
        table = options("StridedSlice", **fields)
        return self.moved(shape, output, begin, end, [1] * len(begin), table=table)

    @builds("GATHER")
    def gather(self):
        shape, places = self.at_least(1), self.pick(1, [1, 1, 0], [[1, 0], [1, 1]])
        axis = self.axis(shape) % len(shape)
        output = (*shape[:axis], *np.shape(places), *shape[axis + 1 :])
        return self.moved(shape, output, places, table=options("Gather", axis=axis))

    @builds("GATHER_ND")
    def gather_nd(self):
        shape = self.at_least(1)
        depth = self.pick(1, len(shape))
        return self.moved(shape, (2, *shape[depth:]), [[1] * depth, [0] * depth])

    @builds("EMBEDDING_LOOKUP")
    def lookup(self):
        given = self.data(shape := self.at_least(1))
        output = replace(given, shape=(3, *shape[1:]))
        if self.chance(0.4):
            scales = self.rng.uniform(0.02, 0.04, self.pick(1, 1, shape[0]))
            given = constant(self.rng.integers(-99, 99, shape), "int8", scales)
            output = tensor(output.shape, "float32")
        return single(self.name, [constant([1, 1, 0]), given], [output])

    @builds("FILL")
    def fill(self):
        value, shape = self.data(self.pick((), (), (), (1,))), self.at_least(1)
        return single(self.name, [constant(shape), value], [replace(value, shape=shape)])

    @builds("DYNAMIC_UPDATE_SLICE")
    def update(self):
        given = self.data(shape := self.at_least(1))
        inputs = [given, replace(given, shape=(1,) * len(shape)), constant([1] * len(shape))]
        return single(self.name, inputs, [given])

    @builds("SHAPE")
    def shape_of(self):
        shape, (to, code) = self.at_least(1), self.pick(*[("int32", 2)] * 3, ("int64", 4))
        table = options("Shape", outType=code)
        return single(self.name, [self.data(shape)], [tensor((len(shape),), to)], table)

    @builds("BROADCAST_ARGS")
    def common_shape(self):
        dtype = self.pick("int32", "int64", self.dtype)
        inputs = [constant([2, 1], dtype), constant([3], dtype)]
        return single(self.name, inputs, [tensor((2,), dtype)])

    @builds("CONCATENATION PACK UNPACK SPLIT SPLIT_V")
    def pieces(self):
        count, piece = self.pick(1, 2, 3, 10, 11), self.data(shape := self.at_least(1))
        stacked = replace(piece, shape=(count, *shape))
        joined = replace(piece, shape=(count * shape[0], *shape[1:]))
        inputs, outputs, fields = {
            "CONCATENATION": ([piece] * count, [joined], self.activation()),
            "PACK": ([piece] * count, [stacked], {"valuesCount": count}),
            "UNPACK": ([stacked], [piece] * count, {"num": count}),
            "SPLIT": ([constant(0), joined], [piece] * count, {"numSplits": count}),
            "SPLIT_V": (
                [joined, constant([shape[0]] * count), constant(0)],
                [piece] * count,
                {"numSplits": count},
            ),
        }[self.name]
        return single(self.name, inputs, outputs, table_of(self.name, **fields))

    @builds("IF")
    def branch(self):
        condition = self.pick(*[tensor((1,), "bool")] * 3, tensor((1,), "int32"))
        value, table = (
            self.data(self.shape),
            options("If", thenSubgraphIndex=1, elseSubgraphIndex=2),
        )
        main = single("IF", [condition, value], [value], table)
        arms = [single(self.pick("ABS", "RESHAPE"), [value], [value]) for _ in range(2)]
        return Model(tuple(model.subgraphs[0] for model in (main, *arms)))

    @builds("WHILE")
    def loop(self):
        def retyped(graph):
            value = self.data((4,)) if self.dtype != "int8" else tensor((4,), "int8", 0.5)
            tensors = (value if each.dtype == "float32" else each for each in graph.tensors)
            return replace(graph, tensors=tuple(tensors))

        self.fed[0] = np.array([8], "int32")
        return Model(tuple(map(retyped, graphs.counting_loop().subgraphs)))

    @builds("VAR_HANDLE ASSIGN_VARIABLE READ_VARIABLE CALL_ONCE")
    def variable(self):
        handle = tensor((), "int32", stored_as=self.pick(*["resource"] * 3, ""))
        value, (main, start) = self.data(self.shape), graphs.delay_line().subgraphs
        first = replace(value, data=self.values(value).tobytes())
        main = replace(main, tensors=(handle, value, value))
        return Model((main, replace(start, tensors=(handle, first))))

    @builds("CIRCULAR_BUFFER")
    def ring(self):
        given, packed = self.data((1, 1, 2, 3)), bytes(flexbuffers.Dumps({"cycles_max": 1}))
        output = replace(given, shape=(1, 4, 2, 3))
        return single(self.name, [given], [output], custom_options=packed)

    @builds(" ".join(SIGNAL))
    def signal(self):
        usual, results, settings = SIGNAL[self.name]
        given = tensor((8,), self.pick(usual, self.dtype))
        outputs = [tensor(shape, dtype) for dtype, shape in results]
        return single(
            self.name, [given], outputs, custom_options=bytes(flexbuffers.Dumps(settings))
        )
