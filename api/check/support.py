"""Judges a name by looking it up in feedline's Paddle and in the installed libraries."""

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline.check.finding import Effect
from feedline.check.uses import Kind, Use
from feedline.legacy.names import REMOVED
from feedline.program.layers.layer import ACTIVATIONS
from feedline.unsupported import Absent, reason_for

_MISSING = object()
# Old scripts use names that these have lost, and importing them does no harm.
_LIBRARIES = """
    PIL base64 builtins cgi collections configparser fractions inspect itertools numpy platform
    scipy string sys threading time urllib
"""
_PYTHON_2_MODULES = """
    ConfigParser HTMLParser Queue StringIO __builtin__ cPickle cStringIO commands httplib thread
    urllib2 urlparse
"""
# Methods whose names tell the class, whatever the object is called. Those that feedline's class
# has are fine.
_PADDLE_METHODS = {
    "Executor": "infer_from_dataset train_from_dataset",
    "Program": "_inference_optimize _lr_schedule_guard _optimized_guard _prune _prune_with_input",
    "framework.Block": "_clone_variable _insert_op _prepend_op _remove_op _rename_var append_op",
    "framework.Operator": "_rename_input _rename_output _set_attr",
    "LoDTensor": "_get_float_element _set_float_element",
    "Variable": "clear_gradient",
    "optimizer.Adam": "clear_gradients current_step_lr",
    "InMemoryDataset": "set_download_cmd set_hdfs_config set_merge_by_lineid set_parse_logkey",
}
_CLASS_OF = {method: owner for owner, names in _PADDLE_METHODS.items() for method in names.split()}
_GONE_METHODS = {
    "as_matrix": "to_numpy()",
    "has_key": "`in`",
    "iterkeys": "keys()",
    "itervalues": "values()",
    "iteritems": "items()",
    "itemset": "an assignment",
    "tostring": "tobytes()",
}


class Problem(NamedTuple):
    line: int
    subject: str
    message: str
    effect: Effect = Effect.STOPS


def problems(name: str, use: Use) -> list[Problem]:
    """What is wrong with a use of this name from outside the project."""
    name = re.sub(r"^feedline\.(paddle\.|(?=fluid\b))", "paddle.", name.removesuffix(".*"))
    root, _, rest = name.partition(".")
    if root == "?":
        return list(_method_problems(rest, use))
    if name.endswith("()") or ("()" in name and use.kind is not Kind.CALL):
        return []  # an instance may have any attribute
    if root == "paddle":
        return list(_paddle_problems(name, use))
    if root in _LIBRARIES.split() and "()" not in name and is_installed(root):
        return list(_library_problems(name, use))
    return []


def not_installed(use: Use) -> list[Problem]:
    root = use.names[0].partition(".")[0]
    if root in ("", "paddle") or is_installed(root):
        return []
    if root in _PYTHON_2_MODULES.split():
        return [Problem(use.line, f"module {root}", f"module {root} is Python 2's")]
    return [Problem(use.line, f"module {root}", f"module {root}", Effect.NOT_INSTALLED)]


@functools.cache
def is_installed(module: str) -> bool:
    with contextlib.suppress(ValueError):  # `__main__` may have no spec
        return importlib.util.find_spec(module) is not None
    return True


def _paddle_problems(name: str, use: Use) -> Iterator[Problem]:
    value = _look_up(name)
    if isinstance(value, Absent) and "()" not in name:
        problem = _unsupported(use.line, name, reason_for(value.__name__))
        yield problem if use.kind is Kind.CALL else problem._replace(effect=Effect.MAY_STOP)
    elif value is _MISSING:
        made_by, _, method = name.rpartition("().")
        owner = getattr(_look_up(f"{made_by}()"), "__name__", "") if made_by else ""
        yield _unsupported(use.line, f"{owner}.{method}" if owner else name)
    elif use.call and callable(value):
        yield from _bad_arguments(name, _parameters(value), use.call)


def _method_problems(method: str, use: Use) -> Iterator[Problem]:
    if method in _GONE_METHODS:
        message = f"the method {method} has been removed; use {_GONE_METHODS[method]}"
        yield Problem(use.line, f".{method}()", message)
    elif (owner := _CLASS_OF.get(method)) and _look_up(
        f"paddle.fluid.{owner}.{method}"
    ) is _MISSING:
        yield _unsupported(use.line, f"{owner.rpartition('.')[2]}.{method}")


def _library_problems(name: str, use: Use) -> Iterator[Problem]:
    module, *parts = name.split(".")
    for part in parts:
        subject = re.sub(r"^numpy\b", "np", f"{module}.{part}").removeprefix("builtins.")
        if part.startswith("_") or not inspect.ismodule(_look_up(module)):
            return
        if _look_up(f"{module}.{part}") is _MISSING:
            effect = Effect.RESTORED if part in REMOVED.get(module, ()) else Effect.STOPS
            yield Problem(use.line, subject, f"{subject} has been removed", effect)
            return
        module += f".{part}"


def _unsupported(line: int, subject: str, reason: str | None = None) -> Problem:
    return Problem(line, subject, f"{subject} is not supported" + (f": {reason}" if reason else ""))


def _bad_arguments(name: str, parameters: set[str] | None, call: ast.Call) -> Iterator[Problem]:
    for argument in call.keywords:
        value = argument.value.value if isinstance(argument.value, ast.Constant) else None
        if argument.arg and parameters is not None and argument.arg not in parameters:
            yield _unsupported(argument.lineno, f"{name}({argument.arg}=...)")
        elif argument.arg in ("act", "conv_act") and value and value not in ACTIVATIONS:
            yield _unsupported(argument.lineno, f"{argument.arg}={value!r}")


@functools.cache
def _look_up(name: str) -> Any:
    """What a name stands for here, with a class for its instances; None if only a run can tell."""
    if name.endswith("()"):
        return _result_of(_look_up(name[:-2]))
    parent_name, _, attribute = name.rpartition(".")
    parent = _look_up(parent_name) if parent_name else _MISSING
    if parent is _MISSING:
        return None if "()" in name else _module(name)
    if not (inspect.ismodule(parent) or inspect.isclass(parent)):
        return None
    with warnings.catch_warnings(action="ignore"):
        for owner in [parent, *(parent.__subclasses__() if parent_name.endswith("()") else ())]:
            if (value := getattr(owner, attribute, _MISSING)) is not _MISSING:
                return value if owner is parent else None
    if _is_set_on_instances(parent, attribute):
        return None
    return _MISSING if inspect.isclass(parent) else _module(name)


def _result_of(function: Any) -> type | None:
    """The class of feedline's that a call returns, if it is sure to."""
    result = getattr(function, "__annotations__", {}).get("return")
    result = function if inspect.isclass(function) else result
    return result if inspect.isclass(result) and result.__module__.startswith("feedline") else None


def _is_set_on_instances(owner: Any, attribute: str) -> bool:
    classes = getattr(owner, "__mro__", ())
    codes = (getattr(vars(each).get("__init__"), "__code__", None) for each in classes)
    return any(code and attribute in code.co_names for code in codes)


def _module(name: str) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(re.sub(r"^(?=paddle\b)", "feedline.", name))
    except ImportError:
        return _MISSING if reason_for(name) is None else Absent(name)


def _parameters(function: Any) -> set[str] | None:
    """The keywords that a function takes, or None if it takes any."""
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters
        if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
            return set(parameters)
    return None
