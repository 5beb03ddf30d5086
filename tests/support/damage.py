"""A hypothesis strategy for the ways in which a file gets damaged."""

from hypothesis import strategies as st


def damaged(data):
    """`data` cut short, or with a few bits flipped."""

    def flip(bits):
        changed = bytearray(data)
        for bit in bits:
            changed[bit // 8] ^= 1 << bit % 8
        return bytes(changed)

    # Drawn through a generator, since hypothesis' own integers crowd at the start of the file.
    randoms = st.randoms(use_true_random=True)
    cuts = randoms.map(lambda r: data[: r.randrange(len(data))])
    flips = randoms.map(lambda r: flip(r.sample(range(8 * len(data)), r.randint(1, 4))))
    return st.one_of(flips, cuts)
