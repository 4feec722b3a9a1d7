"""Tensor functions of Paddle 2 that 1.8 has among its layers. Most are made of other layers."""

from collections.abc import Sequence

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers import activations as fn
from feedline.program.layers import indexing, math, random, ranges, shapes
from feedline.program.layers.compare import equal
from feedline.program.layers.layer import Layer, apply, detached, listed
from feedline.program.layers.math import Axes
from feedline.program.layers.scatter import argsort, where
from feedline.program.layers.sizes import SizesLike
from feedline.program.layers.tensor import assign, fill_constant
from feedline.program.ops.fill import FillLike
from feedline.program.ops.math import BatchMatMul


def into(out: Variable | None, result: Variable) -> Variable:
    return result if out is None else assign(result, out)


@export("layers.tensor")
def full(
    shape: SizesLike,
    fill_value: float | Variable,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    return fill_constant(shape, "float32" if dtype is None else dtype, fill_value, out=out)


@export("layers.tensor")
def full_like(
    input: Variable,
    fill_value: float,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    op = FillLike(value=float(fill_value), dtype=-1 if dtype is None else var_type(dtype))
    return detached(Layer("full_like", name).result(op, input, out=out))


@export("layers.nn")
def clamp(
    input: Variable,
    min: float | Variable | None = None,
    max: float | Variable | None = None,
    output: Variable | None = None,
    name: str | None = None,
) -> Variable:
    for bound, limit in ((min, math.elementwise_max), (max, math.elementwise_min)):
        if bound is not None:
            input = limit(input, fill_constant([1], input.dtype, bound))
    return into(output, input)


@export("layers.nn")
def log_softmax(
    input: Variable,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    x = input if dtype is None else math.cast(input, dtype)
    return fn.log(fn.softmax(x, axis=-1 if axis is None else axis), name)


@export("layers.nn")
def logsumexp(
    x: Variable,
    dim: Axes = None,
    keepdim: bool = False,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    peak = detached(math.reduce_max(x, dim, keep_dim=True))  # taken out so exp cannot overflow
    logs = fn.log(math.reduce_sum(fn.exp(x - peak), dim, keep_dim=True)) + peak
    return into(out, logs if keepdim else math.reduce_sum(logs, dim))


@export("layers.nn")
def bmm(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return apply(BatchMatMul(), x, y, name=name)


@export("layers.nn")
def dot(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return math.reduce_sum(x * y, -1, keep_dim=True, name=name)


@export("layers.nn")
def addmm(
    input: Variable,
    x: Variable,
    y: Variable,
    alpha: float = 1.0,
    beta: float = 1.0,
    name: str | None = None,
) -> Variable:
    return math.elementwise_add(math.matmul(x, y, alpha=alpha), input * beta, name=name)


@export("layers.nn")
def addcmul(
    input: Variable,
    tensor1: Variable,
    tensor2: Variable,
    value: float = 1.0,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    return into(out, math.elementwise_add(input, math.elementwise_mul(tensor1, tensor2) * value))


@export("layers.nn")
def elementwise_equal(x: Variable, y: Variable, name: str | None = None) -> Variable:
    return equal(x, y)


@export("layers.nn")
def nonzero(input: Variable, as_tuple: bool = False) -> Variable | tuple[Variable, ...]:
    places = where(input)
    return tuple(places[:, a : a + 1] for a in range(len(input.shape))) if as_tuple else places


@export("layers.nn")
def t(input: Variable, name: str | None = None) -> Variable:
    return input if len(input.shape) == 1 else shapes.transpose(input, [1, 0], name)


@export("layers.nn")
def flip(input: Variable, dims: Sequence[int], name: str | None = None) -> Variable:
    return indexing.reverse(input, [axis % len(input.shape) for axis in dims])


@export("layers.nn")
def index_select(input: Variable, index: Variable, dim: int = 0) -> Variable:
    order = list(range(len(input.shape)))
    order[0], order[dim] = order[dim], 0
    rows = indexing.gather(shapes.transpose(input, order), index, overwrite=False)
    return shapes.transpose(rows, order)


@export("layers.nn")
def roll(input: Variable, shifts: int | Sequence[int], dims: Axes = None) -> Variable:
    if dims is None:
        rolled = roll(shapes.reshape(input, [-1]), shifts, 0)
        return shapes.reshape(rolled, input.shape, shapes.shape(input))
    out = input
    for shift, axis in zip(listed(shifts), listed(dims), strict=True):
        size = shapes.shape(input)[axis]
        places = ranges.range(0, size, 1, "int32") + (
            size - fill_constant([1], "int32", shift) % size
        )
        out = index_select(out, places % size, axis)
    out.shape = input.shape
    return out


@export("layers.nn")
def meshgrid(input: Sequence[Variable], name: str | None = None) -> list[Variable]:
    rank, sizes = len(input), [shapes.shape(x) if x.shape[0] < 0 else x.shape[0] for x in input]
    return [
        shapes.expand(
            shapes.reshape(x, [x.shape[0] if a == own else 1 for a in range(rank)]),
            [1 if a == own else sizes[a] for a in range(rank)],
        )
        for own, x in enumerate(input)
    ]


@export("layers.nn")
def randn(
    shape: SizesLike,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    draws = into(out, random.gaussian_random(shape, dtype="float32" if dtype is None else dtype))
    draws.stop_gradient = stop_gradient
    return draws


@export("layers.nn")
def randint(
    low: int,
    high: int | None = None,
    shape: SizesLike | None = None,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    """From `low` up to but without `high`, or from 0 up to `low`. The draws are not Paddle's."""
    low, high = (0, low) if high is None else (low, high)
    if not 0 < high - low <= 2**24:  # a draw has 24 bits
        raise ValueError(f"randint chooses among 1 to 2**24 numbers, not range({low}, {high}).")
    draws = random.uniform_random([1] if shape is None else shape, "float64", 0, high - low, seed)
    return into(out, math.cast(draws, "int64" if dtype is None else dtype) + low)


@export("layers.nn")
def randperm(
    n: int,
    out: Variable | None = None,
    dtype: DTypeLike = "int64",
    device: str | None = None,
    stop_gradient: bool = True,
    seed: int = 0,
) -> Variable:
    """The numbers below `n` in a random order, which is not Paddle's."""
    return into(out, math.cast(argsort(random.uniform_random([n], seed=seed))[1], dtype))
