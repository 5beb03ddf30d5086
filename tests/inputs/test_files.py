import contextlib
import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.inputs import load_expected, load_inputs, sets_of
from tests.support.damage import damaged
from tests.support.scenarios import SMALL, write_scenario

X = Tensor("x", (1, 2, 3), np.dtype("int8"), Quantization((0.25,), (2,)))
Y = Tensor("state", (2,), np.dtype("int16"))
STORED = np.int8([[[-128, -1, 0], [3, 8, 127]]])
REAL = (STORED.astype(np.float32) - 2) / 4
STATE = np.int16([300, -2])
HEADER = """
    unsigned char networkModelData[] = {0x20, 0, 0, 0, 'T', 'F', 'L', '3'};
    const char *modelName = "kws";
    unsigned char inputData[] __attribute__((aligned(4))) = {0x80, 0xff, 0, 3, 8, 0x7f};
    unsigned char expectedOutputData[] = {1, 2, 3, 4, 5, 6};
"""


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def picture(pixels, image_format="PNG", **options):
    return saved(Image.fromarray(pixels).save, image_format, **options)


@pytest.fixture
def load(tmp_path):
    def load(name, content, tensors=(X,), loader=load_inputs, **limits):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return loader([name], tensors, tmp_path, Limits(**limits))

    return load


FORMS = [
    ("a.bin", STORED.tobytes()),
    ("a", STORED.tobytes()),
    ("a.npy", saved(np.save, STORED)),
    ("a.bin", saved(np.save, np.asfortranarray(REAL[0]).astype(">f8"))),
    ("a.npz", saved(np.savez_compressed, anything=REAL)),
    ("a.npz", saved(np.savez, labels=STATE, x=STORED)),
    ("a.txt", "-128 -1 0\n3 8 127"),
    ("a.dat", "-128\r-1\r0\r3\r8\r127\r"),
    ("a.txt", "-128, -1, 0, 3,\n8, +127,\n"),
    ("a.CSV", "\ufeffFrame 7 of 9\r\n\r\na;b;c\r\n-128;-1;0\r\n;;\r\n3;8;127\r\n"),
    ("a.csv", 'sep=,\n"-128","\u22121","0"\n"3","8","127"'),
    ("a.tsv", "# made today\n-128\t-1\t0 # first\n3\t8\t127\n"),
    ("a.txt", "-128,-1,0;3,8,127"),
    ("pandas.csv", "0,1,2\n-128,-1,0\n3,8,127\n"),
    ("pandas.csv", ",0\n0,-128\n1,-1\n2,0\n3,3\n4,8\n5,127\n"),
    ("pandas.csv", ",level\n0,-128\n1,-1\n2,0\n3,3\n4,8\n5,127\n"),
    ("a.json", str(STORED.tolist())),
    ("a.txt", str(REAL)),
    ("a.txt", saved(np.savetxt, STORED[0])),
    ("a.txt", saved(np.savetxt, REAL[0], delimiter="|")),
    ("a.csv", "-32,5;-0,75;-0,5\n0,25;1,5;31,25"),
    ("a.txt", "-32,5\t-0,75\t-0,5\n0,25\t1,5\t31,25"),
    ("a.csv", '"-32,5","-0,75","-0,5"\n"0,25","1,5","31,25"'),
    ("a.inc", "0x80, 0xFF, 0x00, 0x03, 0x08, 0x7f"),
    ("model.h", HEADER),
    ("a.txt", "const int16_t a[] = {-128, -1, 0, 3, 8, 127};"),
    ("a.cc", "float a[2][3] = {{-32.5f, -.75f, -0.5}, {0.25, 1.5, 31.25}};"),
]


@pytest.mark.parametrize(("name", "content"), FORMS, ids=range(len(FORMS)))
def test_every_form_gives_the_same_tensor(load, name, content):
    (loaded,) = load(name, content)
    np.testing.assert_array_equal(loaded.array, STORED, strict=True)
    assert loaded.note.startswith(f"{name}: ")


def test_the_note_says_how_floats_were_quantised(load):
    (loaded,) = load("a.csv", "0.5,0,0,0,99,-99")
    assert loaded.note == (
        "a.csv: 6 numbers, quantised with scale 0.25, zero point 2 (2 of 6 values saturated)"
    )


def test_the_suffix_settles_text_that_has_the_size_of_the_raw_tensor(load):
    scalar = [Tensor("x", (1, 1), np.dtype("float32"))]
    assert load("a.txt", "0.5\n", scalar)[0].array.item() == 0.5
    assert load("a.bin", "0.5\n", scalar)[0].array.tobytes() == b"0.5\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npz", saved(np.savez, STORED, STATE)),
        ("a.npz", saved(np.savez, state=STATE, x=STORED)),
        ("a.npz", saved(np.savez, input1=STATE, input0=STORED, output0=STATE)),
        ("a.h", "int8_t a[] = {-128, -1, 0, 3, 8, 127}; uint8_t b[] = {44, 1, 254, 255};"),
    ],
    ids=["order", "name", "number", "header"],
)
def test_one_file_feeds_several_tensors(load, name, content):
    first, second = load(name, content, [X, Y])
    assert (first.array.tolist(), second.array.tolist()) == (STORED.tolist(), STATE.tolist())


def test_arrays_and_bytes_from_python_are_taken_too(tmp_path):
    first, second = load_inputs([REAL, STATE.tobytes()], [X, Y], tmp_path, Limits())
    assert (first.array.tolist(), second.array.tolist()) == (STORED.tolist(), STATE.tolist())


def test_a_header_gives_its_expected_output_and_not_its_input(load):
    [expected] = load("a.h", HEADER, loader=load_expected)
    assert expected.array.ravel().tolist() == [1, 2, 3, 4, 5, 6]


def test_an_input_of_the_wrong_size_is_not_replaced_by_the_expected_output(load):
    with pytest.raises(BadInput, match=r"got uint8 \[5\]"):
        load("a.h", HEADER.replace("0x80, 0xff,", "0x80,"))


def test_an_expected_file_of_the_wrong_size_names_both_sizes(load):
    with pytest.raises(BadInput, match=r"a\.bin: got 5 raw bytes.*\(6 bytes\)"):
        load("a.bin", bytes(5), loader=load_expected)


def test_a_whole_data_set_in_text_is_refused_unread(load):
    with pytest.raises(BadInput, match=r"far too many.*\[1, 2, 3\]"):
        load("a.csv", "1,2,3,4,5,6\n" * 100_000)


def test_too_few_sources_lists_the_tensors(load):
    with pytest.raises(BadInput, match=r"1 given.*2 inputs.*'state' int16 \[2\]"):
        load("a.bin", bytes(6), [X, Y])


def huge_npy():
    header = {"descr": "|i1", "fortran_order": False, "shape": (1 << 50,)}
    return saved(np.lib.format.write_array_header_1_0, header)


def workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return file.getvalue()


REFUSED = [
    ("a.bin", b"", "empty"),
    ("a.bin", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ("a.csv", "1,2,3\n4,5", r"5 numbers.*int8 \[1, 2, 3\]"),
    ("a.csv", "1,2\n3,4\n5,6", r"\[3, 2\].*transpose"),
    ("a.csv", "1,2,3\n4,five,6", "line 2: 'five'"),
    ("a.csv", "1,2,3\n4,#N/A,6", "line 2: '#N/A'"),
    ("a.csv", "1,2,3\n4,5,200", "1 to 200 do not fit"),
    ("a.csv", "1,2,3,4,5," + "9" * 30, "too large"),
    ("a.csv", "n/a,2,3\n4,5,6", "line 1: 'n/a'"),
    ("a.csv", "1,2,3\n4,(5),6", r"line 2: '\(5\)'"),
    ("a.csv", "1.0,2.0,3.0,4.0,5.0,6.0", "stored or real"),
    ("a.csv", "1.234;2;3;4;5;6", "'1.234' may be for decimals or thousands"),
    ("a.csv", "0,5\n" * 6, "decimals with a point"),
    ("a.csv", "1,234;2;3;4;5;6", "decimals or thousands"),
    ("a.csv", "°C\n1,2,3,4,5,6".encode("cp1252"), "UTF-8"),
    ("a.npy", saved(np.save, np.array([{}])), "pickled"),
    ("a.npy", huge_npy(), "damaged"),
    ("a.npz", saved(np.savez, a=STORED, b=STORED), r"which of its arrays \(a, b\)"),
    ("a.npz", saved(np.savez_compressed, np.zeros(2 << 20, np.int8)), "limits.file_mib"),
    ("a.xlsx", workbook(), "save it as CSV"),
    ("a.h", "int8_t a[] = {1, 2};", r"int8 \[2\].*\[1, 2, 3\]"),
    ("a.h", "extern int8_t a[];", "no C array"),
    ("a.png", picture(np.zeros((1000, 1000), np.uint8)), "limits.file_mib"),
    ("a.png", "not a picture", "not a PNG"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_a_bad_file_is_named_with_its_fault(load, name, content, message):
    with pytest.raises(BadInput, match=f"{name}: .*{message}"):
        load(name, content, file_mib=1)


PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
LEVELS = PIXELS.astype(int)


def image_tensor(dtype, scale=None, zero_point=0, shape=(1, 5, 6, 3)):
    return [Tensor("x", shape, np.dtype(dtype), scale and Quantization((scale,), (zero_point,)))]


@pytest.mark.parametrize(
    ("tensors", "expected", "note"),
    [
        (image_tensor("int8", 1 / 255, -128), LEVELS - 128, "to 0 to 1"),
        (image_tensor("int8", 2 / 255, -1), LEVELS - 128, "to -1 to 1"),
        (image_tensor("int8", 1.0, -128), LEVELS - 128, "to 0 to 255"),
        (image_tensor("uint8", 1 / 128, 128), LEVELS, "to -1 to 1"),
        (image_tensor("int8", 0.9 / 255, -128), np.minimum(LEVELS / 0.9 - 128, 127), "to 0 to 1"),
        (image_tensor("int8", 0.1, 40), LEVELS - 128, "whole range"),
        (image_tensor("int16", 1 / 32767), LEVELS / 255 * 32767, "to 0 to 1"),
        (image_tensor("int16", 255 / 32767), LEVELS / 255 * 32767, "to 0 to 255"),
        (image_tensor("uint8"), LEVELS, "as they are"),
        (image_tensor("int8"), LEVELS - 128, "less 128"),
        (image_tensor("float32"), LEVELS / 255, "to 0 to 1"),
    ],
)
def test_pixels_are_scaled_to_the_range_that_the_tensor_expects(load, tensors, expected, note):
    (loaded,) = load("a.png", picture(PIXELS), tensors)
    assert loaded.array.dtype == tensors[0].dtype
    tolerance = 1e-6 if loaded.array.dtype.kind == "f" else 0.51
    np.testing.assert_allclose(loaded.array[0], expected, atol=tolerance)
    assert note in loaded.note


def test_a_torchvision_input_is_channels_first_with_imagenets_normalisation(load):
    (loaded,) = load("a.png", picture(PIXELS), image_tensor("int8", 0.01866, -14, (1, 3, 5, 6)))
    real = (LEVELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = np.clip(real / 0.01866 - 14, -128, 127).transpose(2, 0, 1)
    np.testing.assert_allclose(loaded.array[0], expected, atol=0.51)


@pytest.mark.parametrize("shape", [(1, 4, 3, 1), (1, 1, 4, 3), (1, 4, 3)])
def test_a_colour_photograph_is_resized_and_turned_grey(load, shape):
    red = picture(np.full((48, 64, 3), (255, 0, 0), np.uint8), "JPEG")
    (loaded,) = load("cat.jpg", red, image_tensor("uint8", shape=shape))
    np.testing.assert_allclose(loaded.array, np.full(shape, 0.299 * 255), atol=1.5)
    assert "cat.jpg: converted to grey, resized from 64x48 to 3x4" in loaded.note


def test_a_photograph_is_turned_as_its_exif_tag_says(load):
    exif = Image.Exif()
    exif[0x0112] = 3  # orientation: upside down
    (loaded,) = load("a.png", picture(PIXELS, exif=exif), image_tensor("uint8"))
    np.testing.assert_array_equal(loaded.array[0], PIXELS[::-1, ::-1])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("odd_tag", [(0x011A, 2, 3, b"72"), (0x010F, 11, 1, b"\0\0\x80?")])
def test_an_exif_tag_of_the_wrong_type_does_not_hide_the_orientation(load, orientation, odd_tag):
    def photograph(*tags):
        rows = b"".join(struct.pack("<HHI4s", *tag) for tag in sorted(tags))
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + rows + bytes(4)
        return picture(PIXELS, "JPEG", exif=exif)

    turn = 0x0112, 3, 1, bytes([orientation])
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(photograph(turn)))))
    (loaded,) = load("a.jpg", photograph(turn, odd_tag), image_tensor("uint8", shape=upright.shape))
    np.testing.assert_array_equal(loaded.array, upright)


def test_16_bit_grey_keeps_its_shades_and_feeds_a_flat_tensor(load):
    deep = picture(PIXELS[..., 0].astype(np.uint16) * 257)
    (loaded,) = load("a.png", deep, image_tensor("uint8", shape=(1, 30)))
    np.testing.assert_array_equal(loaded.array[0], PIXELS[..., 0].ravel())


def test_an_image_is_refused_by_a_tensor_of_another_shape(load):
    with pytest.raises(BadInput, match=r"6x5 image.*\[1, 8, 8, 320\]"):
        load("a.png", picture(PIXELS), image_tensor("uint8", shape=(1, 8, 8, 320)))


SAMPLES = [*FORMS, ("a.png", picture(PIXELS)), ("a.jpg", picture(PIXELS, "JPEG"))]


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(st.sampled_from(SAMPLES), st.data())
def test_damage_is_only_ever_bad_input(load, sample, data):
    name, content = sample
    content = data.draw(damaged(content.encode() if isinstance(content, str) else content))
    with contextlib.suppress(BadInput):
        (loaded,) = load(name, content)
        assert (loaded.array.shape, loaded.array.dtype) == (X.shape, X.dtype)


@pytest.fixture
def set_sizes(tmp_path):
    np.savez(tmp_path / "both.npz", x=STORED, state=STATE)
    np.savez(tmp_path / "x.npz", STORED)
    np.savez(tmp_path / "state.npz", STATE)
    (tmp_path / "both.h").write_text("int8_t x[] = {1, 2, 3, 4, 5, 6}; int16_t state[] = {7, 8};")
    return lambda names: list(map(len, sets_of(names.split(), (X, Y), "input", tmp_path, Limits())))


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        ("", []),
        ("zeros", [1]),
        ("zeros random:1", [2]),
        ("x.npz state.npz x.npz zeros", [2, 2]),
        ("both.npz both.npz", [1, 1]),
        ("both.h both.h", [1, 1]),
        ("zeros both.h both.npz", [1, 1, 1]),
    ],
)
def test_what_files_hold_decides_how_many_inferences_they_feed(set_sizes, names, sizes):
    assert set_sizes(names) == sizes


def test_an_incomplete_set_is_refused(set_sizes):
    with pytest.raises(BadInput, match="3 inputs are given, but an inference has 2"):
        set_sizes("x.npz state.npz x.npz")


def png(depth_bits, colour_type, row, **chunks):
    """Two rows of two pixels, written by hand, since Pillow cannot save every kind."""
    header = struct.pack(">IIBBBBB", 2, 2, depth_bits, colour_type, 0, 0, 0)
    pixels = zlib.compress((b"\0" + bytes.fromhex(row)) * 2)
    named = {name: bytes.fromhex(text) for name, text in chunks.items()}
    data = b"\x89PNG\r\n\x1a\n"
    for name, body in {"IHDR": header, **named, "IDAT": pixels, "IEND": b""}.items():
        chunk = name.encode() + body
        data += len(body).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return data


def pixels_of(channels):
    return [Tensor("image", (1, 2, 2, channels), np.dtype("uint8"))]


BLACK_BESIDE_CLEAR = {
    "RGBA": png(8, 6, "000000ff 00000000"),
    "RGBA of 16 bits": png(16, 6, "000000000000ffff 0000000000000000"),
    "LA": png(8, 4, "00ff 0000"),
    "LA of 16 bits": png(16, 4, "0000ffff 00000000"),
    "palette": png(8, 3, "00 01", PLTE="000000 000000", tRNS="ff00"),
    "RGB with a key": png(8, 2, "000000 102030", tRNS="0010 0020 0030"),
    "RGB of 16 bits with a key": png(16, 2, "000000000000 101120223033", tRNS="1011 2022 3033"),
    "grey with a key": png(8, 0, "00 40", tRNS="0040"),
    "grey of 16 bits with a key": png(16, 0, "0000 0040", tRNS="0040"),
    "grey of 4 bits with a key": png(4, 0, "05", tRNS="0005"),
    "grey of 2 bits with a key": png(2, 0, "10", tRNS="0001"),
    "grey of 1 bit with a key": png(1, 0, "40", tRNS="0001"),
}


@pytest.mark.parametrize("kind", BLACK_BESIDE_CLEAR)
def test_clear_pixels_are_white_unless_the_model_takes_alpha(load, kind):
    for channels in 1, 3:
        [loaded] = load("ink.png", BLACK_BESIDE_CLEAR[kind], pixels_of(channels))
        assert loaded.array[0, 0].tolist() == [[0] * channels, [255] * channels]
        assert "on white" in loaded.note
    [loaded] = load("ink.png", BLACK_BESIDE_CLEAR[kind], pixels_of(4))
    assert loaded.array[0, 0, :, 3].tolist() == [255, 0]
    assert "on white" not in loaded.note


def test_a_half_clear_pixel_is_blended_and_an_opaque_image_gets_no_note(load):
    [loaded] = load("a.png", png(8, 6, "ff000033 0000ffff"), pixels_of(3))
    assert loaded.array[0, 0].tolist() == [[255, 204, 204], [0, 0, 255]]
    [loaded] = load("a.png", png(8, 6, "ff0000ff 0000ffff"), pixels_of(3))
    assert "on white" not in loaded.note


FLOATS = Tensor("x", (2,), np.dtype("float32"))
DIGITS = "9" * 5000


@pytest.mark.parametrize("tensor", [FLOATS, Tensor("x", (2,), X.dtype, X.quantization)])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("a.csv", f"0.5\n{cell}") for cell in ("-inf", "nan", "1e999", DIGITS, f"0x{DIGITS}")),
        ("a.json", "[0.5, -Infinity]"),
        *(("a.h", f"float a[] = {{0.5, {cell}}};") for cell in ("INFINITY", "1e60", DIGITS)),
        ("a.h", f"float a[{DIGITS[:900]}] = {{0.5, 1}};"),
        ("a.h", f"float a[] = {{0.5, '{DIGITS}'}};"),
    ],
    ids=lambda value: value[:30],
)
def test_text_that_is_no_finite_number_gets_a_short_error(load, name, content, tensor):
    with pytest.raises(BadInput) as refusal:
        load(name, content, [tensor])
    assert len(str(refusal.value)) < 300


def test_a_float_tensor_takes_an_infinity_only_if_it_was_one(load):
    [loaded] = load("a.npy", saved(np.save, [1, -np.inf]), [FLOATS])
    assert loaded.array.tolist() == [1, -np.inf]
    with pytest.raises(BadInput, match="too large"):
        load("a.npy", saved(np.save, [1, 1e300]), [FLOATS])


@pytest.mark.parametrize("word", ["random:", "random:-", "random", "mlek:"])
def test_a_seed_of_thousands_of_digits_gets_a_short_error(cli, tmp_path, word):
    scenario = write_scenario(tmp_path / "s.toml", {"network": SMALL})
    done = cli("run", scenario, "--npu", "none", "--input", word + DIGITS)
    assert done.status == 2 and len(done.err) < 400
