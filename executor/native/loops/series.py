"""Exponentials and logarithms as series, since LLVM would call the C library for each lane.

Each is within 3 units in the last place, for float32 and float64, and treats zeros, subnormal
numbers, infinities and NaN as NumPy does.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.executor.native.llvm.builder import Builder
from feedline.executor.native.llvm.values import Value

# In two parts, the first so short that its product with any exponent is exact.
_LN2_HIGH = {4: 0.693145751953125, 8: 0.6931471803691238}
_LN2_LOW = {4: 1.4286068203094173e-06, 8: 1.9082149292705877e-10}
_EXP_DEGREE = {4: 7, 8: 13}
_LOG_TERMS = {4: 4, 8: 10}


def _polynomial(f: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = f.fma(x, total, coefficient)
    return total  # type: ignore[no-any-return]


def _reduced(f: Builder, x: Value) -> tuple[Value, Value]:
    """An integer n and a small p, for which exp(x) is 2**n * (1 + p)."""
    size, info = x.dtype.itemsize, np.finfo(x.dtype)
    # Adding this rounds to a whole number, which then stands in the lowest bits.
    rounder = x.dtype.type(1.5 * 2.0**info.nmant)
    shifted = f.fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    r = f.fma(n, -_LN2_LOW[size], f.fma(n, -_LN2_HIGH[size], x))
    terms = [1 / math.factorial(power) for power in range(2, _EXP_DEGREE[size] + 1)]
    whole = shifted.view(f"i{size}") - int(rounder.view(f"i{size}"))
    return whole, f.fma(r * r, _polynomial(f, r, terms), r)


def _power_of_two(n: Value, like: Value) -> Value:
    info = np.finfo(like.dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).view(like.dtype)  # type: ignore[no-any-return]


def _halved(n: Value) -> Value:
    return n.like(f"ashr {n}, {n.code.constant(1, n.dtype, n.lanes).name}")


def exp(f: Builder, x: Value) -> Value:
    info = np.finfo(x.dtype)
    lowest, highest = (info.minexp - info.nmant - 2) * math.log(2), (info.maxexp + 1) * math.log(2)
    n, p = _reduced(f, f.min(highest, f.max(lowest, x)))
    # In two steps, because 2**n itself may be out of range.
    first, second = _power_of_two(half := _halved(n), x), _power_of_two(n - half, x)
    return f.fma(p, first, first) * second  # type: ignore[no-any-return]


def _moderate_expm1(f: Builder, x: Value) -> Value:
    n, p = _reduced(f, x)
    scale = _power_of_two(n, x)
    return f.fma(p, scale, scale - 1)


def expm1(f: Builder, x: Value) -> Value:
    moderate = f.intrinsic("copysign", _moderate_expm1(f, f.max(-40, x)), x)
    return f.select(x > 40, exp(f, x), moderate)  # type: ignore[no-any-return]


def tanh(f: Builder, x: Value) -> Value:
    rise = _moderate_expm1(f, f.min(20, f.intrinsic("fabs", x)) * 2)
    return f.intrinsic("copysign", rise / (rise + 2), x)


def log(f: Builder, x: Value) -> Value:
    size, info = x.dtype.itemsize, np.finfo(x.dtype)
    is_tiny = x < info.smallest_normal
    bits = f.select(is_tiny, x * 2.0**info.nmant, x).view(f"i{size}")
    # x = 2**n * (1 + m), with 1 + m between the square roots of a half and of two.
    root, one = (int(x.dtype.type(value).view(f"i{size}")) for value in (0.5**0.5, 1))
    bits = bits + (one - root)
    n = (bits >> info.nmant).astype(np.int32).astype(x.dtype) - (info.maxexp - 1)
    n = f.select(is_tiny, n - info.nmant, n)
    m = ((bits & (1 << info.nmant) - 1) + root).view(x.dtype) - 1
    s = m / (m + 2)  # log(1 + m) is 2 atanh(s), and 2 s is m - s m
    terms = [2 / (2 * power + 3) for power in range(_LOG_TERMS[size])]
    small = f.fma(s, f.fma(s * s, _polynomial(f, s * s, terms), -m), n * _LN2_LOW[size])
    result = f.fma(n, _LN2_HIGH[size], small + m)
    result = f.select(
        x > 0, result, f.select(x.equals(0), f.constant(-math.inf, x.dtype), math.nan)
    )
    return f.select(x.equals(math.inf), x, result)  # type: ignore[no-any-return]


def log1p(f: Builder, x: Value) -> Value:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    result = log(f, rounded) + f.select(lost.equals(lost), lost, 0)
    return f.select(x.equals(0), x, result)  # type: ignore[no-any-return]
