"""Ops that fill an array with random numbers. One seed gives the same on every place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import Array, Context, Int64, Op, Shape, Spec
from feedline.program.ops.draws import normal, uniform
from feedline.program.ops.fill import declared_shape, with_size_of
from feedline.program.ops.sizes import actual_sizes


class Random(Op, inputs="ShapeTensor? ShapeTensorList*?"):
    """Subclasses give `draw`."""

    shape: Sequence[Int64] = ()
    dtype: int = VarType.FP32
    seed: int = 0

    def infer(self, tensor: Spec | None, tensors: Sequence[Spec] = ()) -> Spec:
        return Spec(declared_shape(self.shape, tensor, tensors), numpy_dtype(self.dtype))

    def shape_for(self, ctx: Context, *inputs: Any) -> Shape:
        return tuple(actual_sizes(ctx, self.shape, *inputs))

    def compute(self, ctx: Context, *inputs: Any) -> Array:
        values = self.draw(ctx, self.shape_for(ctx, *inputs))
        return values.astype(numpy_dtype(self.dtype), copy=False)

    def draw(self, ctx: Context, shape: Shape) -> Array:
        raise NotImplementedError


class UniformRandom(Random, type="uniform_random"):
    min: float = -1.0
    max: float = 1.0

    def draw(self, ctx: Context, shape: Shape) -> Array:
        return uniform(ctx, shape, self.seed) * (self.max - self.min) + self.min


class GaussianRandom(Random, type="gaussian_random"):
    mean: float = 0.0
    std: float = 1.0

    def draw(self, ctx: Context, shape: Shape) -> Array:
        return normal(ctx, shape, self.seed) * self.std + self.mean


class TruncatedGaussianRandom(GaussianRandom, type="truncated_gaussian_random"):
    shape: Sequence[int] = ()

    def draw(self, ctx: Context, shape: Shape) -> Array:
        # Inverts the distribution function between -2 and 2, through a table of it.
        points = np.linspace(-2, 2, 4097)
        shares = [(math.erf(x / 2**0.5) / math.erf(2**0.5) + 1) / 2 for x in points.tolist()]
        values = np.interp(ctx.machine.read(uniform(ctx, shape, self.seed)), shares, points)
        return ctx.machine.constant(values * self.std + self.mean)


class BatchRandom(Random, inputs="Input"):
    """Takes one size from its input."""

    shape: Sequence[int] = ()
    input_dim_idx: int = 0
    output_dim_idx: int = 0

    def _like(self, like: Shape) -> Shape:
        return with_size_of(like, self.input_dim_idx, self.shape, self.output_dim_idx)

    def infer(self, x: Any, *_: Any) -> Spec:
        return Spec(self._like(x.shape), numpy_dtype(self.dtype))

    def shape_for(self, ctx: Context, *inputs: Any) -> Shape:
        return self._like(inputs[0].shape)


class UniformBatch(BatchRandom, UniformRandom, type="uniform_random_batch_size_like"):
    min: float = -1.0
    max: float = 1.0


class GaussianBatch(BatchRandom, GaussianRandom, type="gaussian_random_batch_size_like"):
    mean: float = 0.0
    std: float = 1.0
