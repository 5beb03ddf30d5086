"""Fields of a .tflite file that change what it means are read, or refused by name."""

from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.support import host_findings
from firmware_model.tflm.writer import write_tflite
from npusim.errors import BadInput, Unsupported
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.firmware_model.tflm.operators import Cases
from tests.support.hal import host_interpreter, infer
from tests.support.reference import try_tflm

TAIL_OFFSET = 1 << 13
REAL = tensor((2,), "float32")
SUM = single("ADD", [REAL, constant([5, 6], "float32")], [REAL], options("Add"))


def unpacked(model):
    return schema.ModelT.InitFromPackedBuf(write_tflite(model))


def packed(root, tail=b""):
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output()).ljust(TAIL_OFFSET, b"\0") + tail


def test_weights_in_another_file_are_refused():
    root = unpacked(SUM)
    weights = root.subgraphs[0].tensors[1]
    weights.buffer, weights.externalBuffer = 0, 1
    with pytest.raises(Unsupported, match=r"'layer'.*external_buffer"):
        read_tflite(packed(root))


def test_weights_after_the_flatbuffer_are_read_and_fail_as_tflite_micro_misses_them():
    root = unpacked(SUM)
    tail = root.buffers[1].data.tobytes()
    root.buffers[1] = schema.BufferT(offset=TAIL_OFFSET, size=len(tail))
    data, inputs = packed(root, tail), [np.ones(2, "float32")]
    assert infer(host_interpreter(read_tflite(data)), inputs)[0].tolist() == [6, 7]
    assert not np.array_equal(try_tflm(data, inputs), [[6, 7]])
    (finding,) = host_findings(read_tflite(data))
    assert not finding.passed and "after the flatbuffer" in finding.detail
    with pytest.raises(BadInput, match="cut short: it has 8,199 bytes"):
        read_tflite(data[:-1])


def test_custom_options_after_the_flatbuffer_are_read():
    root = unpacked(Cases("float32", 0).detect(regular=False))
    (operator,) = root.subgraphs[0].operators
    tail, operator.customOptions = operator.customOptions.tobytes(), None
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = TAIL_OFFSET, len(tail)
    model = read_tflite(packed(root, tail))
    assert model.subgraphs[0].operators[0].custom_options == tail
    assert [each.passed for each in host_findings(model)] == [False]
    with pytest.raises(BadInput, match="cut short"):
        read_tflite(packed(root))


def test_options_of_the_second_union_are_kept():
    table = schema.StablehloConcatenateOptionsT(dimension=3)
    model = read_tflite(write_tflite(single("STABLEHLO_CONCATENATE", [REAL], [REAL], table)))
    assert model.subgraphs[0].operators[0].options.dimension == 3


def test_compressed_weights_are_refused():
    root = unpacked(SUM)
    root.metadata = [schema.MetadataT(name="COMPRESSION_METADATA", buffer=1)]
    with pytest.raises(Unsupported, match="compressed weights"):
        read_tflite(packed(root))


def test_blockwise_quantisation_is_refused():
    root = unpacked(SUM)
    root.subgraphs[0].tensors[1].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(),
    )
    with pytest.raises(Unsupported, match="blockwise"):
        read_tflite(packed(root))


def test_another_schema_version_is_refused():
    root = unpacked(SUM)
    root.version = 2
    with pytest.raises(BadInput, match="schema version 2"):
        read_tflite(packed(root))


def test_one_zero_point_stands_for_every_channel():
    root = unpacked(single("DEQUANTIZE", [constant([4, 4], "int8", [1, 2], 3)], [REAL]))
    root.subgraphs[0].tensors[0].quantization.zeroPoint = [3]
    assert infer(host_interpreter(read_tflite(packed(root))), [])[0].tolist() == [1, 2]


@pytest.mark.parametrize("fields", [{"inputs": ()}, {"operators": ()}])
def test_a_tensor_that_nothing_provides_is_refused(fields):
    with pytest.raises(BadInput, match="'layer' is read, but it has no data"):
        read_tflite(write_tflite(Model((replace(SUM.subgraphs[0], **fields),))))
