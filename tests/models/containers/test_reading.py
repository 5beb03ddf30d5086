import contextlib
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_model.runtime.model import FAST_SCRATCH, SCRATCH
from firmware_model.runtime.tensor import Quantization
from npusim.config.limits import Limits
from npusim.errors import BadInput, Unsupported
from npusim.models.containers import read_container
from tests.support.damage import damaged
from tests.support.pte import Pte, blob, flatbuffer

SEPARATE = "--separate-io-regions --cop-format COP2"
SHAPE = (1, 4, 5, 3)


def read(data):
    return read_container(data, "file", Limits())


def as_c_array(data, name="model"):
    return f"const unsigned char {name}[] = {{{', '.join(map(hex, data))}}};\n".encode()


def npz(arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def archive(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(name, "")
    return file.getvalue()


def delegated(data, **options):
    pte = Pte()
    values = [pte.tensor(SHAPE, "int8") for _ in range(4)]
    pte.delegate(data, values, **options)
    return pte, values[:2], values[2:]


def program(data, **options):
    pte, inputs, outputs = delegated(data, **options)
    return pte.write(inputs, outputs)


def test_the_kind_comes_from_the_content_also_inside_a_c_array(vela, raw):
    files = {
        "tflite": vela().read_bytes(),
        "npz": vela("--output-format raw").read_bytes(),
        "pte": program(blob(raw)),
        "tosa": flatbuffer({}, b"TOSA"),
    }
    for kind, data in files.items():
        header = b"/// TOSA or not\n" + as_c_array(b"12345678", "input") + as_c_array(data)
        plain, wrapped = read(data), read(header + b"uint8_t arena[4096] = {0};")
        assert (plain.kind, plain.data, plain.array) == (kind, data, None)
        assert (wrapped.kind, wrapped.data, bool(wrapped.array)) == (kind, data, True)
        assert (plain.model is None) == (kind == "tosa")


def test_a_list_of_bytes_with_no_declaration_is_read(vela):
    data = vela().read_bytes()
    assert read(b"// generated\n" + b",\n".join(b"0x%02x" % byte for byte in data)).data == data


def test_a_header_with_two_models_names_them(vela):
    header = as_c_array(vela().read_bytes(), "u55") + as_c_array(flatbuffer({}, b"TOSA"), "other")
    with pytest.raises(BadInput, match=r"several models \(u55, other\)"):
        read(header)


MISTAKES = {
    "empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html>",
    "ONNX": b"\x08\x07\x12\x07pytorch",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "a Keras model": archive("model.weights.h5"),
    "PyTorch archive": archive("model/data.pkl"),
    "no cmd_data": npz({"x": np.zeros(3)}),
    "UTF-8": "char m[] = {1};".encode("utf-16"),
    "defines no C array": b"extern const unsigned char model[];",
    r"none of its C arrays \(audio\)": b"const short audio[] = {1, 2};",
    "not a model": bytes(100),
    "damaged": b"\x20\0\0\0ET12",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_file_given_by_mistake_is_named_for_what_it_is(message):
    with pytest.raises(BadInput, match=f"^file: .*{message}"):
        read(MISTAKES[message])


def test_a_raw_file_has_fast_scratch_of_its_own_only_in_region_2(raw):
    def memories(**changes):
        ((graph, call),) = read(npz(raw | changes)).model.npu_operators
        return [graph.tensors[call.inputs[position]] for position in (SCRATCH, FAST_SCRATCH)]

    scratch, fast = memories(scratch_fast_region=0, scratch_fast_shape=[0])
    assert fast is scratch
    assert memories(scratch_fast_region=2, scratch_fast_shape=[320])[1].size_bytes == 320


def test_a_raw_files_state_starts_at_its_zero_point(raw):
    entries = [
        {"quant_type": "none", "scale": np.float32([]), "zero_point": np.int32([])},
        {"quant_type": "per_tensor", "scale": np.float32([0.5]), "zero_point": np.int32([-7])},
    ]
    variables = {
        "variable_shape": [[4], [4]], "variable_elem_size": [2, 1], "variable_region": [1, 1],
        "variable_offset": [0, 16], "variable_quantization": entries,
    }  # fmt: skip
    tensors = read(npz(raw | variables)).model.subgraphs[0].tensors
    states = [tensor.quantization for tensor in tensors if tensor.is_variable]
    assert states == [None, Quantization((0.5,), (-7,))]
    for regions in ({"variable_region": [3, 4]}, {"output_region": raw["output_region"] + 3}):
        with pytest.raises(Unsupported, match=r"state.*without --separate-io-regions"):
            read(npz(raw | variables | regions))


def test_separate_regions_are_refused_where_npu_operators_share_a_tensor(vela):
    with pytest.raises(Unsupported, match="share tensor 'a'"):
        read(vela(f"{SEPARATE} --ignore-ops MUL", reuses_input=True).read_bytes())


def test_a_pte_records_its_memory_mode_and_the_scale_of_quantised_inputs(raw):
    pte, inputs, outputs = delegated(blob(raw), flags="--memory-mode=Dedicated_Sram_384KB --x")
    container = read(pte.write(inputs, outputs, [("input1_scale", 0.25), ("input1_zp", -3)]))
    assert container.memory_mode == "Dedicated_Sram_384KB"
    assert [t.quantization for t in container.model.inputs] == [None, Quantization((0.25,), (-3,))]


def test_a_bundled_program_is_read_as_the_program_in_it(raw):
    data = program(blob(raw))
    assert read(flatbuffer({2: data}, b"BP08")).model == read(data).model


def test_other_backends_in_a_pte_are_refused_by_name(raw):
    with pytest.raises(Unsupported, match=r"^file: .*XnnpackBackend"):
        read(program(b"", backend="XnnpackBackend"))


@pytest.fixture(scope="module")
def samples(vela, raw):
    pte, inputs, outputs = delegated(blob(raw), in_segment=True)
    real, flat = pte.tensor(SHAPE, "float32"), pte.tensor((60,), "float32")
    pte.convert("quantized_decomposed::dequantize_per_tensor", outputs[0], real, 0.5, 1)
    pte.call("aten::view_copy.out", real, pte.number([60]), flat)
    return {
        "pte": pte.write(inputs, [flat]),
        "npz": vela("--output-format raw").read_bytes(),
        "tflite": vela(SEPARATE).read_bytes(),
        "c": as_c_array(program(blob(raw))),
    }


@pytest.mark.parametrize("kind", ["pte", "npz", "tflite", "c"])
@settings(max_examples=300)
@given(st.data())
def test_damage_is_only_ever_bad_input_or_unsupported(samples, kind, data):
    with contextlib.suppress(BadInput, Unsupported):
        assert read(data.draw(damaged(samples[kind]))).model.outputs


@settings(max_examples=300)
@given(st.data())
def test_damage_that_an_archives_checksums_miss_is_caught_too(samples, data):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(samples["npz"])) as old, zipfile.ZipFile(file, "w") as new:
        victim = data.draw(st.sampled_from(old.namelist()))
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, data.draw(damaged(content)) if name == victim else content)
    with contextlib.suppress(BadInput, Unsupported):
        assert read(file.getvalue()).model.outputs
