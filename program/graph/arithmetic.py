"""What Python's operators and subscripts on a Variable add to its program."""

import numbers
from collections.abc import Callable
from typing import Any, Self, TypeVar

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, VarType, var_type
from feedline.program.ops import compare, elementwise, indexing, math
from feedline.program.ops.base import Op
from feedline.program.ops.fill import FillBatch, FillConstant, FillLike

Var = Any  # a Variable, which is made of this file's class
V = TypeVar("V")

_END = 2**31 - 1


def _operator(kind: type[elementwise.Broadcasting], swapped: bool = False) -> Callable[[V, Any], V]:
    return lambda self, other: _binary(kind, self, other, swapped)


class Arithmetic:
    """As in Paddle, `==` adds an op too. Compare variables themselves with `is`, or by name."""

    __add__ = __radd__ = _operator(elementwise.Add)
    __sub__ = _operator(elementwise.Subtract)
    __rsub__ = _operator(elementwise.Subtract, swapped=True)
    __mul__ = __rmul__ = _operator(elementwise.Multiply)
    __truediv__ = _operator(elementwise.Divide)
    __rtruediv__ = _operator(elementwise.Divide, swapped=True)
    __pow__ = _operator(elementwise.Power)
    __rpow__ = _operator(elementwise.Power, swapped=True)
    __floordiv__ = _operator(elementwise.FloorDivide)
    __mod__ = _operator(elementwise.Modulo)
    __eq__ = _operator(compare.Equal)  # type: ignore[assignment]
    __ne__ = _operator(compare.NotEqual)  # type: ignore[assignment]
    __lt__ = _operator(compare.LessThan)
    __le__ = _operator(compare.LessEqual)
    __gt__ = _operator(compare.GreaterThan)
    __ge__ = _operator(compare.GreaterEqual)

    __hash__ = object.__hash__
    __iter__ = None  # or Python would subscript an axis of unknown size for ever
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these methods

    def __neg__(self) -> Self:
        negated: Self = self * -1
        return negated

    def __getitem__(self, item: Any) -> Self:
        part: Self = _subscript(self, item)
        return part

    def astype(self, dtype: DTypeLike) -> Self:
        x: Var = self
        cast: Self = _add(x, math.Cast(in_dtype=x.dtype, out_dtype=var_type(dtype)), x)
        return cast


def _add(like: Var, op: Op, *inputs: Any, key: str = "tmp") -> Var:
    block = like.block.program.current_block()
    return block.apply(op, inputs, lambda: unique_name.generate(key))


def _binary(kind: type[elementwise.Broadcasting], x: Var, other: Any, swapped: bool) -> Any:
    """`x op other`, or `other op x`. The result has x's dtype, unless it is a comparison."""
    y: Var = other
    if isinstance(other, Arithmetic):
        y = y if y.dtype == x.dtype else y.astype(x.dtype)
    elif not isinstance(other, numbers.Real):
        return NotImplemented
    elif scale := _as_scale(kind, x, float(other), swapped):
        return _add(x, scale, x)
    else:
        y = _constant(x, float(other), swapped)
        y.stop_gradient = True
    x, y = (y, x) if swapped else (x, y)
    # An operand with a batch axis lines up with the other's first axis and not with its last.
    return _add(x, kind(axis=0 if y.shape[:1] == (-1,) else -1), x, y)


def _as_scale(kind: type[Op], x: Var, number: float, swapped: bool) -> math.Scale | None:
    is_float = x.numpy_dtype.kind == "f"
    match kind:
        case elementwise.Add:
            scale, bias = 1.0, number
        case elementwise.Subtract:
            scale, bias = (-1.0, number) if swapped else (1.0, -number)
        case elementwise.Multiply:
            scale, bias = number, 0.0
        case elementwise.Divide if is_float and not swapped:
            scale, bias = 1 / number, 0.0
        case _:
            return None
    if not (is_float or number.is_integer()):
        raise TypeError(f"{x!r} would drop the fraction of {number}. Use .astype('float32') first.")
    return math.Scale(scale=scale, bias=bias)


def _constant(like: Var, value: float, full_size: bool) -> Var:
    if not full_size or -1 not in like.shape:
        return _add(like, FillConstant.of(like.shape if full_size else [1], like.dtype, value))
    if like.lod_level:  # FillBatch would count sequences and not rows
        return _add(like, FillLike(value=value), like)
    axis = like.shape.index(-1)
    shape = [size if i <= axis else abs(size) for i, size in enumerate(like.shape)]
    op = FillBatch.of(shape, like.dtype, value, input_dim_idx=axis, output_dim_idx=axis)
    return _add(like, op, like)


def _subscript(x: Var, item: Any) -> Var:
    """Integers, slices and integer Variables, one for each leading axis."""
    items = item if isinstance(item, tuple) else (item,)
    if len(items) > len(x.shape):
        raise IndexError(f"{x!r} takes at most {len(x.shape)} subscripts, not {len(items)}.")
    flipped = [axis for axis, part in enumerate(items) if _is_whole(part, -1)]
    spans = {
        axis: _span(x, axis, part)
        for axis, part in enumerate(items)
        if not (_is_whole(part, None) or axis in flipped)
    }
    dropped = [axis for axis in spans if not isinstance(items[axis], slice)]
    out = _sliced(x, spans, dropped) if spans else x
    if not flipped:
        return out
    axes = [axis - sum(gone < axis for gone in dropped) for axis in flipped]
    return _add(x, indexing.Reverse(axis=axes), out, key=f"{x.name}_slice_reverse")


def _is_whole(part: Any, step: int | None) -> bool:
    return isinstance(part, slice) and part.start is part.stop is None and part.step is step


def _span(x: Var, axis: int, part: Any) -> tuple[Any, Any, Any]:
    if isinstance(part, slice):
        step = 1 if part.step is None else part.step
        if not isinstance(step, numbers.Integral | Arithmetic):
            raise TypeError(f"The step of a slice is an integer or a Variable, not {step!r}.")
        forwards = isinstance(step, Arithmetic) or int(step) > 0  # as in Paddle
        first, end = (0, _END) if forwards else (-1, -_END)
        return (
            first if part.start is None else part.start,
            end if part.stop is None else part.stop,
            step,
        )
    if isinstance(part, Arithmetic):
        return part, _add(x, math.Scale(bias=1.0), part, key="_generated_var"), 1
    if not isinstance(part, numbers.Integral):
        raise TypeError(f"A subscript is an integer, a slice or a Variable, not {part!r}.")
    index, size = int(part), x.shape[axis]
    if size != -1 and not -size <= index < size:
        raise IndexError(f"Index {index} is out of range for axis {axis} of {x!r}.")
    return index, index + 1 or _END, 1


def _sliced(x: Var, spans: dict[int, tuple[Any, Any, Any]], dropped: list[int]) -> Var:
    starts, ends, steps = zip(*spans.values(), strict=True)
    is_strided = any(isinstance(step, Arithmetic) or step != 1 for step in steps)
    kind = indexing.StridedSlice if is_strided else indexing.Slice
    key = f"{x.name}_{kind.type}"
    (first, firsts), (last, lasts) = (size_arguments(x.block, b, key) for b in (starts, ends))
    strides, tensors = size_arguments(x.block, steps, key)
    flags = [-1 if any(isinstance(b, Arithmetic) for b in span) else 1 for span in spans.values()]
    op = kind(
        axes=list(spans),
        starts=first,
        ends=last,
        infer_flags=flags,
        decrease_axis=dropped,
        **({"strides": strides} if is_strided else {}),
    )
    more = (None, tensors) if is_strided else ()
    return _add(x, op, x, None, firsts, None, lasts, *more, key=key)


def size_arguments(block: Any, sizes: Any, key: str) -> tuple[list[int], list[Var]]:
    """Integers and Variables as an op's attribute and its list of tensors: see `ops.sizes`."""
    if not all(isinstance(size, Arithmetic) or hasattr(size, "__index__") for size in sizes):
        raise TypeError(
            f"{key} takes a list of integers and Variables, not {sizes!r}. If a size comes from a "
            "division, use //."
        )
    known = [-1 if isinstance(size, Arithmetic) else size.__index__() for size in sizes]
    if not any(isinstance(size, Arithmetic) for size in sizes):
        return known, []
    tensors: list[Var] = []
    for size, number in zip(sizes, known, strict=True):
        if not isinstance(size, Arithmetic):
            op = FillConstant.of([1], VarType.INT32, number)
            here = block.program.current_block()
            size = here.apply(op, (), lambda: unique_name.generate(f"{key}.tmp"))
        tensors.append(size)
        tensors[-1].stop_gradient = True
    return known, tensors
