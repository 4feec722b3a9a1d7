"""Ops that select parts of an array."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Int64,
    Op,
    Shape,
    Spec,
    normal_axis,
    require_integers,
)
from feedline.program.ops.ordering import largest
from feedline.program.ops.scatter import last_writers
from feedline.program.ops.shapes import along, pieces
from feedline.program.ops.sizes import actual_axes, actual_sizes
from feedline.program.ops.sparse import sum_rows

_INT64 = np.dtype("int64")


def _span(start: int, end: int, step: int) -> slice:
    """As in Python, except that going backwards to -1 reaches the first element."""
    return slice(start, None if step < 0 and end == -1 else end, step)


class Slice(
    Op, type="slice", inputs="Input StartsTensor? StartsTensorList*? EndsTensor? EndsTensorList*?"
):
    axes: Sequence[int] = ()
    starts: Sequence[int] = ()
    ends: Sequence[int] = ()
    infer_flags: Sequence[int] = ()  # -1 for each axis with a bound that is a tensor
    decrease_axis: Sequence[int] = ()

    def steps(self) -> Sequence[int]:
        return [1] * len(self.axes)

    def infer(self, x: Spec, *bounds: Any) -> Spec:
        unknown = [-1] * len(self.axes)
        starts, ends = self.starts or unknown, self.ends or unknown
        if not len(self.axes) == len(starts) == len(ends) == len(self.steps()):
            raise ValueError(f"there must be one start and one end for each of {list(self.axes)}")
        shape = list(x.shape)
        flags = self.infer_flags or [1] * len(self.axes)
        for axis, flag, *span in zip(self.axes, flags, starts, ends, self.steps(), strict=True):
            size = shape[normal_axis(axis, len(shape))]
            shape[axis] = -1 if -1 in (size, flag) else len(range(size)[_span(*span)])
            if shape[axis] == 0 < size:
                raise ValueError(
                    f"{span[0]}:{span[1]} leaves nothing of axis {axis} of size {size}"
                )
        return Spec(self._decreased(shape), x.dtype, 0 if 0 in self.axes else x.lod_level)

    def _decreased(self, shape: Sequence[int]) -> Shape:
        return tuple(n for axis, n in enumerate(shape) if axis not in self.decrease_axis) or (1,)

    def compute(self, ctx: Context, x: Array, *bounds: Any) -> Array:
        starts = actual_sizes(ctx, self.starts, *bounds[:2])
        ends = actual_sizes(ctx, self.ends, *bounds[2:4])
        steps = actual_axes(ctx, self.steps(), *bounds[4:] or [None])
        index = [slice(None)] * x.ndim
        for axis, start, end, step in zip(self.axes, starts, ends, steps, strict=True):
            last = axis in self.decrease_axis and (start, end) == (-1, 0)
            index[axis] = slice(start, None) if last else _span(start, end, step)
        part = x[tuple(index)]
        ctx.saved = tuple(index), part.shape
        return part.reshape(self._decreased(part.shape))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *bounds: Any) -> Array:
        index, shape = ctx.saved
        dx = ctx.xp.zeros(x.shape, x.dtype)
        dx[index] = dy.reshape(shape)
        return dx


class StridedSlice(
    Slice,
    type="strided_slice",
    inputs="""
        Input StartsTensor? StartsTensorList*? EndsTensor? EndsTensorList*? StridesTensor?
        StridesTensorList*?
    """,
):
    strides: Sequence[int] = ()

    def steps(self) -> Sequence[int]:
        return self.strides or [1] * len(self.axes)


class Reverse(Op, type="reverse"):
    axis: Sequence[int] = ()
    keeps_values: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        for axis in self.axis:
            normal_axis(axis, len(x.shape))
        return Spec(x.shape, x.dtype)

    def compute(self, ctx: Context, x: Array) -> Array:
        for axis in self.axis:
            x = x[along(axis % x.ndim, slice(None, None, -1))]
        return x

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self.compute(ctx, dy)


class Pad(Op, type="pad"):
    paddings: Sequence[int] = ()  # before and after, for each axis
    pad_value: float = 0.0

    def _padded(self, shape: Shape) -> Shape:
        sides = zip(shape, self.paddings[::2], self.paddings[1::2], strict=True)
        return tuple(-1 if size == -1 else before + size + after for size, before, after in sides)

    def infer(self, x: Spec) -> Spec:
        if len(self.paddings) != 2 * len(x.shape) or min(self.paddings) < 0:
            raise ValueError(f"{list(self.paddings)} is not two widths per axis of {list(x.shape)}")
        return Spec(self._padded(x.shape), x.dtype, 0 if any(self.paddings[:2]) else x.lod_level)

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = tuple(slice(a, a + n) for a, n in zip(self.paddings[::2], x.shape, strict=True))
        y = ctx.xp.full(self._padded(x.shape), self.pad_value, x.dtype)
        y[ctx.saved] = x
        return y

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy[ctx.saved]


def _or_zeros(ctx: Context, dys: list[Array], ys: list[Array]) -> list[Array]:
    return [ctx.xp.zeros_like(y) if dy is None else dy for dy, y in zip(dys, ys, strict=True)]


class Split(Op, type="split", inputs="X AxisTensor? SectionsTensorList*?", outputs="Out*"):
    """Into `num` equal parts, or into `sections`, one of which may be -1."""

    num: int = 0
    sections: Sequence[int] = ()
    axis: int = 0

    def _sizes(self, total: int, sections: Sequence[int]) -> list[int]:
        if total == -1:
            return list(sections) or [-1] * self.num
        rest = total - sum(size for size in sections if size != -1)
        sizes = [rest if n == -1 else n for n in sections] or [total // self.num] * self.num
        if sum(sizes) != total or any(size < 0 for size in sizes):
            wanted = list(sections) or f"{self.num} equal parts"
            raise ValueError(f"cannot split an axis of size {total} into {wanted}")
        return sizes

    def infer(self, x: Spec, tensor: Spec | None, tensors: Sequence[Spec]) -> list[Spec]:
        if self.num < 1 and not self.sections:
            raise ValueError("there must be at least one part")
        if tensor:
            return [Spec((-1,) * len(x.shape), x.dtype)] * (self.num or len(self.sections))
        axis = normal_axis(self.axis, len(x.shape))
        return [
            Spec((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype, x.lod_level if axis else 0)
            for n in self._sizes(-1 if tensors else x.shape[axis], self.sections)
        ]

    def compute(self, ctx: Context, x: Array, tensor: Array, tensors: list[Array]) -> list[Array]:
        ctx.saved = axis = normal_axis(actual_axes(ctx, [self.axis], tensor)[0], x.ndim)
        sections = actual_sizes(ctx, self.sections, None, tensors)
        return pieces(x, self._sizes(x.shape[axis], sections), axis)

    def grad(self, ctx: Context, dys: list[Array], ys: list[Array], *_: Any) -> Array:
        return ctx.xp.concatenate(_or_zeros(ctx, dys, ys), ctx.saved)


def _without(shape: Shape, axis: int) -> Shape:
    axis = normal_axis(axis, len(shape))
    return shape[:axis] + shape[axis + 1 :]


class Unstack(Op, type="unstack", outputs="Y*"):
    axis: int = 0
    num: int = 0

    def infer(self, x: Spec) -> list[Spec]:
        part = Spec(_without(x.shape, self.axis), x.dtype)
        if self.num < 1 or x.shape[self.axis] not in (self.num, -1):
            raise ValueError(f"num must be the size of axis {self.axis} of {list(x.shape)}")
        return [part] * self.num

    def compute(self, ctx: Context, x: Array) -> list[Array]:
        shape = _without(x.shape, self.axis)
        return [part.reshape(shape) for part in pieces(x, [1] * self.num, self.axis)]

    def grad(self, ctx: Context, dys: list[Array], ys: list[Array], x: Array) -> Array:
        return ctx.xp.stack(_or_zeros(ctx, dys, ys), self.axis % x.ndim).reshape(x.shape)


class Gather(Op, type="gather", inputs="X Index"):
    overwrite: bool = True  # of a row gathered twice, the gradient is the last and not the sum
    neutral_attrs: ClassVar = {"axis": (0,)}

    def infer(self, x: Spec, index: Spec) -> Spec:
        require_integers(index, "indices")
        if index.shape[1:] not in ((), (1,)):
            raise ValueError(f"the indices must have shape [N] or [N, 1], not {list(index.shape)}")
        return Spec((index.shape[0], *x.shape[1:]), x.dtype)

    def compute(self, ctx: Context, x: Array, index: Array) -> Array:
        return x.take(index.reshape(-1), 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, index: Array) -> Array:
        xp, rows = ctx.xp, index.reshape(-1)
        if self.overwrite:
            is_last = last_writers(xp, x.shape[0], rows).take(rows) == xp.arange(rows.size)
            dy = dy * is_last.reshape(-1, *[1] * (x.ndim - 1))
        return sum_rows(xp, x.shape[0], rows, dy)

    def index_range(self, x: Spec, index: Spec) -> IndexRange:
        return IndexRange(1, x.shape[0])


class TopK(Op, type="top_k", inputs="X K?", outputs="Out Indices"):
    """The largest values along the last axis, in falling order."""

    k: int = 1

    def infer(self, x: Spec, k: Spec | None) -> tuple[Spec, Spec]:
        if k is None:
            self._check(self.k, x.shape)
        values = x.like((*x.shape[:-1], self.k if k is None else -1))
        return values, values._replace(dtype=_INT64)

    def _check(self, k: int, shape: Shape) -> None:
        if k < 1 or k > shape[-1] != -1:
            raise ValueError(f"cannot take the {k} largest of the last axis of {list(shape)}")

    def compute(self, ctx: Context, x: Array, tensor: Array) -> Array:
        (k,) = actual_sizes(ctx, [self.k], tensor)
        self._check(k, x.shape)
        ctx.saved = indices = x.argmax(-1, keepdims=True) if k == 1 else largest(ctx.xp, x, k)
        return ctx.xp.take_along_axis(x, indices, -1), indices

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, k: Array) -> Array:
        dx = ctx.xp.zeros(x.shape, x.dtype)
        ctx.xp.put_along_axis(dx, ctx.saved, dy, -1)
        return dx


class ArgMax(Op, type="arg_max"):
    axis: Int64 = 0
    neutral_attrs: ClassVar = {"dtype": (-1, 3), "flatten": (False,)}

    def infer(self, x: Spec) -> Spec:
        return Spec(_without(x.shape, self.axis), _INT64)

    def compute(self, ctx: Context, x: Array) -> Array:
        return x.argmax(self.axis, keepdims=True).reshape(_without(x.shape, self.axis))


class ArgMin(ArgMax, type="arg_min"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return x.argmin(self.axis, keepdims=True).reshape(_without(x.shape, self.axis))
