"""The geometry of a window that slides over an image, shared by convolution and pooling."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feedline.program.ops.base import Array, Op, Shape


class Slide(NamedTuple):
    """A window's travel along one axis."""

    size: int
    window: int
    stride: int
    dilation: int
    before: int  # padding
    steps: int  # the output's size

    @property
    def span(self) -> int:
        """The length that the windows cover, from the start of the padding."""
        return (self.steps - 1) * self.stride + (self.window - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return max(self.span, self.before + self.size)

    @property
    def interior(self) -> slice:
        """Where the image lies in the padded axis."""
        return slice(self.before, self.before + self.size)

    def tap(self, offset: int) -> slice:
        """The positions in the padded axis that one cell of the window visits."""
        start = offset * self.dilation
        return slice(start, start + (self.steps - 1) * self.stride + 1, self.stride)

    def overlap(self, offset: int) -> tuple[slice, slice]:
        """The steps at which one cell of the window is on the image, and where it is then."""
        start = offset * self.dilation - self.before
        first = min(max(-(start // self.stride), 0), self.steps)
        stop = max(min((self.size - 1 - start) // self.stride + 1, self.steps), first)
        begin = max(start + first * self.stride, 0)
        return slice(first, stop), slice(begin, begin + (stop - first) * self.stride, self.stride)


def taps(rows: Slide, columns: Slide) -> Iterator[tuple[Any, slice, slice]]:
    """For each cell of the window, in row-major order, the index of what it sees in NCHW."""
    for i in range(rows.window):
        for j in range(columns.window):
            yield ..., rows.tap(i), columns.tap(j)


class ImageOp(Op):
    """Kernels see NCHW, whichever format the program uses. Memory order is theirs to choose."""

    data_format: str = "NCHW"

    def nchw(self, x: Array) -> Array:
        return x.transpose(0, 3, 1, 2) if self.data_format == "NHWC" else x

    def declared(self, x: Array) -> Array:
        return x.transpose(0, 2, 3, 1) if self.data_format == "NHWC" else x

    def nchw_shape(self, shape: Shape) -> Shape:
        if len(shape) != 4:
            raise ValueError(
                f"the input must be a batch of images, with 4 sizes, not {list(shape)}"
            )
        return (shape[0], shape[3], *shape[1:3]) if self.data_format == "NHWC" else shape

    def declared_shape(self, n: int, c: int, h: int, w: int) -> Shape:
        return (n, h, w, c) if self.data_format == "NHWC" else (n, c, h, w)


class WindowOp(ImageOp):
    strides: Sequence[int] = (1, 1)
    paddings: Sequence[int] = (0, 0)  # (rows, columns), or (top, bottom, left, right)
    padding_algorithm: str = "EXPLICIT"

    def padding(self, axis: int, size: int, window: int) -> tuple[int, int]:
        if self.padding_algorithm == "SAME":
            stride = self.strides[axis]
            total = max((-(-size // stride) - 1) * stride + window - size, 0)
            return total // 2, total - total // 2
        if self.padding_algorithm == "VALID":
            return 0, 0
        if len(self.paddings) == 2:
            return self.paddings[axis], self.paddings[axis]
        return self.paddings[2 * axis], self.paddings[2 * axis + 1]

    def spacing(self, axis: int, dilation: int) -> tuple[int, int]:
        """The stride and dilation along an axis. A model file may hold any numbers for them."""
        stride = self.strides[axis]
        if min(stride, dilation) < 1:
            raise ValueError(f"stride and dilation must be 1 or more, not {stride} and {dilation}")
        return stride, 1 if self.padding_algorithm == "SAME" else dilation  # as Paddle does

    def slide(
        self, axis: int, size: int, window: int, dilation: int = 1, ceil: bool = False
    ) -> Slide:
        stride, dilation = self.spacing(axis, dilation)
        before, after = self.padding(axis, size, window)
        room = size + before + after - (window - 1) * dilation - 1
        # Paddle divides as C does, so a window a little larger than the image still takes a step.
        room += stride - 1 if ceil else 0
        steps = (room // stride if room >= 0 else -(-room // stride)) + 1
        if size >= 0 and steps < 1:
            raise ValueError(
                f"a window of {window} does not fit an image side of {size}. Pad the input, or "
                "use a smaller window or larger images."
            )
        return Slide(size, window, stride, dilation, before, steps if size >= 0 else -1)
