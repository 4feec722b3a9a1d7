"""Matrix products as contractions."""

from collections.abc import Callable, Iterator

from feedline.executor.native.kernels.contraction import contract
from feedline.executor.native.kernels.epilogue import Epilogue
from feedline.executor.native.kernels.grid import Axis, is_, steps
from feedline.executor.native.kernels.plan import Axes, count_parts
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Instruction, Map, Matmul, View


def takes_epilogue(target: Target, step: Matmul, lasts: Callable[[View], bool]) -> bool:
    axes = _axes(step.out, *step.args).simplified()
    whole = lasts(step.args[1]) or count_parts(target, step.out.dtype, axes) == 1
    return whole and _has_adjacent_columns(step.out)


def matmul(
    target: Target, out: View, a: View, b: View, epilogue: Epilogue, lasts: Callable[[View], bool]
) -> Iterator[Instruction]:
    """`lasts` says whether a packed copy of an operand would serve many runs."""
    if not _has_adjacent_columns(out) and _has_adjacent_columns(_transposed(out)):
        out, a, b = map(_transposed, (out, b, a))
    fits = _has_adjacent_columns(out) or is_(out.shape[-1], 1)
    if fits and not (out.may_overlap(a) or out.may_overlap(b)):
        yield from contract(target, out, a, b, _axes(out, a, b), epilogue, lasts(b))
    else:
        result = View.new(out.shape, out.dtype)
        yield from contract(target, result, a, b, _axes(result, a, b), epilogue, lasts(b))
        yield Map("copy", out, (result,))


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
