"""The constants of the TFLite schema that several modules need."""

IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3

# TensorType in the TFLite schema. A resource is a variable's number; int4 is widened.
DTYPES = {
    0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16",
    9: "int8", 10: "float64", 12: "uint64", 13: "int32", 15: "uint32", 16: "uint16", 17: "int8",
}  # fmt: skip
INT32_TYPE, RESOURCE_TYPE, INT4_TYPE = 2, 13, 17
STORED_AS = {RESOURCE_TYPE: "resource", INT4_TYPE: "int4"}
SAME, VALID = 0, 1  # the schema's Padding

RESHAPES = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})
# The second input of each of these is its weights.
WEIGHTED = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"})
MATRIX_OPERATORS = WEIGHTED | {"BATCH_MATMUL", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"}
