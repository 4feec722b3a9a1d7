"""The numbers that Paddle's CPU kernels draw for a seed, so seeded scripts keep their results.

They come from C++'s `minstd_rand`, through libstdc++'s float distributions.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MULTIPLIER, _MODULUS = 48271, 2**31 - 1


def uniform(seed: int, count: int) -> NDArray[np.float32]:
    """The first `count` draws from [0, 1)."""
    states = np.empty(count, np.int64)
    states[:1] = (seed % 2**32 % _MODULUS or 1) * _MULTIPLIER % _MODULUS
    done = 1
    while done < count:  # a state is the one `done` steps back, times a constant
        new = states[done : 2 * done]
        np.multiply(states[: new.size], pow(_MULTIPLIER, done, _MODULUS), out=new)
        new %= _MODULUS
        done *= 2
    states -= 1
    return np.minimum(states.astype(np.float32) / 2**31, np.float32(1 - 2**-24))


def normal(seed: int, count: int) -> NDArray[Any]:
    """The first `count` standard normal draws, by Marsaglia's polar method."""
    tries = count * 2 // 3 + 64  # each gives two draws, unless it falls outside the unit circle
    while True:
        points = uniform(seed, 2 * tries).reshape(tries, 2) * 2 - 1
        radii = np.square(points).sum(1)
        inside = (radii > 0) & (radii <= 1)
        if 2 * inside.sum() >= count:
            radii = radii[inside, None]
            return np.ravel(points[inside, ::-1] * np.sqrt(-2 * np.log(radii) / radii))[:count]
        tries *= 2
