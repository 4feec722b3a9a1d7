"""Removed functions and constants that have no new name, in terms of what is left."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

NINF, NZERO, PZERO = -np.inf, -0.0, 0.0


def alen(a: Any) -> int:
    try:
        return len(a)
    except TypeError:
        return 1


def asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def asscalar(a: Any) -> Any:
    return a.item()


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def msort(a: Any) -> Any:
    return np.sort(a, axis=0)


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(func)[:4])
