import numpy as np
import pytest
from ethosu import mlw_codec
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.program.bitstream import CorruptWeights, decode_fast, decode_standard


def weights(seed, count, spread, zeros):
    random = np.random.default_rng(seed)
    values = np.clip(random.laplace(0, spread, count).round(), -255, 255)
    return (values * (random.random(count) >= zeros)).astype(int).tolist()


@pytest.mark.parametrize("zeros", [0, 0.5, 0.8, 0.97, 1])
@pytest.mark.parametrize("spread", [0.3, 2, 12, 60, 5000])
def test_decodes_what_velas_encoder_wrote(spread, zeros):
    for count in (1, 13, 700, 40_000):
        values = weights(count, count, spread, zeros)
        assert decode_standard(bytes(mlw_codec.encode(values))).tolist() == values


def test_follows_changes_of_palette_and_coding_within_a_stream():
    values = [w for n in range(12) for w in weights(n, 3000, 3 ** (n % 5), n % 3 * 0.45)]
    assert decode_standard(bytes(mlw_codec.encode(values))).tolist() == values


def test_a_stream_cut_inside_a_slice_is_corrupt():
    stream = bytes(mlw_codec.encode(weights(0, 500, 20, 0.2)))
    for size in range(1, len(stream) - 17):
        with pytest.raises(CorruptWeights):
            decode_standard(stream[:size])


@settings(max_examples=300)
@given(
    st.integers(0, 3),
    st.lists(st.integers(0, 10**6), min_size=1, max_size=4),
    st.binary(max_size=40),
)
def test_damage_gives_weights_or_a_fault(kind, flips, tail):
    stream = bytearray(mlw_codec.encode(weights(kind, 300, 4**kind, kind / 4)))
    for flip in flips:
        stream[flip // 8 % len(stream)] ^= 1 << flip % 8
    for decode in (decode_standard, decode_fast):
        try:
            assert np.abs(decode(bytes(stream + tail))).max(initial=0) <= 256
        except CorruptWeights as error:
            assert str(error)
