"""Each instruction as one call of a NumPy function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cpu.draws import uniform
from feedline.executor.cpu.lowering import Dot
from feedline.executor.tape import ir
from feedline.executor.tape.geometry import squeezed
from feedline.executor.tape.replay import scalar
from feedline.executor.tape.sizes import Size, evaluate, same
from feedline.executor.tape.views import View
from feedline.program.errors import blamed
from feedline.program.ops.sparse import add_rows

GIL_KEPT_UP_TO = 500  # elements; for more, a NumPy call lets other threads run

Array = NDArray[Any]


def as_call(step: ir.Instruction) -> tuple[Callable[..., object], tuple[Any, ...]]:
    """A function, and its arguments, of which views, scalars and sizes are yet to be made real."""
    out, args = step.out, step.args
    if isinstance(step, ir.Call):
        return step.function, (np, out, *args)
    if isinstance(step, ir.Reduce):
        return getattr(np, step.name).reduce, (args[0], step.axes, None, out, True)
    if isinstance(step, Dot):
        return np.vecdot, (*args, squeezed(step.out, -1))
    if isinstance(step, ir.Uniform):
        return uniform, (out,)
    if isinstance(step, ir.Gather):
        if rows := _as_rows(step.args[0], step.args[1], step.axis):
            return _take, (out, *rows, step.axis)
        return _take_along, (out, *args, step.axis)
    if isinstance(step, ir.Scatter):
        if rows := _as_rows(step.out, step.args[1], step.axis):
            return _put, (step.name, args[0], *rows, step.axis)
        return _put_along, (step.name, args[0], out, args[1], step.axis)
    if step.name == "copy":
        return np.ndarray.__setitem__, (out, ..., *args)
    if step.name == "where":
        return _select, (out, *args)
    if step.name in ("maximum", "minimum"):  # these two refuse a positional `out`
        return partial(_into, getattr(np, step.name)), (out, *args)
    return getattr(np, step.name), (*args, out)


def run_instruction(
    step: ir.Instruction, array_of: Callable[[View], Array], sizes: Sequence[int]
) -> None:
    """Run one instruction, which is no loop. An error in the data names its operator."""

    def real(arg: Any) -> Any:
        if isinstance(arg, ir.Scalar):
            return scalar(arg, evaluate(arg.size, sizes))
        return array_of(arg) if isinstance(arg, View) else evaluate(arg, sizes)

    function, args = as_call(step)
    try:
        with np.errstate(all="ignore"):
            function(*map(real, args))
    except (IndexError, ValueError) as error:
        raise blamed(step.label, error) from error.__cause__


def _as_rows(table: View, index: View, axis: int) -> tuple[View, View] | None:
    """The operands that `take` would have, if one index serves a whole row."""

    def repeats(view: View, a: int) -> bool:
        size, stride = view.shape[a], view.strides[a]
        return same(size, 1) or (not isinstance(stride, Size) and not stride)

    rank, stop = len(index.shape), axis + 1
    while stop < rank and repeats(table, stop):
        stop += 1
    others = [*range(axis), *range(stop, rank)]
    if not all(repeats(index, a) for a in others):
        return None
    rows = table._replace(
        shape=table.shape[: axis + 1] + table.shape[stop:],
        strides=table.strides[: axis + 1] + table.strides[stop:],
    )
    return rows, index._replace(shape=index.shape[axis:stop], strides=index.strides[axis:stop])


def _take(out: Array, table: Array, index: Array, axis: int) -> None:
    """`take` copies a strided table whole, and gives up the GIL however little it has to do."""
    if out.size <= GIL_KEPT_UP_TO or not table.flags.c_contiguous:
        out[...] = table[(slice(None),) * axis + (index,)]
    elif -table.shape[axis] <= index.min() and index.max() < table.shape[axis]:
        table.take(index, axis, out, "wrap")  # the mode that checks goes through a copy of `out`
    else:
        table.take(index, axis, out)


def _take_along(out: Array, table: Array, index: Array, axis: int) -> None:
    out[...] = table[_coordinates(index, axis)]


def _put(name: str, values: Array, table: Array, index: Array, axis: int) -> None:
    if name == "add" and axis == 0:
        add_rows(np, table, index, values)
    else:
        _merge(name, table, (slice(None),) * axis + (index,), values)


def _put_along(name: str, values: Array, table: Array, index: Array, axis: int) -> None:
    _merge(name, table, _coordinates(index, axis), values)


def _merge(name: str, table: Array, where: tuple[Any, ...], values: Array) -> None:
    if name == "copy":
        table[where] = values
    else:
        getattr(np, name).at(table, where, values)


def _coordinates(index: Array, axis: int) -> tuple[Array, ...]:
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], index, *grid[axis + 1 :])


def _select(out: Array, condition: Array, yes: Array, no: Array) -> None:
    out[...] = np.where(condition, yes, no)


def _into(ufunc: np.ufunc, out: Array, x: Array, y: Array) -> None:
    ufunc(x, y, out=out)
