import numpy as np
import pytest

import npusim
from firmware_model.runtime.tensor import Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.formats.c_files import in_form_of, read_binary
from npusim.formats.c_source import array, header
from npusim.inputs import load_inputs
from tests.support.compilers import LANGUAGES, compile_as, needs_compilers, printed_by
from tests.support.scenarios import SMALL

DATA = bytes(range(256))
INTEGERS = "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"
ARRAYS = [
    *(np.array([np.iinfo(kind).min, 1, np.iinfo(kind).max], kind) for kind in INTEGERS),
    np.int64([-(1 << 63) + 1, 0]),
    np.float32([-0.0, 1e-45, 7.038531e-26, 0.1, np.finfo("float32").max]),
    np.float32([np.nan, -np.inf]),
    np.float16([0.1]),
    np.array([True, False]),
    np.int16([]),
]


@needs_compilers
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_compiler_and_npusim_both_read_back_the_bytes_of_every_type(tmp_path, language):
    arrays = (array(f"a{n}", values) for n, values in enumerate(ARRAYS))
    (tmp_path / "a.h").write_text(header("A_H", "*/ /* ??/\n\\", *arrays))
    writes = "".join(f"fwrite(a{n}, 1, {a.nbytes}, stdout);" for n, a in enumerate(ARRAYS))
    source = f'#include <stdio.h>\n#include "a.h"\nint main(void) {{ {writes} return 0; }}\n'
    stored = [values.tobytes() for values in ARRAYS]
    assert printed_by(tmp_path, language, source) == b"".join(stored)
    tensors = [Tensor(f"a{n}", a.shape, a.dtype) for n, a in enumerate(ARRAYS)]
    loaded = load_inputs(["a.h"], tensors, tmp_path, Limits())
    assert [each.array.tobytes() for each in loaded] == stored


@needs_compilers
@pytest.mark.parametrize("name", ["int.h", "3 d-net.C", "模型.cc", "__x__.hpp"])
def test_a_file_of_any_name_compiles_and_is_read_back(tmp_path, name):
    (path := tmp_path / name).write_bytes(in_form_of(path, DATA))
    for language in LANGUAGES:
        compile_as(language, "-fsyntax-only", path)
    assert read_binary(path, Limits()) == DATA


@needs_compilers
def test_a_cpp_file_exports_its_aligned_array_to_c(tmp_path):
    (path := tmp_path / "kws.cc").write_bytes(in_form_of(path, DATA))
    compile_as("c++", "-c", path, "-o", tmp_path / "kws.o")
    source = """#include <stdint.h>
        #include <stdio.h>
        extern const uint8_t kws_data[];
        extern const uint32_t kws_data_len;
        int main(void) {
            fwrite(kws_data, 1, kws_data_len, stdout);
            return (uintptr_t)kws_data % 16;
        }
    """
    assert printed_by(tmp_path, "c", source, "-x", "none", tmp_path / "kws.o") == DATA


def test_a_model_is_saved_as_c_text_that_holds_the_same_bytes(tmp_path):
    npusim.save_tflite(npusim.Network(**SMALL), tmp_path / "a.tflite")
    npusim.save_tflite(npusim.Network(**SMALL), tmp_path / "a.cc")
    npusim.inspect(tmp_path / "a.cc", save=tmp_path / "b.h")
    npusim.inspect(tmp_path / "b.h", save=tmp_path / "b.tflite")
    assert (tmp_path / "b.tflite").read_bytes() == (tmp_path / "a.tflite").read_bytes()
    assert "b_data[" in (tmp_path / "b.h").read_text("ascii")
    (tmp_path / "wide.h").write_text((tmp_path / "b.h").read_text(), "utf-16")
    assert npusim.inspect(tmp_path / "wide.h").binary == (tmp_path / "a.tflite").read_bytes()
    with pytest.raises(BadInput, match=r"c\.h: it is named as C source, but is binary"):
        npusim.inspect((tmp_path / "a.tflite").rename(tmp_path / "c.h"))


def test_a_binary_tensor_with_the_name_of_a_header_is_refused(tmp_path):
    with (tmp_path / "x.h").open("wb") as file:
        np.save(file, np.int8([1]))
    with pytest.raises(BadInput, match="named as C source"):
        load_inputs(["x.h"], [Tensor("x", (1,), np.dtype("int8"))], tmp_path, Limits())


def test_raw_bytes_need_one_array(tmp_path):
    (tmp_path / "a.h").write_text("char a[] = {1}; char b[] = {2};")
    with pytest.raises(BadInput, match=r"several arrays \(a, b\)"):
        read_binary(tmp_path / "a.h", Limits())
