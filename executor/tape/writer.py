"""Appends instructions to a tape, with NumPy's rules for dtypes, broadcasting and overlap."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.executor.tape import ir
from feedline.executor.tape.geometry import broadcast_shapes, with_new_axes
from feedline.executor.tape.numbers import Number
from feedline.executor.tape.sizes import Size, generic, same, symbol
from feedline.executor.tape.symbols import NotTraceable, Symbols
from feedline.executor.tape.views import Buffer, Shape, View


class Writer:
    """Arguments are Views and numbers, which may be known only at run time."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self.instructions: list[ir.Instruction] = []
        self.made: list[Buffer] = []  # the temporaries, oldest first

    def emit(self, kind: type[ir.Instruction], name: str, out: View | None, *rest: Any) -> None:
        if out is None or not any(same(size, 0) for size in out.shape):
            self.instructions.append(kind(name, out, *rest, label=self.symbols.label))

    def new(self, shape: Shape, dtype: Any, order: Sequence[int] | None = None) -> View:
        view = View.new(shape, dtype, order)
        self.made.append(view.buffer)
        return view

    def copy(self, view: View, order: Sequence[int] | None = None) -> View:
        return self.map("copy", view.dtype, [view], self.new(view.shape, view.dtype, order))

    def cast(self, view: View, dtype: Any) -> View:
        return view if view.dtype == dtype else self.map("copy", dtype, [view])

    def assign(self, target: View, source: Any) -> None:
        if isinstance(source, View):
            extra = max(len(source.shape) - len(target.shape), 0)
            if all(size == 1 for size in source.shape[:extra]):
                source = source._replace(shape=source.shape[extra:], strides=source.strides[extra:])
            if source == target:
                return
        self.map("copy", target.dtype, [self.operand(source, target.dtype)], target)

    def operand(self, value: Any, dtype: np.dtype[Any]) -> ir.Operand:
        if isinstance(value, View):
            return value
        if isinstance(value, Size):
            return ir.Scalar(value, dtype)
        if isinstance(value, Number):
            return ir.Scalar(symbol(self.symbols, f"bits({value.source})", value.rows), dtype, True)
        if np.ndim(value):
            raise TypeError("a kernel used a host array without Machine.constant")
        try:
            scalar: np.generic = dtype.type(value)
        except OverflowError:
            raise NotTraceable(f"{value} is beyond {dtype}") from None
        return scalar

    def ufunc(self, ufunc: np.ufunc, args: Sequence[Any], out: View | None = None) -> View:
        if ufunc.nout != 1 or ufunc.signature:
            raise NotTraceable(ufunc.__name__)
        *dtypes, result = ufunc.resolve_dtypes((*map(_kind, args), None))
        return self.map(ufunc.__name__, result, list(map(self.operand, args, dtypes)), out)

    def where(self, condition: Any, yes: Any, no: Any) -> View:
        kinds = map(_kind, (yes, no))
        dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
        chosen = [self.operand(value, dtype) for value in (yes, no)]
        return self.map("where", dtype, [self.operand(condition, np.dtype(bool)), *chosen])

    def map(self, name: str, dtype: Any, args: list[ir.Operand], out: View | None = None) -> View:
        if out is None:
            views = [arg for arg in args if isinstance(arg, View)]
            shape = broadcast_shapes(*(view.shape for view in views))
            out = self.new(shape, dtype, _inherited_order(views, shape))
        operands = []
        for arg in args:
            if isinstance(arg, View):
                wide = arg.broadcast(out.shape)
                if wide.may_overlap(out) and not wide.same_layout(out):
                    wide = self.copy(arg, arg.order).broadcast(out.shape)
                arg = wide
            operands.append(arg)
        self.emit(ir.Map, name, out, tuple(operands))
        return out

    def reduce(self, name: str, view: View, axes: Sequence[int]) -> View:
        """The result keeps the axes, with size one."""
        if name != "add" and any(view.shape[axis] == 0 for axis in axes):
            raise ValueError(f"cannot take the {name} of an empty axis of {list(view.shape)}")
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(view.shape))
        out = self.new(shape, view.dtype, view.order)
        if same(shape, view.shape):
            self.assign(out, view)
        elif same(view.size, 0):
            self.assign(out, 0)
        else:
            self.emit(ir.Reduce, name, out, (view,))
        return out

    def matmul(self, a: View, b: View, out: View | None = None) -> View:
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
        dtype, stack = (
            np.result_type(a.dtype, b.dtype),
            broadcast_shapes(a.shape[:-2], b.shape[:-2]),
        )
        shape, inner = (*stack, a.shape[-2], b.shape[-1]), a.shape[-1]
        if out is not None and (out.dtype != dtype or out.may_overlap(a) or out.may_overlap(b)):
            self.assign(out, self.matmul(a, b))
            return out
        if out is not None and out.shape != shape:
            raise ValueError(f"a product of shape {list(shape)} does not fit {list(out.shape)}")
        out = self.new(shape, dtype) if out is None else out
        left = self.cast(a, dtype).broadcast((*out.shape[:-1], inner))
        right = self.cast(b, dtype).broadcast((*out.shape[:-2], inner, out.shape[-1]))
        if same(inner, 0):
            self.assign(out, 0)
        else:
            self.emit(ir.Matmul, "matmul", out, (left, right))
        return out

    def gather(self, source: View, index: View, axis: int) -> View:
        """`take_along_axis`"""
        source, index = _aligned(source, index, axis)
        out = self.new(index.shape, source.dtype)
        self.emit(ir.Gather, "gather", out, (source, index), axis)
        return out

    def scatter(self, name: str, target: View, index: View, values: Any, axis: int) -> None:
        """`put_along_axis`, or with another name than "copy", the like for `ufunc.at`."""
        target, index = _aligned(target, index, axis)
        if not isinstance(values, View):
            values = self.map("copy", target.dtype, [self.operand(values, target.dtype)])
        values = self.cast(values, target.dtype)
        values = self.copy(values) if values.may_overlap(target) else values
        if index.may_overlap(target):
            index = self.copy(index)
        if not same(index.size, 0):
            self.emit(ir.Scatter, name, target, (values.broadcast(index.shape), index), axis)

    def call(
        self, name: str, function: Callable[..., object], shape: Shape, dtype: Any, *args: Any
    ) -> View:
        out = self.new(shape, dtype)
        self.emit(ir.Call, name, out, args, function)
        return out


def for_rows(table: View, index: View, axis: int) -> tuple[View, View]:
    """The operands of `take` as those of `take_along_axis`. `index` has at least one axis."""
    before, after = table.shape[:axis], table.shape[axis + 1 :]
    table = with_new_axes(table, axis + 1, index.shape[1:])
    return table, with_new_axes(with_new_axes(index, -1, after), 0, before)


def _aligned(table: View, index: View, axis: int) -> tuple[View, View]:
    if index.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {index.dtype}")
    shape = broadcast_shapes(index.shape, (*table.shape[:axis], 1, *table.shape[axis + 1 :]))
    wide = (*shape[:axis], table.shape[axis], *shape[axis + 1 :])
    return table.broadcast(wide), index.broadcast(shape)


def _kind(value: Any) -> Any:
    """A dtype, or the type of a Python number, which takes on the precision of the arrays."""
    if isinstance(value, Number):
        return int if isinstance(value, Size) else float
    return type(value) if type(value) in (int, float) else getattr(value, "dtype", np.dtype(bool))


def _inherited_order(views: Sequence[View], shape: Shape) -> Sequence[int] | None:
    """A kernel that left C order did so on purpose, so results keep to its choice."""
    for view in views:
        if same(view.shape, shape):
            order = view.order
            axes = [axis for axis in order if not same(shape[axis], 1)]
            if axes != sorted(axes) and all(generic(view.strides[axis]) for axis in axes):
                return order
    return None
