"""Convolution, and its transpose, which is the same three products in other roles."""

from collections.abc import Sequence

from feedline.program.ops.base import Array, Context, Shape, Spec
from feedline.program.ops.image.lowering import Convolving
from feedline.program.ops.image.windows import Slide, WindowOp
from feedline.program.ops.math import same_dtype


class Conv2d(WindowOp, type="conv2d", inputs="Input Filter", outputs="Output"):
    dilations: Sequence[int] = (1, 1)
    groups: int = 1

    def infer(self, x: Spec, w: Spec) -> Spec:
        same_dtype(x, w)
        n, channels, *image = self.nchw_shape(x.shape)
        _check_channels(channels, w.shape[1] * self.groups)
        if w.shape[0] % self.groups:
            raise ValueError(f"{w.shape[0]} filters cannot be split into {self.groups} groups")
        rows, columns = self._slides(image, w.shape)
        return x.like(self.declared_shape(n, w.shape[0], rows.steps, columns.steps))

    def compute(self, ctx: Context, x: Array, w: Array) -> Array:
        x = self.nchw(x)
        _check_channels(x.shape[1], w.shape[1] * self.groups)
        ctx.saved = Convolving(*self._slides(x.shape[2:], w.shape), self.groups)
        return self.declared(_product(ctx, "forward", x, w))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, w: Array) -> Array:
        dy = self.nchw(dy)
        dw = _product(ctx, "filter_grad", dy, self.nchw(x)) if ctx.needs[1] else None
        return self.declared(_product(ctx, "input_grad", dy, w)) if ctx.needs[0] else None, dw

    def _slides(self, image: Sequence[int], filters: Shape) -> tuple[Slide, Slide]:
        rows, columns = (self.slide(a, image[a], filters[2 + a], self.dilations[a]) for a in (0, 1))
        return rows, columns


class DepthwiseConv2d(Conv2d, type="depthwise_conv2d"):
    """Paddle's name for a convolution with one group per channel."""


class Conv2dTranspose(WindowOp, type="conv2d_transpose", inputs="Input Filter", outputs="Output"):
    dilations: Sequence[int] = (1, 1)
    groups: int = 1
    output_size: Sequence[int] = ()

    def infer(self, x: Spec, w: Spec) -> Spec:
        same_dtype(x, w)
        n, channels, *image = self.nchw_shape(x.shape)
        _check_channels(channels, w.shape[0])
        rows, columns = self._slides(image, w.shape)
        return x.like(self.declared_shape(n, w.shape[1] * self.groups, rows.size, columns.size))

    def compute(self, ctx: Context, x: Array, w: Array) -> Array:
        x = self.nchw(x)
        _check_channels(x.shape[1], len(w))
        ctx.saved = Convolving(*self._slides(x.shape[2:], w.shape), self.groups)
        return self.declared(_product(ctx, "input_grad", x, w))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, w: Array) -> Array:
        dy = self.nchw(dy)
        return (
            self.declared(_product(ctx, "forward", dy, w)) if ctx.needs[0] else None,
            _product(ctx, "filter_grad", self.nchw(x), dy) if ctx.needs[1] else None,
        )

    def _slides(self, image: Sequence[int], filters: Shape) -> tuple[Slide, Slide]:
        """Those of the convolution that would turn this op's output into its input."""
        return self.reverse(0, image[0], filters[2]), self.reverse(1, image[1], filters[3])

    def reverse(self, axis: int, steps: int, window: int) -> Slide:
        stride, dilation = self.spacing(axis, self.dilations[axis])
        before, after = self.padding(axis, steps, window)
        least = (steps - 1) * stride + (window - 1) * dilation + 1 - before - after
        size = self.output_size[axis] if self.output_size else least if steps >= 0 else -1
        if steps >= 0 and not max(least, 1) <= size < least + stride:
            raise ValueError(
                f"an output side of {size} cannot come from an input side of {steps}; these "
                f"options give {least} to {least + stride - 1}"
            )
        return Slide(size, window, stride, dilation, before, steps)


class DepthwiseConv2dTranspose(Conv2dTranspose, type="depthwise_conv2d_transpose"):
    """Paddle's name for a transposed convolution with one group per channel."""


def _product(ctx: Context, role: str, first: Array, second: Array) -> Array:
    return ctx.machine.windowed(ctx.saved._replace(role=role), first, second)


def _check_channels(found: int, wanted: int) -> None:
    if found not in (wanted, -1):
        raise ValueError(f"the input has {found} channels, but the filters take {wanted}")
