"""Convolution and its gradients as contractions that read the windows where they are."""

from collections.abc import Iterator

from feedline.executor.native.kernels.contraction import Overlap, contract
from feedline.executor.native.kernels.epilogue import Epilogue
from feedline.executor.native.kernels.grid import Axis, ceil, is_, merged, steps
from feedline.executor.native.kernels.images import (
    blank,
    dense,
    interior,
    is_inside,
    padded,
    zeros,
)
from feedline.executor.native.kernels.plan import CHUNK_WORK, Axes
from feedline.executor.native.kernels.skipping import suits_skipping
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Instruction, Map, View
from feedline.executor.tape.sizes import Int, example, same
from feedline.executor.tape.windows import CHANNELS_LAST
from feedline.program.ops.image.lowering import Convolving

_MANY_IMAGES = 8
_MANY_CHANNELS = 48


def _pixels(x: View, y: View, work: Convolving) -> Iterator[tuple[Int, Int, Int]]:
    """Along images, rows and columns: the output's size, a step in `x` and a step in `y`."""
    for axis, stride in ((0, 1), (2, work.rows.stride), (3, work.columns.stride)):
        yield y.shape[axis], steps(x)[axis] * stride, steps(y)[axis]


def _cells(x: View, w: View, work: Convolving) -> Iterator[tuple[Int, Int, Int]]:
    """Along a filter's rows, columns and channels: its size, a step in `x` and a step in `w`."""
    for axis, dilation in ((2, work.rows.dilation), (3, work.columns.dilation), (1, 1)):
        yield w.shape[axis], steps(x)[axis] * dilation, steps(w)[axis]


def forward(
    target: Target, y: View, x: View, w: View, work: Convolving, epilogue: Epilogue, rectified: bool
) -> Iterator[Instruction]:
    x = yield from padded(x, work.rows, work.columns)
    filters, next_filter = w.shape[0] // work.groups, steps(w)[0]
    axes = Axes(
        (Axis(work.groups, w.shape[1], filters * next_filter, filters),),
        tuple(Axis(size, seen, 0, out) for size, seen, out in _pixels(x, y, work)),
        tuple(Axis(*cell) for cell in _cells(x, w, work)),
        Axis(filters, 0, next_filter, 1),
    )
    yield from contract(target, y, x, w, axes, epilogue, prepack=True, rectified=rectified)


def input_grad(
    target: Target, dx: View, dy: View, w: View, work: Convolving
) -> Iterator[Instruction]:
    """Each output pixel adds to its window, so no product is spent between strides."""
    rows, columns = work.rows, work.columns
    dy = yield from dense(dy)
    w = yield from dense(w)
    overlaps = any((s.window - 1) * s.dilation >= s.stride for s in (rows, columns))
    covers = all(s.window == s.stride and s.span == s.size for s in (rows, columns))
    sums = dx
    if not (is_inside(rows) and is_inside(columns)):
        sums = yield from blank(dx, rows, columns)
    elif overlaps or not covers:
        yield zeros(dx)
    filters, next_filter = w.shape[0] // work.groups, steps(w)[0]
    down, across, run = (Axis(size, 0, cell, out) for size, out, cell in _cells(sums, w, work))
    stack = [Axis(work.groups, filters, filters * next_filter, run.size), down]
    if work.groups == columns.dilation == 1:  # a row of a window is then one run in memory
        run = run._replace(size=across.size * run.size)
    else:
        stack.append(across)
    axes = Axes(
        tuple(stack),
        tuple(Axis(size, source, 0, out) for size, out, source in _pixels(sums, dy, work)),
        (Axis(filters, 1, next_filter),),
        Axis(run.size, 0, 1, 1),
    )
    overlap = _bands(target, dy, w, work) if overlaps else None
    yield from contract(target, sums, dy, w, axes, prepack=True, overlap=overlap)
    if sums is not dx:
        yield Map("copy", dx, (interior(sums, rows, columns),))


def _bands(target: Target, dy: View, w: View, work: Convolving) -> Overlap:
    images, _, height, width = dy.shape
    lines = ceil(CHUNK_WORK * target.lanes(w.dtype), max(example(width * w.size), 1))
    lines = max(lines, ceil(48, max(example(width), 1)))  # so that few tiles are part empty
    if example(images) >= _MANY_IMAGES:
        return Overlap(ceil(lines, max(example(height), 1)) * height * width, turns=1)
    reach = (work.rows.window - 1) * work.rows.dilation // work.rows.stride
    return Overlap(max(lines, reach) * width, turns=2)


def filter_grad(
    target: Target, dw: View, dy: View, x: View, work: Convolving, rectified: bool
) -> Iterator[Instruction]:
    dy = yield from dense(dy)
    x = yield from padded(x, work.rows, work.columns)
    filters, channels = dw.shape[0] // work.groups, dw.shape[1]
    is_point, pixels = same(dw.shape[2:], (1, 1)), [Axis(*pixel) for pixel in _pixels(x, dy, work)]

    def axes_for(result: View) -> Axes:
        cells = [Axis(size, seen, 0, out) for size, seen, out in _cells(x, result, work)]
        next_filter = steps(result)[0]
        group = Axis(work.groups, channels, filters, filters * next_filter)
        return Axes((group,), tuple(cells), tuple(pixels), Axis(filters, 0, 1, next_filter))

    # Vectors go across the filters, unless transposing the result from there would be dear.
    result = View.new(dw.shape, dw.dtype, (*CHANNELS_LAST[1:], 0))
    skips = rectified and suits_skipping(target, dw.dtype, axes_for(result), prepack=False)
    if skips or not (is_point or min(filters, channels) >= _MANY_CHANNELS):
        yield from contract(target, result, x, dy, axes_for(result), rectified=skips)
    else:
        result = dw if is_point and dw.is_dense() else View.new(dw.shape, dw.dtype, CHANNELS_LAST)
        (group,), cells, depth, rows = axes_for(result)
        *outer, run = (*cells[:2], Axis(1, 1, 0, 1)) if is_(channels, 1) else merged(cells)
        stack, depth = (tuple(map(_exchanged, axes)) for axes in ([group, *outer], depth))
        axes = Axes(stack, (_exchanged(rows),), depth, _exchanged(run))
        yield from contract(target, result, dy, x, axes)
    if result is not dw:
        yield Map("copy", dw, (result,))


def _exchanged(axis: Axis) -> Axis:
    return axis._replace(left=axis.right, right=axis.left)
