"""Write small ExecuTorch programs, by the field numbers of ExecuTorch's `program.fbs`."""

import struct
from dataclasses import dataclass, field

import flatbuffers
import numpy as np

SCALAR_TYPES = {"uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4, "float32": 6, "bool": 11}


def flatbuffer(root, identifier):
    """A table is a dict of field numbers; scalars and their vectors are NumPy values."""
    builder = flatbuffers.Builder()
    builder.ForceDefaults(identifier == b"TOSA")  # its version has defaults other than 0

    def write(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, bytes):
            return builder.CreateByteVector(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [write(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        offsets = {n: write(v) for n, v in value.items() if not isinstance(v, np.generic)}
        builder.StartObject(max(value, default=0) + 1)
        for number, item in value.items():
            if number in offsets:
                builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
            else:
                prepend = getattr(builder, f"Prepend{item.dtype.name.capitalize()}Slot")
                prepend(number, item.item(), 0)
        return builder.EndObject()

    builder.Finish(write(root), identifier)
    return bytes(builder.Output())


def blob(raw, *, dimensions=6, stores_scratch=False, weights_key=None):
    """A delegate's blob, from the arrays of Vela's raw output."""

    def block(name, data=b"", is_key=False):
        return struct.pack("<16sI?11x", name, len(data), is_key) + data + bytes(-len(data) % 16)

    def slots(role):
        keys = ("shape", "elem_size", "offset", "region")
        rows = list(zip(*(raw[f"{role}_{key}"] for key in keys), strict=True))
        words = [word for shape, *rest in rows for word in (*shape[-dimensions:], *rest)]
        return np.array([len(rows), *words], "<i4").tobytes()

    scratch_bytes = int(raw["scratch_shape"][0])
    return b"".join(
        [
            block(b"vela_bin_stream"),
            block(b"cmd_data", raw["cmd_data"].tobytes()),
            block(b"weight_data", weights_key or raw["weight_data"].tobytes(), bool(weights_key)),
            block(b"scratch_data", bytes(scratch_bytes))
            if stores_scratch
            else block(b"scratch_size", struct.pack("<I", scratch_bytes)),
            block(b"inputs", slots("input")),
            block(b"outputs", slots("output")),
            block(b"vela_end_stream"),
        ]
    )


@dataclass
class Pte:
    """The tensors that `plan` does not place have no planned memory."""

    values: list = field(default_factory=list)
    instructions: list = field(default_factory=list)
    operators: list = field(default_factory=list)
    delegates: list = field(default_factory=list)
    inline: list = field(default_factory=list)
    segments: list = field(default_factory=list)
    named: list = field(default_factory=list)
    constants: list = field(default_factory=lambda: [{}])
    first_values: list = field(default_factory=list)
    planned_bytes: int = 0

    def tensor(self, shape, dtype, dim_order=None, data=None, key=None):
        order = np.uint8(dim_order or range(len(shape)))
        table = {0: np.int8(SCALAR_TYPES[dtype]), 2: np.array(shape, "i4"), 3: order}
        if data is not None:
            table[5] = np.uint32(_append(self.constants, {0: data}))
        if key:
            table[9] = {1: key, 2: np.int8(1)}
        return _append(self.values, {0: np.uint8(5), 1: table})

    def plan(self, shape, dtype, offset=None, first=None):
        """Add a tensor in the planned buffer, by default after all the others."""
        offset = self.planned_bytes if offset is None else offset
        size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.planned_bytes = max(self.planned_bytes, offset + size_bytes + -size_bytes % 16)
        table = self.values[value := self.tensor(shape, dtype)][1]
        table[6] = {0: np.uint32(1), 1: np.uint32(offset)}
        if first is not None:
            segment = np.uint32(_append(self.segments, np.array(first, dtype).tobytes()))
            index = _append(self.first_values, {0: segment, 1: np.uint64([0, 0])})
            table[5], table[9] = np.uint32(1), {0: np.uint64(index)}
        return value

    def number(self, number):
        if isinstance(number, list):
            items = np.int64([self.number(each) for each in number])
            return _append(self.values, {0: np.uint8(7), 1: {0: items}})
        return _append(self.values, _number(number))

    def call(self, name, *arguments):
        """Call a kernel with its `out` last, which the file then repeats as its result."""
        self.primitive(name, *arguments, arguments[-1])

    def primitive(self, name, *arguments):
        name, _, overload = name.partition(".")
        self._instruction(1, _append(self.operators, {0: name, 1: overload}), arguments)

    def convert(self, name, source, target, scale, zero_point, lowest=-128, highest=127):
        numbers = [scale, zero_point, lowest, highest, 1]
        numbers += [None] * name.startswith("quantized_decomposed::dequantize")
        self.call(f"{name}.out", source, *map(self.number, numbers), target)

    def move(self, source, target):
        self.instructions.append({0: np.uint8(3), 1: {0: np.int32(source), 1: np.int32(target)}})

    def jump_if_false(self, condition, destination):
        body = {0: np.int32(condition), 1: np.int32(destination)}
        self.instructions.append({0: np.uint8(4), 1: body})

    def free(self, value):
        self.instructions.append({0: np.uint8(5), 1: {0: np.int32(value)}})

    def delegate(self, data, arguments, backend="EthosUBackend", flags="", in_segment=False):
        index = _append(self.segments, data) if in_segment else _append(self.inline, {0: data})
        reference = {0: np.int8(in_segment), 1: np.uint32(index)}
        table = {0: backend, 1: reference, 2: [{0: "compile_flags", 1: flags.encode()}]}
        self._instruction(2, _append(self.delegates, table), arguments)

    def name_data(self, key, data):
        self.named.append({0: key, 1: np.uint32(_append(self.segments, data))})

    def method(self, name, inputs, outputs):
        return {
            0: name, 2: self.values, 3: np.int32(inputs), 4: np.int32(outputs),
            5: [{2: self.instructions}], 6: self.operators, 7: self.delegates,
            8: np.int64([0, self.planned_bytes]),
        }  # fmt: skip

    def write(self, inputs, outputs, constant_methods=(), name="forward", others=()):
        plans = [{0: each, 2: [_number(n)], 4: np.int32([0])} for each, n in constant_methods]
        root = {
            1: [*others, self.method(name, inputs, outputs), *plans], 2: self.constants,
            3: self.inline, 4: _segment_tables(self.segments), 6: self.first_values, 7: self.named,
        }  # fmt: skip
        data = flatbuffer(root, b"ET12")
        if not self.segments:
            return data
        header = struct.pack("<4sIQQ8x", b"eh00", 24, len(data) + 32, len(data) + 32)
        return _with_header(data, header) + b"".join(self.segments)

    def _instruction(self, kind, index, arguments):
        self.instructions.append(
            {0: np.uint8(kind), 1: {0: np.int32(index), 1: np.int32(arguments)}}
        )


def bundle(program, inputs, expected):
    """Write a .bpte with one test case for `forward`."""

    def values(arrays):
        return [{0: np.uint8(1), 1: {1: np.int32(a.shape), 2: a.tobytes()}} for a in arrays]

    suite = {0: "forward", 1: [{0: values(inputs), 1: values(expected)}]}
    return flatbuffer({1: [suite], 2: program}, b"BP08")


def tensor_file(**arrays):
    """Write a .ptd."""
    segments = [array.tobytes() for array in arrays.values()]
    named = [{0: key, 1: np.uint32(number)} for number, key in enumerate(arrays)]
    data = flatbuffer({1: _segment_tables(segments), 2: named}, b"FT01")
    header = struct.pack("<4sI4Q8x", b"FH01", 40, 48, len(data), len(data) + 48, 0)
    return _with_header(data, header) + b"".join(segments)


def _segment_tables(segments):
    starts = np.cumsum([0, *map(len, segments)], dtype=np.uint64)
    return [{0: starts[i], 1: np.uint64(len(each))} for i, each in enumerate(segments)]


def _with_header(data, header):
    """The extended header goes in after the identifier, which moves the root table."""
    root_offset = struct.pack("<I", int.from_bytes(data[:4], "little") + len(header))
    return root_offset + data[4:8] + header + data[8:]


def _number(number):
    if number is None:
        return {0: np.uint8(1), 1: {}}
    if isinstance(number, bool):
        return {0: np.uint8(3), 1: {0: np.uint8(number)}}
    if isinstance(number, float):
        return {0: np.uint8(4), 1: {0: np.float64(number)}}
    return {0: np.uint8(2), 1: {0: np.int64(number)}}


def _append(items, item):
    items.append(item)
    return len(items) - 1
