"""What Python's operators and subscripts on a Variable add to its program."""

import numbers
from typing import Any

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.graph import Variable
from feedline.program.layers.indexing import slicing
from feedline.program.layers.layer import Layer, detached
from feedline.program.layers.sizes import fixed
from feedline.program.ops import compare, indexing, math  # noqa: F401 (compare registers its ops)
from feedline.program.ops.base import OPS, Op
from feedline.program.ops.fill import FillBatch, FillConstant, FillLike

_END = 2**31 - 1


def _add(like: Variable, op: Op, *inputs: Any, key: str = "tmp") -> Variable:
    return Layer(key, key, like.block).result(op, *inputs, names=[unique_name.generate(key)])


def astype(x: Variable, dtype: DTypeLike) -> Variable:
    return _add(x, math.Cast(in_dtype=x.dtype, out_dtype=var_type(dtype)), x)


def binary(op_type: str, x: Variable, other: Any, swapped: bool) -> Any:
    """`x op other`, or `other op x`. The result has x's dtype, unless it is a comparison."""
    if isinstance(other, Variable):
        y = other if other.dtype == x.dtype else astype(other, x.dtype)
    elif not isinstance(other, numbers.Real):
        return NotImplemented
    elif scale := _as_scale(op_type, x, float(other), swapped):
        return _add(x, scale, x)
    else:
        y = detached(_constant(x, float(other), swapped))
    x, y = (y, x) if swapped else (x, y)
    # An operand with a batch axis lines up with the other's first axis and not with its last.
    return _add(x, OPS[op_type](axis=0 if y.shape[0] == -1 else -1), x, y)


def _as_scale(op_type: str, x: Variable, number: float, swapped: bool) -> math.Scale | None:
    is_float = x.numpy_dtype.kind == "f"
    match op_type:
        case "elementwise_add":
            scale, bias = 1.0, number
        case "elementwise_sub":
            scale, bias = (-1.0, number) if swapped else (1.0, -number)
        case "elementwise_mul":
            scale, bias = number, 0.0
        case "elementwise_div" if is_float and not swapped:
            scale, bias = 1 / number, 0.0
        case _:
            return None
    if not (is_float or number.is_integer()):
        raise TypeError(f"{x!r} would drop the fraction of {number}. Use .astype('float32') first.")
    return math.Scale(scale=scale, bias=bias)


def _constant(like: Variable, value: float, full_size: bool) -> Variable:
    if not full_size or -1 not in like.shape:
        return _add(like, FillConstant.of(like.shape if full_size else [1], like.dtype, value))
    if like.lod_level:  # FillBatch would count sequences and not rows
        return _add(like, FillLike(value=value), like)
    axis = like.shape.index(-1)
    shape = [size if i <= axis else abs(size) for i, size in enumerate(like.shape)]
    op = FillBatch.of(shape, like.dtype, value, input_dim_idx=axis, output_dim_idx=axis)
    return _add(like, op, like)


def subscript(x: Variable, item: Any) -> Variable:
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
    return isinstance(part, slice) and (part.start, part.stop, part.step) == (None, None, step)


def _span(x: Variable, axis: int, part: Any) -> tuple[Any, Any, int]:
    if isinstance(part, slice):
        step = 1 if part.step is None else fixed(part.step, "A slice", "step")
        first, end = (0, _END) if step > 0 else (-1, -_END)
        return (
            first if part.start is None else part.start,
            end if part.stop is None else part.stop,
            step,
        )
    if isinstance(part, Variable):
        return part, _add(x, math.Scale(bias=1.0), part, key="_generated_var"), 1
    if not isinstance(part, numbers.Integral):
        raise TypeError(f"A subscript is an integer, a slice or a Variable, not {part!r}.")
    index, size = int(part), x.shape[axis]
    if size != -1 and not -size <= index < size:
        raise IndexError(f"Index {index} is out of range for axis {axis} of {x!r}.")
    return index, index + 1 or _END, 1


def _sliced(x: Variable, spans: dict[int, tuple[Any, Any, int]], dropped: list[int]) -> Variable:
    starts, ends, steps = map(list, zip(*spans.values(), strict=True))
    strides = {"strides": steps} if set(steps) != {1} else {}
    kind = indexing.StridedSlice if strides else indexing.Slice
    layer = Layer(kind.type, f"{x.name}_{kind.type}", x.block)
    call = slicing(layer, kind, x, list(spans), starts, ends, decrease_axis=dropped, **strides)
    return _add(x, *call, key=layer.name)
