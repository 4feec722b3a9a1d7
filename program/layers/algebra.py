"""Distances, diagonals and products of vectors and matrices. All are made of other layers."""

import math

import numpy as np

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers import activations as fn
from feedline.program.layers.compare import logical_and, logical_or
from feedline.program.layers.indexing import pad
from feedline.program.layers.layer import detached
from feedline.program.layers.math import (
    cast,
    elementwise_mul,
    elementwise_sub,
    reduce_all,
    reduce_max,
    reduce_min,
    reduce_sum,
)
from feedline.program.layers.preview import into, roll
from feedline.program.layers.shapes import reshape, transpose, unsqueeze
from feedline.program.layers.tensor import assign
from feedline.program.ops.base import normal_axis, product


@export("layers.nn")
def dist(x: Variable, y: Variable, p: float = 2) -> Variable:
    """The p-norm of the whole difference. For p = 0, how many elements differ."""
    gaps = fn.abs(elementwise_sub(x, y))
    if math.isinf(p):
        return reduce_max(gaps) if p > 0 else reduce_min(gaps)
    if p == 0:
        return reduce_sum(cast(gaps != 0, x.dtype))
    total = reduce_sum(fn.pow(gaps, p))
    same = cast(total == 0, x.dtype)  # where the root has no slope
    return fn.pow(total + same, 1 / p) - same


@export("layers.nn")
def allclose(
    input: Variable,
    other: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: str | None = None,
) -> Variable:
    excess = fn.abs(input - other) - fn.abs(other) * rtol
    close = logical_or(excess <= atol, input == other)  # the latter for infinities
    if equal_nan:
        close = logical_or(close, logical_and(input != input, other != other))
    return reduce_all(close)


@export("layers.nn")
def cross(input: Variable, other: Variable, dim: int | None = None) -> Variable:
    """Along `dim`, or else the first axis of size 3."""
    axes = [axis for axis, size in enumerate(input.shape) if size == 3]
    axis = next(iter(axes), None) if dim is None else normal_axis(dim, len(input.shape))
    if axis not in axes:
        raise ValueError(f"cross needs an axis of size 3, but got {input!r} and dim={dim}.")
    return roll(input * roll(other, -1, axis) - roll(input, -1, axis) * other, -1, axis)


@export("layers.tensor")
def kron(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    rank = max(len(x.shape), len(y.shape))
    left, right = ((1,) * (rank - len(each.shape)) + each.shape for each in (x, y))
    blocks = elementwise_mul(
        reshape(x, [n for size in left for n in (size, 1)]),
        reshape(y, [n for size in right for n in (1, size)]),
    )
    return into(out, reshape(blocks, list(map(product, zip(left, right, strict=True)))))


@export("layers.tensor")
def trace(
    input: Variable,
    offset: int = 0,
    dim1: int = 0,
    dim2: int = 1,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    matrices = transpose(input, _last(len(input.shape), dim1, dim2))
    rows, columns = matrices.shape[-2:]
    if -1 in (rows, columns):
        raise ValueError(f"trace needs known sizes on axes {dim1} and {dim2} of {input!r}.")
    diagonal = assign(np.eye(rows, columns, offset, input.numpy_dtype))
    return into(out, reduce_sum(matrices * detached(diagonal), [-2, -1]))


@export("layers.nn")
def diag_embed(input: Variable, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Variable:
    """Matrices on the axes `dim1` and `dim2`, with the last axis of `input` as a diagonal."""
    input = input if isinstance(input, Variable) else assign(input)
    rank, size = len(input.shape) + 1, input.shape[-1] + abs(offset)
    if input.shape[-1] < 0:
        raise ValueError(f"diag_embed needs a known last size, but got {input!r}.")
    rows = pad(input, [*[0, 0] * (rank - 2), max(-offset, 0), max(offset, 0)])
    diagonal = assign(np.eye(size, size, offset, input.numpy_dtype))
    matrices = elementwise_mul(unsqueeze(rows, [rank - 1]), diagonal)
    return detached(transpose(matrices, np.argsort(_last(rank, dim1, dim2)).tolist()))


def _last(rank: int, *axes: int) -> list[int]:
    """All axes, with these at the end."""
    last = [normal_axis(axis, rank) for axis in axes]
    return [*(axis for axis in range(rank) if axis not in last), *last]
