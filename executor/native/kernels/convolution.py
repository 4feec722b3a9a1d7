"""Chooses how to do a convolution or a pooling."""

from collections.abc import Callable, Iterator

import numpy as np

from feedline.executor.native.kernels import channelwise, direct
from feedline.executor.native.kernels.epilogue import Epilogue
from feedline.executor.native.kernels.grid import ceil, rounded
from feedline.executor.native.kernels.images import Images, dense, is_inside
from feedline.executor.native.kernels.winograd.filter_grad import filter_grad
from feedline.executor.native.kernels.winograd.forward import convolve
from feedline.executor.native.kernels.winograd.patches import MAX_CHANNELS, patch_count, side_for
from feedline.executor.native.launch import Out
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Instruction, Map, Reduce, View
from feedline.executor.tape.sizes import example, same
from feedline.executor.tape.windows import Conv, Pool
from feedline.program.ops.image.pooling import lowest

_TRANSFORM_CYCLES = 4  # for one vector at one point of a patch
_FETCH_CYCLES = 0.2  # for a byte from main memory
_MIN_WINOGRAD_CYCLES = 100_000
_PART_ELEMENTS, _MAX_PARTS = 32768, 16


def takes_epilogue(target: Target, step: Conv) -> bool:
    return step.name == "forward" or (
        step.name == "input_grad" and (_is_depthwise(step) or _suits_winograd(target, step))
    )


def convolution(
    target: Target, step: Conv, epilogue: Epilogue, lasts: Callable[[View], bool]
) -> Iterator[Instruction]:
    out, (first, second), work = step.out, step.args, step.work
    padding = work.rows.before, work.columns.before
    if _is_depthwise(step):
        yield from _depthwise(target, step, epilogue)
    elif not _suits_winograd(target, step):
        if step.name == "forward":
            if (factors := _scale(epilogue)) and lasts(factors) and lasts(second):
                folded = View.new(second.shape, second.dtype)
                factors = factors._replace(shape=second.shape, strides=(out.strides[1], 0, 0, 0))
                yield Map("multiply", folded, (second, factors))
                second, epilogue = folded, epilogue[1:]
            yield from direct.forward(target, out, first, second, work, epilogue)
        else:
            gradient = direct.input_grad if step.name == "input_grad" else direct.filter_grad
            yield from gradient(target, out, first, second, work)
    elif step.name == "forward":
        yield from convolve(target, out, first, second, padding, epilogue)
    elif step.name == "input_grad":
        rest = work.rows.window - 1 - padding[0], work.columns.window - 1 - padding[1]
        yield from convolve(target, out, first, _turned(second), rest, epilogue)
    else:
        yield from filter_grad(target, out, first, second, padding)


def _scale(epilogue: Epilogue) -> View | None:
    """The factor for each filter that an epilogue starts with, as batch norm's does."""
    scales = epilogue and epilogue[0].name == "multiply" and epilogue[0].columns is not None
    return epilogue[0].operand if scales else None


def _filters(step: Conv) -> View:
    return step.out if step.name == "filter_grad" else step.args[1]


def _turned(w: View) -> View:
    """Filters rotated by half a turn, with their inputs and outputs exchanged."""
    (filters, channels, *sides), (*outer, down, across) = w.shape, w.strides
    offset = w.offset + (sides[0] - 1) * down + (sides[1] - 1) * across
    strides = (*outer[::-1], -down, -across)
    return w._replace(offset=offset, shape=(channels, filters, *sides), strides=strides)


def _suits_winograd(target: Target, step: Conv) -> bool:
    """Whether it applies, and would take clearly fewer cycles than the direct way."""
    w, work, lanes = _filters(step), step.work, target.lanes()
    filters, channels, side, _ = w.shape
    if not (
        all(isinstance(size, int) for size in w.shape)
        and w.dtype == np.float32
        and work.groups == 1
        and all((s.window, s.stride, s.dilation) == (side, 1, 1) for s in (work.rows, work.columns))
        and side in (3, 5)
        and max(filters, channels) <= MAX_CHANNELS
    ):
        return False
    pixels = example(step.args[0].shape[0] * work.rows.steps * work.columns.steps)
    made = step.args[0] if step.name == "filter_grad" else step.out
    count, points = patch_count(Images(*map(example, Images.of(made)))), side_for(side) ** 2
    pair = channels * ceil(filters, lanes) / 2  # cycles to multiply one pixel by one cell
    fetch = channels * filters * w.dtype.itemsize * _FETCH_CYCLES
    vectors = ceil(channels, lanes) + ceil(filters, lanes)
    ours = points * (count * (pair + vectors * _TRANSFORM_CYCLES) + fetch)
    theirs = side * side * (pixels * pair + fetch)
    return bool(theirs > max(1.2 * ours, _MIN_WINOGRAD_CYCLES))


def _is_depthwise(step: Conv) -> bool:
    return step.work.groups > 1 and same(_filters(step).shape[:2], (step.work.groups, 1))


def _depthwise(target: Target, step: Conv, epilogue: Epilogue) -> Iterator[Instruction]:
    out, slides = step.out, (step.work.rows, step.work.columns)
    source = Images.of((yield from dense(step.args[0])))
    if step.name != "filter_grad":
        filters = View.new(step.args[1].shape, out.dtype, (1, 2, 3, 0))
        yield Map("copy", filters, (step.args[1],))
        backwards = step.name == "input_grad"
        yield channelwise.depthwise(
            Images.of(out, True), source, filters, slides, backwards, epilogue
        )
        return
    x = Images.of((yield from dense(step.args[1])))
    parts = (
        1 << min(max(example(step.args[0].size) // _PART_ELEMENTS, 1), _MAX_PARTS).bit_length() - 1
    )
    pitch = rounded(out.shape[0], target.lanes(out.dtype))
    sums = View.new((parts, pitch, *out.shape[1:]), out.dtype, (0, 2, 3, 4, 1))
    yield channelwise.depthwise_filter_grad(Out(sums), source, x, slides, parts)
    whole, sums = (
        out._replace(shape=(1, *out.shape), strides=(0, *out.strides)),
        sums.part(1, 0, out.shape[0]),
    )
    yield Reduce("add", whole, (sums,)) if parts > 1 else Map("copy", whole, (sums,))


def pooling(step: Pool) -> Iterator[Instruction]:
    out, slides = Images.of(step.out, True), (step.work.rows, step.work.columns)
    arrays = []
    for view in step.args:
        arrays.append(Images.of((yield from dense(view))))
    inside = all(map(is_inside, slides))
    if not step.work.takes_max:
        yield channelwise.depthwise(out, arrays[0], None, slides, step.name == "input_grad", ())
    elif step.name == "forward":
        yield channelwise.window_maxima(
            out, *arrays, slides, None if inside else lowest(step.out.dtype)
        )
    else:
        tiled = inside and all(s.window == s.stride and s.span == s.size for s in slides)
        yield channelwise.window_maxima_grad(out, *arrays, slides, tiled)
