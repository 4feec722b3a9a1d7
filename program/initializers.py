"""Initializers: each adds to the startup program the op that gives a variable its first value."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.program.exports import export
from feedline.program.graph import Block, Variable
from feedline.program.ops import fill, random
from feedline.program.ops.base import Op


@export("initializer")
class Initializer:
    def __call__(self, var: Variable, block: Block) -> None:
        block.append(self.op(var, block.program.random_seed), (), var)

    def op(self, var: Variable, program_seed: int) -> Op:
        raise NotImplementedError


@export("initializer", "Constant", "ConstantInitializer")
class Constant(Initializer):
    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self.value = value

    def op(self, var: Variable, program_seed: int) -> Op:
        return fill.FillConstant.of(var.shape, var.dtype, self.value)


@export("initializer", "Uniform", "UniformInitializer")
class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        if high < low:
            raise ValueError(f"Uniform needs low <= high, but got low={low} and high={high}.")
        self.low, self.high, self.seed = float(low), float(high), seed

    def op(self, var: Variable, program_seed: int) -> Op:
        seed = self.seed or program_seed
        return random.UniformRandom(
            shape=var.shape, dtype=var.dtype, min=self.low, max=self.high, seed=seed
        )


@export("initializer", "Normal", "NormalInitializer")
class Normal(Initializer):
    _draw = random.GaussianRandom

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self.loc, self.scale, self.seed = float(loc), float(scale), seed

    def op(self, var: Variable, program_seed: int) -> Op:
        seed = self.seed or program_seed
        return self._draw(
            shape=var.shape, dtype=var.dtype, mean=self.loc, std=self.scale, seed=seed
        )


@export("initializer", "TruncatedNormal", "TruncatedNormalInitializer")
class TruncatedNormal(Normal):
    """Normal, without the draws that are over two standard deviations from the mean."""

    _draw = random.TruncatedGaussianRandom


@export("initializer", "Xavier", "XavierInitializer")
class Xavier(Initializer):
    """Variance 2 / (fan_in + fan_out)."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: int | None = None,
        fan_out: int | None = None,
        seed: int = 0,
    ) -> None:
        self.uniform, self.fan_in, self.fan_out, self.seed = uniform, fan_in, fan_out, seed

    def op(self, var: Variable, program_seed: int) -> Op:
        fan_in, fan_out = _fans(var.shape)
        variance = 2 / ((self.fan_in or fan_in) + (self.fan_out or fan_out))
        return _with_variance(variance, self.uniform, self.seed).op(var, program_seed)


@export("initializer", "MSRA", "MSRAInitializer")
class MSRA(Initializer):
    """Variance 2 / fan_in."""

    def __init__(self, uniform: bool = True, fan_in: int | None = None, seed: int = 0) -> None:
        self.uniform, self.fan_in, self.seed = uniform, fan_in, seed

    def op(self, var: Variable, program_seed: int) -> Op:
        variance = 2 / (self.fan_in or _fans(var.shape)[0])
        return _with_variance(variance, self.uniform, self.seed).op(var, program_seed)


@export("initializer")
class NumpyArrayInitializer(Initializer):
    def __init__(self, value: NDArray[Any]) -> None:
        self.value = np.array(value)

    def op(self, var: Variable, program_seed: int) -> Op:
        if self.value.size != math.prod(var.shape):
            raise ValueError(
                f"NumpyArrayInitializer got an array of shape {list(self.value.shape)} for {var!r}."
            )
        return fill.AssignValue.of(self.value.reshape(var.shape).astype(var.numpy_dtype))


@export("initializer", "Bilinear", "BilinearInitializer")
class Bilinear(Initializer):
    """Filters with which a transposed convolution enlarges an image smoothly."""

    def op(self, var: Variable, program_seed: int) -> Op:
        if len(var.shape) != 4 or var.shape[2] != var.shape[3]:
            raise ValueError(f"Bilinear needs square filters, not {var!r}.")
        size = var.shape[3]
        half = math.ceil(size / 2)
        centre = (2 * half - 1 - half % 2) / (2 * half)
        cells = np.arange(size * size).reshape(size, size)
        # The row keeps its fraction, as in Paddle under Python 3.
        across, down = (1 - abs(place / half - centre) for place in (cells % size, cells / size))
        return fill.AssignValue.of(
            np.broadcast_to(across * down, var.shape).astype(var.numpy_dtype)
        )


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) <= 2:
        return shape[0], shape[-1]
    window = math.prod(shape[2:])  # a filter: [out, in, *window]
    return shape[1] * window, shape[0] * window


def _with_variance(variance: float, uniform: bool, seed: int) -> Initializer:
    limit = math.sqrt(3 * variance)
    return Uniform(-limit, limit, seed) if uniform else Normal(0.0, math.sqrt(variance), seed)
