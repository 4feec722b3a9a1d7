"""Ops that rearrange, repeat or join arrays."""

import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    LoD,
    Op,
    Shape,
    Spec,
    Table,
    agree,
    normal_axis,
    product,
)
from feedline.program.ops.math import same_dtype
from feedline.program.ops.sizes import actual_axes, actual_sizes, known_sizes
from feedline.program.ops.values import Known


def along(axis: int, index: slice | int) -> tuple[slice | int, ...]:
    """The subscript that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def shape_record(x: Spec) -> Spec:
    """XShape, the empty output in which Paddle's ops remember their input's shape."""
    return x.like((0, *x.shape))


def reshaped(x: Spec, shape: Sequence[int]) -> Spec:
    """`x` at another shape. It keeps its LoD only if it keeps its rows."""
    return Spec(tuple(shape), x.dtype, x.lod_level if tuple(shape[:1]) == x.shape[:1] else 0)


class View(Op, outputs="Out XShape"):
    """The same values in the same order. Subclasses give `shape_for`."""

    keeps_values: ClassVar[bool] = True

    def shape_for(self, shape: Shape) -> Sequence[int]:
        raise NotImplementedError

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        return reshaped(x, self.shape_for(x.shape)), shape_record(x)

    def compute(self, ctx: Context, x: Array) -> Array:
        return x.reshape(tuple(self.shape_for(x.shape)))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *sizes: Array) -> Array:
        return dy.reshape(x.shape)


class Reshape(View, type="reshape2", inputs="X Shape? ShapeTensor*?"):
    shape: Sequence[int] = ()
    former_type = "reshape"

    def infer(
        self, x: Spec, tensor: Spec | None = None, tensors: Sequence[Spec] = ()
    ) -> tuple[Spec, Spec]:
        if tensor is None and not tensors:
            return reshaped(x, _resolved(x.shape, self.shape)), shape_record(x)
        return reshaped(x, _copied(x.shape, known_sizes(self.shape, tensor))), shape_record(x)

    def compute(
        self, ctx: Context, x: Array, tensor: Array = None, tensors: Sequence[Array] = ()
    ) -> Array:
        return x.reshape(_resolved(x.shape, actual_sizes(ctx, self.shape, tensor, tensors)))


def _copied(old: Shape, new: Sequence[int]) -> list[int]:
    if not new or min(new) < -1 or 0 in new[len(old) :]:
        raise ValueError(
            f"cannot reshape {list(old)} to {list(new)}: a size is positive, -1 for what is left, "
            "or 0 for the input's size on that axis"
        )
    return [size or old[axis] for axis, size in enumerate(new)]


def _resolved(old: Shape, new: Sequence[int]) -> Shape:
    shape, total = _copied(old, new), product(old)
    if list(new).count(-1) > 1:
        raise ValueError(f"only one size may be -1, but the shape is {list(new)}")
    if total == -1:
        return tuple(shape)
    if -1 in shape:
        shape[shape.index(-1)] = total // (-math.prod(shape) or 1)
    if math.prod(shape) != total:
        raise ValueError(f"cannot reshape {list(old)}, which has {total} values, to {list(new)}")
    return tuple(shape)


class Flatten(View, type="flatten2"):
    axis: int = 1
    former_type = "flatten"

    def shape_for(self, shape: Shape) -> Sequence[int]:
        if not 0 <= self.axis <= len(shape):
            raise ValueError(f"axis must be from 0 to {len(shape)}, not {self.axis}")
        return product(shape[: self.axis]), product(shape[self.axis :])


class Squeeze(View, type="squeeze2"):
    axes: Sequence[int] = ()
    former_type = "squeeze"

    def shape_for(self, shape: Shape) -> Sequence[int]:
        named = {normal_axis(axis, len(shape)) for axis in self.axes}
        if wide := [axis for axis in named if shape[axis] not in (1, -1)]:
            raise ValueError(f"cannot remove axis {wide[0]} of {list(shape)}: its size is not 1")
        dropped = named or {axis for axis, size in enumerate(shape) if size == 1}
        return [size for axis, size in enumerate(shape) if axis not in dropped]


class Unsqueeze(View, type="unsqueeze2", inputs="X AxesTensor? AxesTensorList*?"):
    axes: Sequence[int] = ()
    former_type = "unsqueeze"

    def infer(
        self, x: Spec, tensor: Spec | None = None, tensors: Sequence[Spec] = ()
    ) -> tuple[Spec, Spec]:
        if tensor is None and not tensors:
            return reshaped(x, _with_ones(x.shape, self.axes)), shape_record(x)
        rank = len(x.shape) + (len(tensors) or len(known_sizes((), tensor)))
        return Spec((-1,) * rank, x.dtype), shape_record(x)

    def compute(
        self, ctx: Context, x: Array, tensor: Array = None, tensors: Sequence[Array] = ()
    ) -> Array:
        return x.reshape(_with_ones(x.shape, actual_axes(ctx, self.axes, tensor, tensors)))


def _with_ones(shape: Shape, axes: Sequence[int]) -> Shape:
    sizes = list(shape)
    for axis in axes:
        sizes.insert(normal_axis(axis, len(sizes) + 1), 1)
    return tuple(sizes)


class Transpose(Op, type="transpose2", outputs="Out XShape"):
    axis: Sequence[int] = ()
    former_type = "transpose"
    keeps_values: ClassVar[bool] = True

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        if sorted(self.axis) != list(range(len(x.shape))):
            raise ValueError(f"{list(self.axis)} does not list each axis of {list(x.shape)} once")
        return Spec(tuple(x.shape[axis] for axis in self.axis), x.dtype), shape_record(x)

    def compute(self, ctx: Context, x: Array) -> Array:
        return x.transpose(tuple(self.axis))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy.transpose(tuple(np.argsort(self.axis).tolist()))


class ShapeOf(Op, type="shape", inputs="Input"):
    def infer(self, x: Spec) -> Spec:
        return Spec((len(x.shape),), np.dtype("int32"))

    def compute(self, ctx: Context, x: Array) -> Array:
        return Known(ctx.machine.derive(_as_table, x.shape, fixed=True))


def _as_table(shape: Shape) -> Table:
    return np.array(shape, np.int32)


class Expand(Op, type="expand", inputs="X ExpandTimes? expand_times_tensor*?"):
    """Tiles an array."""

    expand_times: Sequence[int] = ()

    def infer(self, x: Spec, tensor: Spec | None, tensors: Sequence[Spec]) -> Spec:
        times = known_sizes(self.expand_times, tensor)
        if len(times) != len(x.shape) or not (tensor or tensors or min(times) > 0):
            raise ValueError(f"{times} is not one positive count for each axis of {list(x.shape)}")
        return reshaped(x, [product(pair) for pair in zip(times, x.shape, strict=True)])

    def compute(self, ctx: Context, x: Array, tensor: Array, tensors: Sequence[Array]) -> Array:
        return _tiled(ctx, x, actual_sizes(ctx, self.expand_times, tensor, tensors))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *sizes: Array) -> Array:
        return _sum_of_tiles(ctx, dy)


class ExpandAs(Op, type="expand_as", inputs="X target_tensor"):
    def infer(self, x: Spec, target: Spec) -> Spec:
        if len(x.shape) != len(target.shape):
            raise ValueError(f"cannot tile {list(x.shape)} to {list(target.shape)}")
        return Spec(target.shape, x.dtype)

    def compute(self, ctx: Context, x: Array, target: Array) -> Array:
        pairs = list(zip(target.shape, x.shape, strict=True))
        if any(whole % part for whole, part in pairs):
            raise ValueError(f"cannot tile {list(x.shape)} to {list(target.shape)}")
        return _tiled(ctx, x, [whole // part for whole, part in pairs])

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, target: Array) -> Array:
        return _sum_of_tiles(ctx, dy)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


def _tiled(ctx: Context, x: Array, times: Sequence[int]) -> Array:
    pairs = list(zip(times, x.shape, strict=True))
    ctx.saved = tiled = sum(pairs, ())
    single = x.reshape(sum(((1, size) for size in x.shape), ()))
    return ctx.xp.broadcast_to(single, tiled).reshape(tuple(map(math.prod, pairs)))


def _sum_of_tiles(ctx: Context, dy: Array) -> Array:
    return dy.reshape(ctx.saved).sum(tuple(range(0, len(ctx.saved), 2)))


def _common_shape(shapes: Sequence[Sequence[int]], xs: Sequence[Spec]) -> list[int]:
    same_dtype(*xs)
    if not all(agree(a, b) for a, b in itertools.combinations(set(map(tuple, shapes)), 2)):
        raise ValueError(f"the shapes do not fit together: {[list(x.shape) for x in xs]}")
    return [max(sizes) for sizes in zip(*shapes, strict=True)]


def pieces(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[along(axis % x.ndim, slice(*pair))] for pair in bounds]


class Concat(Op, type="concat", inputs="X* AxisTensor?"):
    axis: int = 0

    def infer(self, xs: list[Spec], tensor: Spec | None = None) -> Spec:
        if tensor:
            same_dtype(*xs)
            return xs[0].like([-1] * len(xs[0].shape))
        axis = normal_axis(self.axis, len(xs[0].shape))
        shape = _common_shape([(*x.shape[:axis], 0, *x.shape[axis + 1 :]) for x in xs], xs)
        sizes = [x.shape[normal_axis(axis, len(x.shape))] for x in xs]
        shape[axis] = -1 if -1 in sizes else sum(sizes)
        return xs[0].like(shape)

    def compute(self, ctx: Context, xs: list[Array], tensor: Array = None) -> Array:
        ctx.saved = axis = normal_axis(actual_axes(ctx, [self.axis], tensor)[0], xs[0].ndim)
        if axis == 0:
            ctx.out_lod = joined_lod(ctx, ctx.lods[0])
        return ctx.xp.concatenate(xs, axis)

    def grad(self, ctx: Context, dy: Array, y: Array, xs: list[Array], *_: Array) -> list[Array]:
        return pieces(dy, [x.shape[ctx.saved] for x in xs], ctx.saved)


def joined_lod(ctx: Context, lods: Sequence[LoD]) -> LoD:
    """The LoD of batches laid end to end, or none unless all have the same levels."""
    if len({len(lod) for lod in lods}) > 1:
        return ()
    return tuple(ctx.machine.derive(_end_to_end, *level) for level in zip(*lods, strict=True))


def _end_to_end(*parts: Table) -> Table:
    return np.concatenate([[0], *map(np.diff, parts)]).cumsum()


class Stack(Op, type="stack", inputs="X*", outputs="Y"):
    axis: int = 0

    def infer(self, xs: list[Spec]) -> Spec:
        shape = _common_shape([x.shape for x in xs], xs)
        shape.insert(normal_axis(self.axis, len(shape) + 1), len(xs))
        return reshaped(xs[0], shape)

    def compute(self, ctx: Context, xs: list[Array]) -> Array:
        return ctx.xp.stack(xs, self.axis)

    def grad(self, ctx: Context, dy: Array, y: Array, xs: list[Array]) -> list[Array]:
        return [dy[along(self.axis % dy.ndim, i)] for i in range(len(xs))]
