"""Matrix products as contractions."""

from collections.abc import Iterator

from feedline.executor.native.kernels.contraction import contract
from feedline.executor.native.kernels.epilogue import Epilogue
from feedline.executor.native.kernels.grid import Axis, is_, steps
from feedline.executor.native.kernels.hints import Hints
from feedline.executor.native.kernels.plan import Axes, count_parts
from feedline.executor.native.kernels.skipping import suits_skipping
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Instruction, Map, Matmul, View


def takes_epilogue(target: Target, step: Matmul, hints: Hints) -> bool:
    axes = _axes(step.out, *step.args).simplified()
    whole = hints.lasts(step.args[1]) or count_parts(target, step.out.dtype, axes) == 1
    return whole and _has_adjacent_columns(step.out) and not _skips_right(target, step, hints)


def matmul(target: Target, step: Matmul, epilogue: Epilogue, hints: Hints) -> Iterator[Instruction]:
    out, (a, b) = step.out, step.args
    is_turned = not _has_adjacent_columns(out) and _has_adjacent_columns(_transposed(out))
    if is_turned or _skips_right(target, step, hints):
        out, a, b = map(_transposed, (out, b, a))
    fits = _has_adjacent_columns(out) or is_(out.shape[-1], 1)
    is_direct = fits and not (out.may_overlap(a) or out.may_overlap(b))
    result = out if is_direct else View.new(out.shape, out.dtype)
    axes, lasts, rectified = _axes(result, a, b), hints.lasts(b), hints.is_rectified(a)
    yield from contract(target, result, a, b, axes, epilogue, lasts, rectified=rectified)
    if not is_direct:
        yield Map("copy", out, (result,))


def _skips_right(target: Target, step: Matmul, hints: Hints) -> bool:
    """Whether to make the transposed product, in which the zeros are on the left."""
    out, b, a = map(_transposed, (step.out, *step.args))
    suits = suits_skipping(target, out.dtype, _axes(out, a, b), prepack=False)
    return suits and hints.is_rectified(a) and not hints.is_rectified(b)


def _has_adjacent_columns(out: View) -> bool:
    return is_(steps(out)[-1], 1) and not is_(out.shape[-1], 1)


def _axes(out: View, a: View, b: View) -> Axes:
    left, right, result = steps(a), steps(b), steps(out)
    stack = map(Axis, out.shape[:-2], left, right, result)
    rows = [Axis(out.shape[-2], left[-2], 0, result[-2])]
    layers = list(stack)
    while layers and is_(layers[-1].right, 0):  # matrices that share `b` are just more rows
        rows.insert(0, layers.pop())
    columns = Axis(out.shape[-1], 0, 1 if is_(out.shape[-1], 1) else right[-1], 1)
    return Axes(tuple(layers), tuple(rows), (Axis(a.shape[-1], left[-1], right[-2]),), columns)


def _transposed(view: View) -> View:
    shape, strides = ((*sizes[:-2], sizes[-1], sizes[-2]) for sizes in (view.shape, view.strides))
    return view._replace(shape=shape, strides=strides)
