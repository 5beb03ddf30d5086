import contextlib
import io
import struct
import uuid
import wave

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.inputs import load_inputs
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved
from tests.support.damage import damaged

PCM = np.int16([-32768, -256, 0, 256, 12800, 32512])
REAL = PCM / 32768
SAMPLES = tensor((1, 6), "int16", 2**-15)


def plain(stored, width_bytes=2, channels=1, rate_hz=16000):
    """As Python's own module writes it."""
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((channels, width_bytes, rate_hz, 0, "NONE", ""))
        sound.writeframes(stored)
    return file.getvalue()


def riff(stored, code, bits, *, extensible=False, before=b"", size_bytes=None):
    width = -(-bits // 8)
    form = struct.pack(
        "<HHIIHH", 0xFFFE if extensible else code, 1, 8000, 8000 * width, width, bits
    )
    if extensible:
        form += struct.pack("<HHI", 22, bits, 4)
        form += uuid.UUID(f"{code:08x}-0000-0010-8000-00aa00389b71").bytes_le
    body = b"WAVE" + before + b"fmt " + struct.pack("<I", len(form)) + form
    body += b"data" + struct.pack("<I", size_bytes or len(stored)) + stored.tobytes()
    return b"RIFF" + struct.pack("<I", len(body)) + body


def as_bytes(values):
    return np.frombuffer(values.tobytes(), np.uint8)


WIDE = as_bytes(PCM.astype("<i4") << 16)
THREE_BYTES = WIDE.reshape(-1, 4)[:, 1:].ravel()
FORMS = {
    "8 bits": plain((PCM // 256 + 128).astype(np.uint8), 1),
    "16 bits": plain(PCM),
    "24 bits": plain(THREE_BYTES, 3),
    "32 bits": plain(WIDE, 4),
    "20 bits": riff(THREE_BYTES, 1, 20),
    "float": riff(as_bytes(REAL.astype("<f4")), 3, 32),
    "double": riff(as_bytes(REAL), 3, 64),
    "extensible": riff(THREE_BYTES, 1, 24, extensible=True),
    "extensible float": riff(as_bytes(REAL.astype("<f4")), 3, 32, extensible=True),
    "an odd chunk first": riff(as_bytes(PCM), 1, 16, before=b"LIST\3\0\0\0abc\0"),
    "a tag last": plain(PCM) + b"id3 \xff\0\0\0",
    "piped": riff(as_bytes(PCM), 1, 16, size_bytes=0xFFFFFFFF),
    "stereo": plain(
        np.stack([PCM + np.int16(PCM == 0) * 9, PCM - np.int16(PCM == 0) * 9], 1), 2, 2
    ),
}


@pytest.fixture
def load(tmp_path):
    def load(content, wanted=SAMPLES, name="a.wav", **limits):
        (tmp_path / name).write_bytes(content)
        return load_inputs([name], [wanted], tmp_path, Limits(**limits))[0]

    return load


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(load, form):
    loaded = load(FORMS[form], name="clip")
    np.testing.assert_array_equal(loaded.array, [PCM], strict=True)
    assert "6 samples at " in loaded.note and ("averaged" in loaded.note) == (form == "stereo")


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (tensor((1, 6, 1), "float32"), REAL),
        (tensor((1, 6), "int16"), PCM),
        (tensor((1, 6), "int16", 1.0), PCM),
        (tensor((6,), "int8", 1 / 128), PCM // 256),
        (tensor((6,), "int8", 1 / 256), [-128, -2, 0, 2, 100, 127]),
        (tensor((6,), "uint8"), PCM // 256 + 128),
    ],
)
def test_samples_are_scaled_for_the_tensor(load, wanted, expected):
    np.testing.assert_array_equal(load(plain(PCM), wanted).array.ravel(), expected)


def test_a_tensor_with_two_channels_gets_both(load):
    stereo = plain(PCM, channels=2)
    assert load(stereo, tensor((1, 3, 2), "int16")).array[0].tolist() == PCM.reshape(3, 2).tolist()
    assert load(stereo, tensor((2, 3), "int16")).array.tolist() == PCM.reshape(3, 2).T.tolist()


def test_a_short_clip_is_padded_with_silence_to_a_second(load):
    loaded = load(plain(PCM), tensor((1, 16000), "int8", 1 / 128, 3))
    assert set(loaded.array[0, 6:]) == {3} and "padded with silence to 16,000" in loaded.note


def silence(frames, rate_hz=16000):
    return plain(bytes(2 * frames), rate_hz=rate_hz)


SECOND = tensor((1, 16000), "float32")
REFUSED = {
    "MFCCs": (silence(490), tensor((1, 49, 10, 1), "int8", 1 / 128), "features"),
    "flat MFCCs": (silence(490), tensor((1, 490), "int8", 1.07, 102), "range of features"),
    "a flat spectrogram": (silence(1960), tensor((1, 1960), "int8", 1 / 255, -128), "features"),
    "wide features": (silence(96), tensor((1, 96), "int16", 0.000625), "range of features"),
    "float features": (silence(16000), tensor((1, 250), "float32"), "If it takes features"),
    "many float features": (silence(3000), tensor((1, 3960), "float32"), "If it takes features"),
    "a higher rate": (silence(44100, 44100), SECOND, "44,100 samples at 44,100 Hz.*give 16,000"),
    "a lower rate": (silence(8000, 8000), SECOND, "8,000 samples at 8,000 Hz"),
    "too long": (silence(16001), SECOND, "16,001 samples"),
    "indices": (plain(PCM), tensor((6,), "int32"), "no one scale"),
    "mu-law": (riff(as_bytes(PCM), 7, 8), SAMPLES, "16-bit PCM"),
    "cut short": (plain(PCM)[:-2], SAMPLES, "cut short"),
    "empty": (silence(0), SAMPLES, "no samples"),
    "NaN": (riff(as_bytes(np.float32([np.nan] * 6)), 3, 32), SAMPLES, "finite"),
    "unscaled floats": (riff(as_bytes(np.float32(PCM)), 3, 32), SAMPLES, "outside -1 to 1"),
    "an MP3": (b"ID3\4" + bytes(8), SAMPLES, "not a plain WAV"),
    "large": (silence(200_000), SAMPLES, "limits.file_mib"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_right_is_refused(load, case):
    content, wanted, message = REFUSED[case]
    with pytest.raises(BadInput, match=f"a.wav: .*{message}"):
        load(content, wanted, file_mib=1)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.sampled_from(list(FORMS.values())).flatmap(damaged))
def test_damage_is_only_ever_bad_input(load, content):
    with contextlib.suppress(BadInput):
        loaded = load(content)
        assert (loaded.array.shape, loaded.array.dtype) == (SAMPLES.shape, SAMPLES.dtype)


def test_eval_finds_clips_in_the_folders_of_their_classes(tmp_path):
    scores = tensor((1, 2), "float32")
    model = saved(tmp_path, single("RELU", [scores], [scores]))
    for name, clip in {"0/a.wav": [9, 1], "1/b.WAV": [1, 9], "1/c.wav": [9, 1]}.items():
        (path := tmp_path / "clips" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(plain(np.int16(clip)))
    found = npusim.evaluate(model, tmp_path / "clips", npu="none", jobs=1).to_json()
    assert found["top1"] == pytest.approx(2 / 3, abs=1e-3)
