"""Convolution and pooling in three dimensions, by the kernels for two.

A convolution lays the frames that its window covers side by side as channels. A pooling is done
over each frame, and then over depth.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, product
from feedline.program.ops.image.adaptive import adaptive_average, adaptive_average_grad
from feedline.program.ops.image.conv import Conv2d, Conv2dTranspose
from feedline.program.ops.image.pool import Pool2d
from feedline.program.ops.image.windows import Slide


class VolumeOp(Op):
    strides: Sequence[int] = (1, 1, 1)
    paddings: Sequence[int] = (0, 0, 0)  # for each axis, or for each side of each
    padding_algorithm: str = "EXPLICIT"
    data_format: str = "NCDHW"
    planar: ClassVar[type[Any]]

    def parts(self) -> tuple[Any, Any]:
        """The op over frames, and one whose rows are the depth and that leaves columns alone."""
        frames, depth = {}, {}
        for name, value in self.attrs.items():
            if name == "data_format":
                continue
            if isinstance(value, list | tuple) and (count := len(value) // 3):
                neutral = [0 if name == "paddings" else 1] * count
                frames[name], depth[name] = value[count:], [*value[:count], *neutral]
            else:
                frames[name] = depth[name] = value
        return self.planar(**frames), self.planar(**depth)

    def _order(self, back: bool) -> Shape:
        if not self.data_format.endswith("C"):
            return 0, 1, 2, 3, 4
        return (0, 2, 3, 4, 1) if back else (0, 4, 1, 2, 3)

    def moved(self, x: Array, back: bool = False) -> Array:
        """With the channels second, or `back` where the program has them."""
        return x.transpose(self._order(back))

    def moved_shape(self, shape: Shape, back: bool = False) -> Shape:
        if len(shape) != 5:
            raise ValueError(f"the input must be a batch of volumes, with 5 sizes: {list(shape)}")
        return tuple(shape[axis] for axis in self._order(back))


def _frames(x: Array) -> Array:
    n, c, d, h, w = x.shape
    return x.transpose(0, 2, 1, 3, 4).reshape(n * d, c, h, w)


def _volumes(frames: Array, depth: int) -> Array:
    return frames.reshape(-1, depth, *frames.shape[1:]).transpose(0, 2, 1, 3, 4)


def _unfolded(ctx: Context, x: Array, depth: Slide) -> Array:
    """An image for each step through the depth, with each channel's window as channels."""
    n, c, _, h, w = x.shape
    windows = ctx.xp.zeros((n, depth.steps, c, depth.window, h, w), x.dtype)
    for offset in range(depth.window):
        steps, frames = depth.overlap(offset)
        windows[:, steps, :, offset] = x[:, :, frames].transpose(0, 2, 1, 3, 4)
    return windows.reshape(n * depth.steps, c * depth.window, h, w)


def _folded(ctx: Context, windows: Array, depth: Slide) -> Array:
    """The reverse, in which the windows add up where they overlap."""
    (_, channels, h, w), k = windows.shape, depth.window
    windows = windows.reshape(-1, depth.steps, channels // k, k, h, w)
    x = ctx.xp.zeros((windows.shape[0], channels // k, depth.size, h, w), windows.dtype)
    for offset in range(k):
        steps, frames = depth.overlap(offset)
        x[:, :, frames] += windows[:, steps, :, offset].transpose(0, 2, 1, 3, 4)
    return x


def _planar_filter(w: Array) -> Array:
    return w.reshape(w.shape[0], -1, *w.shape[3:])


class Conv3d(VolumeOp, type="conv3d", inputs="Input Filter", outputs="Output"):
    dilations: Sequence[int] = (1, 1, 1)
    groups: int = 1
    planar: ClassVar[type[Any]] = Conv2d

    def slide(self, size: int, window: int) -> Slide:
        slide: Slide = self.parts()[1].slide(0, size, window, self.dilations[0])
        return slide

    def infer(self, x: Spec, w: Spec) -> Spec:
        n, c, d, *image = self.moved_shape(x.shape)
        filters = w.like((*w.shape[:2], *w.shape[3:]))
        _, channels, *image = self.parts()[0].infer(x.like((n, c, *image)), filters).shape
        depth = self.depth_for(d, w.shape[2])
        return x.like(self.moved_shape((n, channels, depth, *image), back=True))

    def depth_for(self, size: int, window: int) -> int:
        return self.slide(size, window).steps

    def compute(self, ctx: Context, x: Array, w: Array) -> Array:
        x = self.moved(x)
        depth = self.slide(x.shape[2], w.shape[2])
        run = _Inner(ctx, self.parts()[0], _unfolded(ctx, x, depth), _planar_filter(w))
        ctx.saved = run, depth
        return self.moved(_volumes(run.result, depth.steps), back=True)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, w: Array) -> Array:
        run, depth = ctx.saved
        dx, dw = run.grad(ctx, _frames(self.moved(dy)))
        return (
            self.moved(_folded(ctx, dx, depth), back=True) if ctx.needs[0] else None,
            dw.reshape(w.shape) if ctx.needs[1] else None,
        )


class Conv3dTranspose(Conv3d, type="conv3d_transpose"):
    output_size: Sequence[int] = ()
    planar: ClassVar[type[Any]] = Conv2dTranspose

    def slide(self, size: int, window: int) -> Slide:
        slide: Slide = self.parts()[1].reverse(0, size, window)
        return slide

    def depth_for(self, size: int, window: int) -> int:
        return self.slide(size, window).size

    def compute(self, ctx: Context, x: Array, w: Array) -> Array:
        x = self.moved(x)
        depth = self.slide(x.shape[2], w.shape[2])
        run = _Inner(ctx, self.parts()[0], _frames(x), _planar_filter(w))
        ctx.saved = run, depth
        return self.moved(_folded(ctx, run.result, depth), back=True)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, w: Array) -> Array:
        run, depth = ctx.saved
        dx, dw = run.grad(ctx, _unfolded(ctx, self.moved(dy), depth))
        return (
            self.moved(_volumes(dx, depth.steps), back=True) if ctx.needs[0] else None,
            dw.reshape(w.shape) if ctx.needs[1] else None,
        )


class Pool3d(VolumeOp, type="pool3d"):
    pooling_type: str = "max"
    ksize: Sequence[int] = (1, 1, 1)
    global_pooling: bool = False
    ceil_mode: bool = False
    exclusive: bool = True
    adaptive: bool = False
    planar: ClassVar[type[Any]] = Pool2d

    def infer(self, x: Spec) -> Spec:
        (n, c, d, *image), (frames, depth) = self.moved_shape(x.shape), self.parts()
        image = frames.infer(x.like((n, c, *image))).shape[2:]
        d = depth.infer(x.like((n, c, d, product(image)))).shape[2]
        return x.like(self.moved_shape((n, c, d, *image), back=True))

    def compute(self, ctx: Context, x: Array) -> Array:
        x, (frames, depth) = self.moved(x), self.parts()
        if self.adaptive:
            return self.moved(adaptive_average(ctx, x, self.ksize), back=True)
        n, c, d, *image = x.shape
        first = _Inner(ctx, frames, x.reshape(n, c * d, *image))
        image = first.result.shape[2:]
        second = _Inner(ctx, depth, first.result.reshape(n, c, d, product(image)))
        ctx.saved = first, second
        return self.moved(second.result.reshape(n, c, -1, *image), back=True)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        dy, x = self.moved(dy), self.moved(x)
        if self.adaptive:
            return self.moved(adaptive_average_grad(ctx, dy, x), back=True)
        for run in reversed(ctx.saved):
            dy = run.grad(ctx, dy.reshape(run.result.shape))
        return self.moved(dy.reshape(x.shape), back=True)


class _Inner:
    """A run of one op inside another, with all that its gradient needs."""

    def __init__(self, ctx: Context, op: Op, *inputs: Array) -> None:
        own = Context(ctx.machine, [()] * len(inputs))
        self.op, self.inputs, self.result = op, inputs, op.compute(own, *inputs)
        self.saved = own.saved

    def grad(self, ctx: Context, dy: Array) -> Any:
        own = Context(ctx.machine, [()] * len(self.inputs))
        own.saved, own.needs = self.saved, ctx.needs
        return self.op.grad(own, dy, self.result, *self.inputs)
