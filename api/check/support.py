"""Judges a name by looking it up in feedline's Paddle and in the installed NumPy."""

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline.check.uses import Use
from feedline.program.layers.layer import ACTIVATIONS
from feedline.unsupported import Absent

_MISSING = object()
_NUMPY_REPLACEMENTS = {
    **{name: name for name in ("int", "float", "complex", "object", "str")},
    **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), "np.inf"),
    "NINF": "-np.inf",
    "NaN": "np.nan",
    "NAN": "np.nan",
    "alltrue": "np.all",
    "asscalar": "the array's item()",
    "bool8": "bool",
    "float_": "np.float64",
    "product": "np.prod",
    "round_": "np.round",
    "string_": "np.bytes_",
    "unicode": "str",
    "unicode_": "np.str_",
}


class Problem(NamedTuple):
    line: int
    subject: str
    message: str


def problems(use: Use) -> list[Problem]:
    """What is wrong with a use. One with several possible names is fine if any of them is."""
    found = [list(_problems(name, use)) for name in use.names]
    return found[-1] if all(found) else []


def _problems(name: str, use: Use) -> Iterator[Problem]:
    name = re.sub(r"^feedline\.(paddle\.|(?=fluid\b))", "paddle.", name)
    root, *parts = name.split(".")
    if root == "numpy" and parts and not _numpy_has(parts[0]):
        alias = f"np.{parts[0]}"
        fix = f"; use {_NUMPY_REPLACEMENTS[parts[0]]}" if parts[0] in _NUMPY_REPLACEMENTS else ""
        yield Problem(use.line, alias, f"{alias} has been removed from NumPy{fix}")
    elif root == "paddle":
        value = _look_up(name)
        if value is _MISSING or isinstance(value, Absent):
            yield _unsupported(use.line, name)
        elif use.call and callable(value):
            yield from _bad_arguments(name, _parameters(name), use.call)


def _unsupported(line: int, subject: str) -> Problem:
    return Problem(line, subject, f"{subject} is not supported")


def _bad_arguments(name: str, parameters: set[str] | None, call: ast.Call) -> Iterator[Problem]:
    for argument in call.keywords:
        value = argument.value.value if isinstance(argument.value, ast.Constant) else None
        if argument.arg and parameters is not None and argument.arg not in parameters:
            yield _unsupported(argument.lineno, f"{name}({argument.arg}=...)")
        elif argument.arg in ("act", "conv_act") and value and value not in ACTIVATIONS:
            yield _unsupported(argument.lineno, f"{argument.arg}={value!r}")


@functools.cache
def _look_up(name: str) -> object:
    """What a Paddle name stands for here; None if only running the script could tell."""
    parent_name, _, attribute = name.rpartition(".")
    if not parent_name:
        return importlib.import_module(f"feedline.{name}")
    parent = _look_up(parent_name)
    if parent is _MISSING:
        return _module(name)
    if not (inspect.ismodule(parent) or inspect.isclass(parent)):
        return None
    value = getattr(parent, attribute, _MISSING)
    return _module(name) if value is _MISSING else value


def _module(name: str) -> object:
    try:
        return importlib.import_module(f"feedline.{name}")
    except ModuleNotFoundError:
        return _MISSING


def _parameters(name: str) -> set[str] | None:
    """The keywords that a function takes, or None if it takes any."""
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(_look_up(name)).parameters  # type: ignore[arg-type]
        if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
            return set(parameters)
    return None


@functools.cache
def _numpy_has(name: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        return hasattr(np, name) or importlib.util.find_spec(f"numpy.{name}") is not None
