"""Recognise a file by its first bytes: a model, or something given by mistake."""

import re
from typing import Literal

Kind = Literal["tflite", "tosa", "pte", "npz"]
BareKind = Literal["ruhmi", "eon", "tvm", "ambiq"]  # C source with a stream apart from its weights

ZIP_MAGIC = b"PK\x03\x04"
NPY_MAGIC = b"\x93NUMPY"

# A flatbuffer's identifier follows the offset of its root table.
_IDENTIFIERS: dict[bytes, Kind] = {
    b"TFL3": "tflite", b"TOSA": "tosa", b"ET12": "pte", b"BP08": "pte",
}  # fmt: skip

_CONVERT = "convert it to a quantised .tflite"
_FAILED_DOWNLOADS = {
    rb"\Z": "the file is empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": (
        "an HTML page, not the file itself; download the raw file"
    ),
}
_OTHER_FORMATS = {
    rb"\x89HDF": f"a Keras (HDF5) model; {_CONVERT}",
    rb"\x08[\x03-\x0f][\x12\x3a]": f"looks like an ONNX model; {_CONVERT}",
    rb"\x08\x01\x12": f"looks like a TensorFlow SavedModel; {_CONVERT}",
    rb"\x80[\x02-\x05]": "a Python pickle, such as a PyTorch checkpoint; export a .pte",
    rb"\x7fELF": "a firmware image (ELF); give the model file that was built into it",
    rb"\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf": "a compressed archive; unpack it first",
    rb"COP[12]": "a bare command stream, with no weights; give Vela's .tflite or .npz",
    rb"....ET\d\d": "an ExecuTorch program of a format version other than ET12",
    rb"\x89PNG|\xff\xd8\xff": "an image, not a model; pass it with --input",
    rb"RIFF....WAVE": "a sound, not a model; pass it with --input",
    NPY_MAGIC: "a NumPy array, not a model; pass it with --input",
    rb"\xff\xfe|\xfe\xff": "not UTF-8 text; save it as UTF-8",
    rb".{0,4096}\[\[jobs\]\]": "a scenario, not a model; a scenario's name must end in .toml",
}


def kind_of(data: bytes) -> Kind | None:
    if data.startswith(ZIP_MAGIC):
        return "npz"
    # The root offset of a real file is small; text such as "/// TOSA" has a huge one.
    return _IDENTIFIERS.get(data[4:8]) if data[3:4] < b"\t" else None


def failed_download_in(data: bytes) -> str | None:
    return _first_match(_FAILED_DOWNLOADS, data)


def mistake_in(data: bytes) -> str | None:
    """What a file that is not a model seems to be, and what to do about it."""
    return failed_download_in(data) or _first_match(_OTHER_FORMATS, data)


def mistake_in_archive(names: list[str]) -> str:
    if any(name.endswith(("data.pkl", "archive_format")) for name in names):
        return "a PyTorch archive; export it to a .pte with ExecuTorch's Ethos-U backend"
    if "model.weights.h5" in names:
        return f"a Keras model; {_CONVERT}"
    return "an archive with no cmd_data, so not Vela's raw output; give the model file itself"


def _first_match(messages: dict[bytes, str], data: bytes) -> str | None:
    return next((text for start, text in messages.items() if re.match(start, data, re.S)), None)
