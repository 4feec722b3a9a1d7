"""Ops that cut a block out of an array, or set one into a larger array."""

from collections.abc import Sequence
from typing import Any

from feedline.program.ops.base import Array, Context, Op, Shape, Spec
from feedline.program.ops.sizes import actual_sizes, known_sizes


def block(offsets: Sequence[int], sizes: Sequence[int], whole: Shape) -> tuple[slice, ...]:
    """The subscript of a block, in which a size of -1 reaches the end."""
    if not len(offsets) == len(sizes) == len(whole):
        raise ValueError(f"there must be one size and one offset for each axis of {list(whole)}")
    ends = [
        n if size == -1 else at + size for at, size, n in zip(offsets, sizes, whole, strict=True)
    ]
    if not all(0 <= at <= end <= n for at, end, n in zip(offsets, ends, whole, strict=True)):
        raise ValueError(f"{list(sizes)} at {list(offsets)} does not fit into {list(whole)}")
    return tuple(map(slice, offsets, ends))


def surrounded(
    ctx: Context, x: Array, place: tuple[slice, ...], shape: Shape, fill: float
) -> Array:
    whole = ctx.xp.full(shape, fill, x.dtype)
    whole[place] = x
    return whole


class Cropping(Op):
    shape: Sequence[int] = ()
    offsets: Sequence[int] = ()

    def cropped(self, x: Spec, shape: Sequence[int]) -> Spec:
        if len(shape) != len(x.shape):
            raise ValueError(f"the shape {list(shape)} needs a size for each of {list(x.shape)}")
        return Spec(tuple(shape), x.dtype)

    def cut(self, ctx: Context, x: Array, offsets: Sequence[int], sizes: Sequence[int]) -> Array:
        ctx.saved = block(offsets or [0] * x.ndim, sizes, x.shape)
        return x[ctx.saved]

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Any) -> Array:
        return surrounded(ctx, dy, ctx.saved, x.shape, 0)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


class Crop(Cropping, type="crop", inputs="X Y? Offsets?"):
    """To `shape`, or to the shape of Y."""

    def infer(self, x: Spec, like: Spec | None, offsets: Spec | None) -> Spec:
        return self.cropped(x, like.shape if like else self.shape)

    def compute(self, ctx: Context, x: Array, like: Array, offsets: Array) -> Array:
        sizes = self.shape if like is None else like.shape
        return self.cut(ctx, x, actual_sizes(ctx, self.offsets, offsets), sizes)


class CropTensor(
    Cropping, type="crop_tensor", inputs="X Shape? ShapeTensor*? Offsets? OffsetsTensor*?"
):
    def infer(self, x: Spec, tensor: Spec | None, tensors: Sequence[Spec], *_: Any) -> Spec:
        spec = self.cropped(x, known_sizes(self.shape, tensor))
        if tensor or tensors:
            return spec.like([size or -1 for size in spec.shape])
        sides = zip(spec.shape, self.offsets or [0] * len(x.shape), x.shape, strict=True)
        return spec.like(
            [n - at if size == -1 and min(at, n) >= 0 else size for size, at, n in sides]
        )

    def compute(self, ctx: Context, x: Array, *given: Any) -> Array:
        offsets = actual_sizes(ctx, self.offsets, *given[2:])
        return self.cut(ctx, x, offsets, actual_sizes(ctx, self.shape, *given[:2]))


class PadLike(Op, type="pad_constant_like", inputs="X Y"):
    """Y, padded at the end of each axis to the shape of X."""

    pad_value: float = 0.0

    def infer(self, x: Spec, y: Spec) -> Spec:
        if len(x.shape) != len(y.shape):
            raise ValueError(f"cannot pad {list(y.shape)} to {list(x.shape)}")
        return x._replace(dtype=y.dtype)

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        ctx.saved = block([0] * x.ndim, y.shape, x.shape)
        return surrounded(ctx, y, ctx.saved, x.shape, self.pad_value)

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return None, dout[ctx.saved]

    def grad_slots(self) -> Sequence[int]:
        return (1,)
