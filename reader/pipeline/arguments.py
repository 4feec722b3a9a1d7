"""Checks on what users pass to a pipeline's methods."""

import operator
import os
from typing import Any

AUTOTUNE = -1
MEMORY_BUDGET = 256 << 20  # bytes that one autotuned stage may hold


def integer(value: Any, name: str, minimum: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}.") from None
    if minimum is not None and number < minimum:
        raise ValueError(f"{name} must be {minimum} or more, not {number}.")
    return number


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return str(value)


def names(value: Any, name: str) -> list[Any] | None:
    """One name or several."""
    several = [value] if isinstance(value, str) else None if value is None else list(value)
    if several is not None and not 0 < len(set(several)) == len(several):
        raise ValueError(f"{name} must be one or more different names, not {value!r}.")
    return several


def seconds(value: float | None, name: str) -> float | None:
    if value is not None and not value > 0:
        raise ValueError(f"{name} must be a positive number of seconds or None, not {value!r}.")
    return value


def function_name(function: Any, method: str) -> str:
    """What to call the user's function in errors and statistics."""
    if not callable(function):
        raise TypeError(f"{method}() takes a function, not {type(function).__name__}.")
    function = getattr(function, "func", function)  # of a functools.partial
    return getattr(function, "__name__", type(function).__name__)


def count_or_cores(value: Any, name: str) -> int:
    """A count of 1 or more, where None and AUTOTUNE stand for the cores this process may use."""
    if value is not None and value != AUTOTUNE:
        return integer(value, name, minimum=1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
