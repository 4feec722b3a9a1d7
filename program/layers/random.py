"""Layers that choose at random on every run. With a seed most draw the same each time."""

import secrets
from collections.abc import Sequence

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable, default_main_program
from feedline.program.layers.layer import Layer, apply, state
from feedline.program.layers.sizes import SizesLike, split_sizes
from feedline.program.ops import random, shuffle


@export("layers.nn")
def uniform_random(
    shape: SizesLike,
    dtype: DTypeLike = "float32",
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Variable:
    return _random(random.UniformRandom, shape, dtype, seed, min=float(min), max=float(max))


@export("layers.nn")
def gaussian_random(
    shape: SizesLike,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeLike = "float32",
) -> Variable:
    return _random(random.GaussianRandom, shape, dtype, seed, mean=float(mean), std=float(std))


def _random(
    kind: type[random.Random], shape: SizesLike, dtype: DTypeLike, seed: int, **spread: float
) -> Variable:
    layer = Layer(kind.type)
    known, tensor, tensors = split_sizes(layer, shape)
    op = kind(shape=known, dtype=var_type(dtype), seed=seed, **spread)
    return layer.result(op, tensor, tensors)


@export("layers.nn")
def uniform_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DTypeLike = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Variable:
    axes = {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    op = random.UniformBatch(
        shape=list(shape), dtype=var_type(dtype), min=float(min), max=float(max), seed=seed, **axes
    )
    return apply(op, input)


@export("layers.nn")
def gaussian_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeLike = "float32",
) -> Variable:
    axes = {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    op = random.GaussianBatch(
        shape=list(shape),
        dtype=var_type(dtype),
        mean=float(mean),
        std=float(std),
        seed=seed,
        **axes,
    )
    return apply(op, input)


@export("contrib.layers")
def shuffle_batch(x: Variable, seed: int | Variable | None = None) -> Variable:
    """The rows along the last axis, in a new order on every run. It is not Paddle's order."""
    layer = Layer("shuffle_batch")
    if not isinstance(seed, Variable):
        first = default_main_program().random_seed or secrets.randbits(31) if seed is None else seed
        seed = state(unique_name.generate("shuffle_batch_seed"), [1], "int64", first)
    return layer.result(shuffle.ShuffleBatch(), x, seed, out=(None, None, seed))
