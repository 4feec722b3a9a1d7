"""Arithmetic layers."""

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.graph import Variable
from feedline.program.layers.layer import apply
from feedline.program.ops import math


def mean(x: Variable, name: str | None = None) -> Variable:
    return apply(math.Mean(), x, name=name)


def cast(x: Variable, dtype: DTypeLike) -> Variable:
    return apply(math.Cast(in_dtype=x.dtype, out_dtype=var_type(dtype)), x)
