"""The Mersenne twisters of C++, from which Paddle draws classes, so that a seed gives the same."""

import functools

import numpy as np

from feedline.program.ops.base import Table

_WORDS, _HALF, _LOW = 312, 156, np.uint64(2**31 - 1)


def seeded_fractions(seed: int, count: int) -> Table:
    """The first `count` numbers of `mt19937_64`, which NumPy lacks, over 2 ** 64."""
    return _fractions(seed % 2**32, 1 << (count // _WORDS).bit_length())[:count]


def seeded_pairs(seed: int, count: int) -> Table:
    """Fractions from `mt19937`: in turn for an int, which takes a word, and a double, two."""
    words = np.random.RandomState(seed % 2**32).randint(
        2**32, size=(count // 2, 3), dtype=np.uint32
    )
    return words[:, ::2].ravel() * 2.0**-32


@functools.lru_cache(8)  # a seeded op starts afresh on every run
def _fractions(seed: int, rounds: int) -> Table:
    state = [seed]
    for at in range(1, _WORDS):
        state.append((6364136223846793005 * (state[-1] ^ state[-1] >> 62) + at) % 2**64)
    words = np.empty((rounds + 1) * _WORDS, np.uint64)
    words[:_WORDS] = state
    for start in range(0, rounds * _WORDS, _HALF):  # each half depends only on earlier ones
        rest = words[start:]
        mixed = rest[:_HALF] & ~_LOW | rest[1 : _HALF + 1] & _LOW
        twisted = mixed >> 1 ^ (mixed & 1) * 0xB5026F5AA96619E9
        rest[_WORDS : _WORDS + _HALF] = rest[_HALF:_WORDS] ^ twisted
    x = words[_WORDS:]
    x ^= x >> 29 & 0x5555555555555555
    x ^= x << 17 & 0x71D67FFFEDA60000
    x ^= x << 37 & 0xFFF7EEE000000000
    return (x ^ x >> 43) * 2.0**-64
