"""The changes of basis along one side of a patch, for 0, pairs of opposite points, and infinity."""

import math
from collections.abc import Sequence

import numpy as np

from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import Value

# For each length of a side. They are exact in binary, and about the best for rounding.
POSITIVE_POINTS = {6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}

Line = list[Value]


def of_input(f: KernelBuilder, d: Line) -> Line:
    points = POSITIVE_POINTS[len(d)]
    inner = []
    for point in points:
        weights = _with_roots([other**2 for other in points if other != point])
        inner += _pair(f, _dot(f, weights, d[2::2]), _dot(f, weights, d[1:-1:2]), point)
    weights = _with_roots([point**2 for point in points])
    return [_dot(f, weights, d[0::2]), *inner, _dot(f, weights, d[1::2])]


def evaluated(f: KernelBuilder, terms: Line, side: int) -> Line:
    """The polynomial with these coefficients, at each point."""
    inner = []
    for point in POSITIVE_POINTS[side]:
        even, odd = (
            _dot(f, [point ** (2 * power) for power in range(len(half))], half)
            for half in (terms[0::2], terms[1::2])
        )
        inner += _pair(f, even, odd, point)
    return [terms[0], *inner, terms[-1]]


def combined(f: KernelBuilder, m: Line, count: int) -> Line:
    """The transpose of `evaluated`, for `count` coefficients."""
    pairs = list(zip(m[1:-1:2], m[2::2], strict=True))
    halves = [a + b for a, b in pairs], [a - b for a, b in pairs]
    terms = []
    for power in range(count):
        ends = [m[0]] if power == 0 else [m[-1]] if power == count - 1 else []
        weights = [point**power for point in POSITIVE_POINTS[len(m)]]
        terms.append(_dot(f, weights + [1] * len(ends), halves[power % 2] + ends))
    return terms


def normalised(line: Line) -> Line:
    """Each value over the product of its point's distances from the other finite points."""
    points = [0, *(sign * point for point in POSITIVE_POINTS[len(line)] for sign in (1, -1))]
    norms = (math.prod(point - other for other in points if other != point) for point in points)
    return [*(value * (1 / norm) for value, norm in zip(line[:-1], norms, strict=True)), line[-1]]


def _with_roots(roots: Sequence[float]) -> list[float]:
    return [float(coefficient) for coefficient in np.poly(roots)[::-1]]


def _pair(f: KernelBuilder, even: Value, odd: Value, point: float) -> Line:
    return [_dot(f, [1, sign * point], [even, odd]) for sign in (1, -1)]


def _dot(f: KernelBuilder, weights: Sequence[float], values: Line) -> Value:
    """With no multiplication for a weight of one."""
    (weight, total), *rest = sorted(zip(weights, values, strict=True), key=lambda t: t[0] != 1)
    total = total if weight == 1 else total * weight
    for weight, value in rest:
        if abs(weight) == 1:
            total = total + value if weight > 0 else total - value
        else:
            total = f.fma(value if weight > 0 else -value, abs(weight), total)
    return total
