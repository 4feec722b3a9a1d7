"""Random numbers. For a seed they are Paddle's, so seeded scripts keep their results."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.program.ops.base import Array, Context, Shape

_MULTIPLIER, _MODULUS = 48271, 2**31 - 1


class SeededDraws:
    """C++'s `minstd_rand`, through libstdc++'s float distributions. Each call starts afresh."""

    def __init__(self, seed: int) -> None:
        self.start = seed % 2**32 % _MODULUS or 1

    def random(self, count: int, /) -> NDArray[Any]:
        states = np.empty(count, np.int64)
        states[:1] = self.start * _MULTIPLIER % _MODULUS
        done = 1
        while done < count:  # a state is the one `done` steps back, times a constant
            new = states[done : 2 * done]
            np.multiply(states[: new.size], pow(_MULTIPLIER, done, _MODULUS), out=new)
            new %= _MODULUS
            done *= 2
        states -= 1
        return np.minimum(states.astype(np.float32) / 2**31, np.float32(1 - 2**-24))

    def standard_normal(self, count: int, /) -> NDArray[Any]:
        """By Marsaglia's polar method: a point inside the unit circle gives two draws."""
        tries = count * 2 // 3 + 64
        while True:
            points = self.random(2 * tries).reshape(tries, 2) * 2 - 1
            radii = np.square(points).sum(1)
            inside = (radii > 0) & (radii <= 1)
            if 2 * inside.sum() >= count:
                radii = radii[inside, None]
                return np.ravel(points[inside, ::-1] * np.sqrt(-2 * np.log(radii) / radii))[:count]
            tries *= 2


def uniform(ctx: Context, shape: Shape, seed: int) -> Array:
    """From [0, 1). With a seed they are the same on every run, as in Paddle."""
    return _seeded(ctx, shape, SeededDraws(seed).random) if seed else ctx.machine.uniform(shape)


def normal(ctx: Context, shape: Shape, seed: int) -> Array:
    if seed:
        return _seeded(ctx, shape, SeededDraws(seed).standard_normal)
    radius = ctx.xp.sqrt(-2 * ctx.xp.log1p(-ctx.machine.uniform(shape)))
    return radius * ctx.xp.cos(ctx.machine.uniform(shape) * math.tau)


def _seeded(ctx: Context, shape: Shape, draw: Any) -> Array:
    return ctx.machine.constant(ctx.machine.derive(draw, math.prod(shape))).reshape(shape)
