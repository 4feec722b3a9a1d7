"""The error function and GELU. NumPy has no `erf`, so it is made of `exp` and a polynomial."""

import functools
import math

import numpy as np

from feedline.program.ops.activations import Activation
from feedline.program.ops.base import Array, Context

_REACH = 6.0  # beyond it, erfc is below the precision of a float64
_CUBIC = 0.044715


@functools.cache
def _coefficients(degree: int) -> list[float]:
    """Of erfc(z) * exp(z * z) in u, highest first. As z rises to _REACH, u falls from 1 to -1."""

    us = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))  # Chebyshev's nodes
    values = [math.erfc(z) * math.exp(z * z) for z in _REACH * (1 - us) / (4 + 2 * us)]
    return [float(c) for c in np.linalg.solve(np.vander(us), values)]


def _erfc(ctx: Context, z: Array) -> Array:
    """For z >= 0, to 3e-7 in float32 and 1e-14 in float64."""
    near = ctx.xp.minimum(z, _REACH)
    u = (_REACH - 4 * near) / (_REACH + 2 * near)
    coefficients = _coefficients(20 if z.dtype == np.float64 else 9)
    return functools.reduce(lambda total, c: total * u + c, coefficients) * ctx.xp.exp(-z * z)


class Erf(Activation, type="erf"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return (1 - _erfc(ctx, ctx.xp.abs(x))) * ctx.xp.sign(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ctx.xp.exp(-x * x) * (2 / math.sqrt(math.pi))


class Gelu(Activation, type="gelu"):
    approximate: bool = False

    def compute(self, ctx: Context, x: Array) -> Array:
        xp = ctx.xp
        if self.approximate:
            ctx.saved = 0.5 + 0.5 * xp.tanh(x * (1 + _CUBIC * x * x) * math.sqrt(2 / math.pi))
        else:
            tail = 0.5 * _erfc(ctx, xp.abs(x) * math.sqrt(0.5))
            ctx.saved = xp.where(x < 0, tail, 1 - tail)
        return x * ctx.saved

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        share = ctx.saved
        if self.approximate:
            density = share * (1 - share) * (1 + 3 * _CUBIC * x * x) * math.sqrt(8 / math.pi)
        else:
            density = ctx.xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        return dy * (share + x * density)
