import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite
from tests.firmware_model.tflm.graphs import constant, side_by_side, single, tensor
from tests.firmware_model.tflm.operators import Cases
from tests.support.hal import host_interpreter, infer
from tests.support.reference import run_tflm_many
from tests.support.versions import needs_mended_litert

FLOAT_ONLY = {
    "CEIL", "COS", "EXP", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "L2_POOL_2D", "LOG", "NEG", "ROUND",
    "SIN", "SQRT", "SQUARE",
}  # fmt: skip
# Operators or cases that TFLite Micro refuses, or for which it reads memory that it never set.
NO_REFERENCE = {
    "float32": {"DEQUANTIZE", "QUANTIZE to int32", "QUANTIZE to uint8", "SOFTMAX to int16"},
    "int8": FLOAT_ONLY,
    "int16": FLOAT_ONLY | {
        "ADD_N", "ARG_MAX", "ARG_MIN", "BATCH_TO_SPACE_ND", "CUMSUM", "DEPTH_TO_SPACE",
        "DEPTHWISE_CONV_2D narrow bias", "DIV", "ELU", "EMBEDDING_LOOKUP", "EQUAL", "FILL",
        "GATHER", "GATHER_ND", "GREATER", "GREATER_EQUAL", "HARD_SWISH", "L2_NORMALIZATION", "LESS",
        "LESS_EQUAL", "LOG_SOFTMAX", "MIRROR_PAD", "NOT_EQUAL", "PRELU", "QUANTIZE to uint8",
        "REDUCE_MAX", "REDUCE_MIN", "RESIZE_BILINEAR", "SOFTMAX to int16", "SPACE_TO_BATCH_ND",
        "SPACE_TO_DEPTH", "SVDF", "TRANSPOSE_CONV narrow bias", "ZEROS_LIKE",
    },
}  # fmt: skip
SUMMED_IN_ANOTHER_ORDER = ("LSTM", "SVDF")  # in float32


def differing_cases(cases, names):
    """Three inferences in a row, so that state counts too."""
    builders = cases.models()
    models = {name: builders[name]() for name in names}
    runs = [[array for model in models.values() for array in cases.inputs(model)] for _ in range(3)]
    model_bytes = write_tflite(side_by_side(models.values()))
    expected = run_tflm_many(model_bytes, runs)
    interpreter = host_interpreter(read_tflite(model_bytes))
    owners = [name for name, model in models.items() for _ in model.outputs]
    differing = set()
    for inputs, references in zip(runs, expected, strict=True):
        outputs = infer(interpreter, inputs)
        for name, output, reference in zip(owners, outputs, references, strict=True):
            tolerance = 2e-6 if name.startswith(SUMMED_IN_ANOTHER_ORDER) else 0
            if not np.allclose(output, reference, rtol=0, atol=tolerance):
                differing.add(name)
    return differing


@pytest.mark.parametrize("dtype", NO_REFERENCE)
@pytest.mark.parametrize(("seed", "binary_scales"), [(0, False), (1, False), (2, True)])
def test_every_operator_gives_tflite_micros_output(dtype, seed, binary_scales):
    cases, absent = Cases(dtype, seed, binary_scales), NO_REFERENCE[dtype]
    names = [name for name in cases.models() if not {name, name.split()[0]} & absent]
    assert differing_cases(cases, names) == set()


def test_operators_that_move_bytes_ignore_a_change_of_scale():
    names = ["BATCH_TO_SPACE_ND", "FILL", "GATHER", "MIRROR_PAD", "PACK", "PAD", "UNPACK"]
    assert differing_cases(Cases("int8", 0, unequal=True), names) == set()


@pytest.mark.parametrize(
    "name", ["DEPTHWISE_CONV_2D", pytest.param("TRANSPOSE_CONV", marks=needs_mended_litert)]
)
def test_an_int16_convolution_with_a_narrow_bias_agrees_with_a_wide_one(name):
    outputs = []
    for variant in (name, f"{name} narrow bias"):
        cases = Cases("int16", 0)
        model = cases.models()[variant]()
        outputs += infer(host_interpreter(model), cases.inputs(model))
    assert np.abs(np.subtract(*outputs, dtype=int)).max() <= 1


def test_a_convolution_may_leave_out_its_bias():
    cases = Cases("int8", 0)
    model = cases.models()["CONV_2D without bias"]()
    (operator,) = (graph := model.subgraphs[0]).operators
    shorter = single(operator.name, graph.tensors[:2], model.outputs, operator.options)
    inputs = cases.inputs(model)
    assert np.array_equal(*(infer(host_interpreter(each), inputs) for each in (model, shorter)))


def test_int4_weights_give_tflite_micros_output():
    cases = Cases("int8", 0)
    model = cases.dense()
    root, builder = schema.ModelT.InitFromPackedBuf(write_tflite(model)), flatbuffers.Builder()
    weights = root.subgraphs[0].tensors[1]
    weights.type = schema.TensorType.INT4
    root.buffers[weights.buffer].data = root.buffers[weights.buffer].data[::2].copy()
    builder.Finish(root.Pack(builder), b"TFL3")
    data, inputs = bytes(builder.Output()), cases.inputs(model)
    (expected,) = run_tflm_many(data, [inputs])
    assert np.array_equal(infer(host_interpreter(read_tflite(data)), inputs), expected)


def test_quantize_rounds_halves_away_from_zero_and_saturates():
    model = single("QUANTIZE", [tensor((6,), "float32")], [tensor((6,), "uint8", 0.5, 100)])
    (output,) = infer(host_interpreter(model), [[0.25, -0.25, 1.25, np.inf, -1e30, np.nan]])
    assert output.tolist() == [101, 99, 103, 255, 0, 100]


def test_dequantize_takes_a_scale_for_each_channel():
    stored = constant([[1, 2], [3, 4]], "int8", [0.5, 2.0], 0, 1)
    model = single("DEQUANTIZE", [stored], [tensor((2, 2), "float32")])
    assert infer(host_interpreter(model), [])[0].tolist() == [[0.5, 4], [1.5, 8]]


def test_copy_moves_bytes_between_types():
    model = single("COPY", [tensor((4,), "uint8")], [tensor((), "uint32")])
    assert infer(host_interpreter(model), [[1, 2, 3, 4]])[0] == 0x04030201
