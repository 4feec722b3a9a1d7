"""Ops that make values from nothing: constants and random draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.program.dtypes import VarType, numpy_dtype, var_type
from feedline.program.ops.base import Array, Context, Op, Spec


class Source(Op, inputs=""):
    shape: Sequence[int] = ()
    dtype: int = VarType.FP32

    def infer(self) -> Spec:
        if any(size < 0 for size in self.shape):
            raise ValueError(f"every size must be known, but the shape is {list(self.shape)}")
        return Spec(tuple(self.shape), numpy_dtype(self.dtype))


class FillConstant(Source, type="fill_constant"):
    value: float = 0.0

    def compute(self, ctx: Context) -> Array:
        return ctx.xp.full(tuple(self.shape), self.value, numpy_dtype(self.dtype))


class AssignValue(Source, type="assign_value"):
    fp32_values: Any = ()
    int32_values: Any = ()
    int64_values: Any = ()

    @classmethod
    def of(cls, array: NDArray[Any]) -> "AssignValue":
        field = {"int32": "int32", "int64": "int64"}.get(array.dtype.name, "fp32")
        values = {f"{field}_values": array.ravel()}
        return cls(shape=array.shape, dtype=var_type(array.dtype), **values)

    def compute(self, ctx: Context) -> Array:
        values = max(self.fp32_values, self.int32_values, self.int64_values, key=len)
        return ctx.machine.constant(np.array(values, numpy_dtype(self.dtype)).reshape(self.shape))


class Random(Source):
    """Drawn on the host, so one seed gives the same weights on every place."""

    seed: int = 0

    def compute(self, ctx: Context) -> Array:
        values = self.draw(ctx.machine.generator(self.seed), tuple(self.shape))
        return ctx.machine.constant(values.astype(numpy_dtype(self.dtype)))

    def draw(self, rng: "np.random.Generator", shape: tuple[int, ...]) -> NDArray[Any]:
        raise NotImplementedError


class UniformRandom(Random, type="uniform_random"):
    min: float = -1.0
    max: float = 1.0

    def draw(self, rng: "np.random.Generator", shape: tuple[int, ...]) -> NDArray[Any]:
        return rng.uniform(self.min, self.max, shape)


class GaussianRandom(Random, type="gaussian_random"):
    mean: float = 0.0
    std: float = 1.0

    def draw(self, rng: "np.random.Generator", shape: tuple[int, ...]) -> NDArray[Any]:
        return rng.normal(self.mean, self.std, shape)


class TruncatedGaussianRandom(GaussianRandom, type="truncated_gaussian_random"):
    def draw(self, rng: "np.random.Generator", shape: tuple[int, ...]) -> NDArray[Any]:
        draws = rng.standard_normal(shape)
        while (outside := np.abs(draws) > 2).any():
            draws[outside] = rng.standard_normal(outside.sum())
        return self.mean + self.std * draws
