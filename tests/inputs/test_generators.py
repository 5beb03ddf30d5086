import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.flatbuffer import read_tflite
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.inputs import is_generator, load_inputs

PAIR = [
    Tensor("a", (1, 20_001), np.dtype("int8"), Quantization((1.0,), (5,))),
    Tensor("b", (10_000,), np.dtype("int16")),
]


def generated(words, tensors=PAIR):
    return [loaded.array.tobytes() for loaded in load_inputs(words, tensors, Path(), Limits())]


def test_mlek_is_newlibs_rand_running_on_across_tensors():
    state, expected = 1, bytearray()
    for _ in range(40_001):
        state = (state * 6364136223846793005 + 1) % 2**64
        expected.append(state >> 32 & 255)
    assert b"".join(generated(["mlek"])) == expected


def test_mlek_gives_the_inputs_that_were_run_on_the_fvp(corpus):
    cases = sorted(corpus.glob("compiled/fvp_*"))
    assert cases
    for case in cases:
        tensors = read_tflite((case / "model.tflite").read_bytes()).inputs
        files = sorted(case.glob("input*.bin"))
        assert generated(["mlek"], tensors) == [file.read_bytes() for file in files]


def test_tflm_benchmark_gives_the_crc_in_its_log(corpus):
    log = (corpus / "logs/captured/tflm_benchmark_person_detect_fvp.log").read_text()
    (data,) = generated(["tflm-benchmark"], [Tensor("x", (1, 96, 96, 1), np.dtype("int8"))])
    assert zlib.crc32(data) == int(re.search(r"Input CRC32: (\w+)", log)[1], 16)


@pytest.mark.parametrize("word", ["mlek", "tflm-benchmark", "random:3"])
def test_a_word_gives_a_tensor_the_same_bytes_however_the_others_are_fed(word):
    alone = generated([word])
    assert generated([word, word.upper()]) == alone
    assert generated(["zeros", word]) == [bytes(20_001), alone[1]]


def test_the_default_is_seed_zero_and_says_so():
    assert generated([]) == generated(["random:0"]) != generated(["random:1"])
    assert "random:0, as no input" in load_inputs([], PAIR, Path(), Limits())[0].note


@pytest.mark.parametrize(
    ("dtype", "lowest", "highest"),
    [("int8", -128, 127), ("uint8", 0, 255), ("float32", -1, 1), ("bool", 0, 1), ("int32", 0, 1)],
)
def test_random_values_span_what_a_model_can_take(dtype, lowest, highest):
    (data,) = generated(["random:1"], [Tensor("x", (9000,), np.dtype(dtype))])
    values = np.frombuffer(data, dtype).astype(float)
    assert (values.min(), values.max()) == pytest.approx((lowest, highest), abs=0.01)


def test_only_words_are_generators():
    assert is_generator("zeros") and is_generator("random:x")
    assert not any(map(is_generator, ["random.bin", Path("zeros"), b"zeros", np.zeros(2)]))


def test_a_bad_seed_and_a_huge_tensor_are_refused():
    with pytest.raises(BadInput, match="random:1"):
        generated(["random:-4"])
    with pytest.raises(BadInput, match=r"limits\.memory_mib"):
        generated(["zeros"], [Tensor("x", (1 << 40,), np.dtype("int8"))])
