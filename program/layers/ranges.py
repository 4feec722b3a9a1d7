"""Layers that make regular patterns of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import apply, detached
from feedline.program.layers.math import cast
from feedline.program.layers.shapes import expand, reshape
from feedline.program.layers.tensor import assign, fill_constant
from feedline.program.ops import ranges

Number = float | Variable


def _scalar(value: Number, dtype: DTypeLike) -> Variable:
    if not isinstance(value, Variable):
        return fill_constant([1], dtype, value)
    return value if value.dtype == var_type(dtype) else cast(value, dtype)


@export("layers.tensor")
def range(start: Number, end: Number, step: Number, dtype: DTypeLike) -> Variable:
    return detached(apply(ranges.Range(), *(_scalar(value, dtype) for value in (start, end, step))))


@export("layers.tensor")
def arange(
    start: Number,
    end: Number,
    step: Number = 1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    return range(start, end, step, "float32" if dtype is None else dtype)


@export("layers.tensor")
def linspace(start: Number, stop: Number, num: int | Variable, dtype: DTypeLike) -> Variable:
    ends = _scalar(start, dtype), _scalar(stop, dtype)
    return apply(ranges.Linspace(), *ends, _scalar(num, "int32"))


@export("layers.tensor")
def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: Sequence[int] | None = None,
    dtype: DTypeLike = "float32",
) -> Variable:
    columns = num_rows if num_columns is None else num_columns
    out = detached(apply(ranges.Eye(num_rows=num_rows, num_columns=columns, dtype=var_type(dtype))))
    if not batch_shape:
        return out
    return expand(reshape(out, [*[1] * len(batch_shape), *out.shape]), [*batch_shape, 1, 1])


@export("layers.tensor")
def diag(diagonal: Variable | NDArray[Any]) -> Variable:
    values = diagonal if isinstance(diagonal, Variable) else assign(diagonal)
    return detached(apply(ranges.Diag(), values))


@export("layers.tensor")
def tril(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    return apply(ranges.Triangle(diagonal=diagonal, lower=True), input, name=name)


@export("layers.tensor")
def triu(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    return apply(ranges.Triangle(diagonal=diagonal, lower=False), input, name=name)


@export("layers.nn")
def rank(input: Variable) -> Variable:
    return assign(np.array(len(input.shape), "int32"))


@export("layers.nn")
def size(input: Variable) -> Variable:
    """The number of elements when the program runs."""
    return apply(ranges.SizeOf(), input)
