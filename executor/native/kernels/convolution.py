"""Chooses how to do a convolution or a pooling."""

from collections.abc import Iterator

from feedline.executor.native.kernels import channelwise, direct
from feedline.executor.native.kernels.costs import suits_gathering, suits_winograd
from feedline.executor.native.kernels.epilogue import Epilogue, Step
from feedline.executor.native.kernels.grid import add_parts, power_of_two, rounded
from feedline.executor.native.kernels.hints import Hints
from feedline.executor.native.kernels.images import Images, Making, dense, is_inside
from feedline.executor.native.kernels.winograd.filter_grad import filter_grad
from feedline.executor.native.kernels.winograd.forward import convolve
from feedline.executor.native.launch import Out
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Instruction, Map, View
from feedline.executor.tape.sizes import Int, example, same
from feedline.executor.tape.windows import Conv, Pool
from feedline.program.ops.image.lowering import Convolving
from feedline.program.ops.image.pooling import lowest

_PART_ELEMENTS, _MAX_PARTS = 32768, 16


def takes_epilogue(target: Target, step: Conv, hints: Hints) -> bool:
    if step.name == "input_grad":
        return _is_depthwise(step) or bool(_reversed(target, step, hints))
    return step.name == "forward"


def convolution(
    target: Target, step: Conv, epilogue: Epilogue, hints: Hints
) -> Iterator[Instruction]:
    out, (first, second), work = step.out, step.args, step.work
    if _is_depthwise(step):
        yield from _depthwise(target, step, epilogue)
    elif step.name == "forward":
        yield from _forward(target, out, first, second, work, epilogue, hints)
    elif step.name == "filter_grad":
        rectified = hints.is_rectified(second)
        if suits_winograd(target, first, out, work, lasts=False):
            yield from filter_grad(target, out, first, second, _padding(work))
        else:
            yield from direct.filter_grad(target, out, first, second, work, rectified)
    elif backwards := _reversed(target, step, hints):
        turned = yield from _turned(second, work.groups)
        yield from _forward(target, out, first, turned, backwards, epilogue, hints)
    else:
        yield from direct.input_grad(target, out, first, second, work)


def _forward(
    target: Target, y: View, x: View, w: View, work: Convolving, epilogue: Epilogue, hints: Hints
) -> Iterator[Instruction]:
    if suits_winograd(target, y, w, work, hints.lasts(w)):
        # It keeps the plain filters too, so folded ones would be one more copy.
        yield from convolve(target, y, x, w, _padding(work), epilogue)
        return
    name, factors, columns = epilogue[0] if epilogue else Step("", None)
    if (
        name == "multiply" and columns is not None and hints.lasts(factors) and hints.lasts(w)
    ):  # batch norm
        folded = View.new(w.shape, w.dtype)
        factors = factors._replace(shape=w.shape, strides=(w.dtype.itemsize, 0, 0, 0))
        yield Map("multiply", folded, (w, factors))
        w, epilogue = folded, epilogue[1:]
    yield from direct.forward(target, y, x, w, work, epilogue, hints.is_rectified(x))


def _padding(work: Convolving) -> tuple[Int, Int]:
    return work.rows.before, work.columns.before


def _reversed(target: Target, step: Conv, hints: Hints) -> Convolving | None:
    """The convolution that gives an input's gradient, if there is one and it is the quicker way."""
    (dy, w), work = step.args, step.work
    rows, columns = (
        s._replace(size=s.steps, before=(s.window - 1) * s.dilation - s.before, steps=s.size)
        for s in (work.rows, work.columns)
    )
    if any(s.stride > 1 or s.before < 0 for s in (rows, columns)) or same(w.shape[2:], (1, 1)):
        return None
    exchanged = w._replace(shape=(w.shape[1], w.shape[0], *w.shape[2:]))
    suits = suits_winograd(target, step.out, exchanged, work, hints.lasts(w))
    suits = suits or suits_gathering(target, step.out, dy, w, work)
    return Convolving(rows, columns, work.groups) if suits else None


def _turned(w: View, groups: int) -> Making:
    """Filters rotated by half a turn, with the inputs and outputs of each group exchanged."""
    (filters, channels, *sides), (next_filter, next_channel, down, across) = w.shape, w.strides
    shape, strides = (
        (channels, filters // groups, *sides),
        (next_channel, next_filter, -down, -across),
    )
    w = w._replace(offset=w.offset + (sides[0] - 1) * down + (sides[1] - 1) * across)
    if groups == 1:
        return w._replace(shape=shape, strides=strides)
    copy = View.new((groups, *shape), w.dtype)
    yield Map(
        "copy", copy, (w._replace(shape=copy.shape, strides=(shape[1] * next_filter, *strides)),)
    )
    return copy._replace(shape=(groups * channels, *shape[1:]), strides=copy.strides[1:])


def _is_depthwise(step: Conv) -> bool:
    w = step.out if step.name == "filter_grad" else step.args[1]
    return step.work.groups > 1 and same(w.shape[:2], (step.work.groups, 1))


def _depthwise(target: Target, step: Conv, epilogue: Epilogue) -> Iterator[Instruction]:
    out, (first, second), slides = step.out, step.args, (step.work.rows, step.work.columns)
    source = Images.of((yield from dense(first)))
    if step.name != "filter_grad":
        filters, result = View.new(second.shape, out.dtype, (1, 2, 3, 0)), Images.of(out, True)
        yield Map("copy", filters, (second,))
        backwards = step.name == "input_grad"
        yield channelwise.depthwise(result, source, filters, slides, backwards, epilogue)
        return
    x = Images.of((yield from dense(second)))
    parts = power_of_two(min(example(first.size) // _PART_ELEMENTS, _MAX_PARTS))
    pitch = rounded(out.shape[0], target.lanes(out.dtype))
    sums = View.new((parts, pitch, *out.shape[1:]), out.dtype, (0, 2, 3, 4, 1))
    yield channelwise.depthwise_filter_grad(Out(sums), source, x, slides, parts)
    yield add_parts(out, sums.part(1, 0, out.shape[0]))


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
