"""NumPy's elementwise functions as C expressions that need no header."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

DType = np.dtype[Any]

C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}

_ANY_KIND = {
    "copy": "{0}",
    "where": "{0} ? {1} : {2}",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "maximum": "{0} >= {1} || {0} != {0} ? {0} : {1}",  # NaN wins
    "minimum": "{0} <= {1} || {0} != {0} ? {0} : {1}",
    "sign": "{0} != {0} ? {0} : ({0} > 0) - ({0} < 0)",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "logical_and": "{0} && {1}",
    "logical_or": "{0} || {1}",
    "logical_not": "!{0}",
}
_BITS = {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "bitwise_xor": "{0} ^ {1}"}
# As in NumPy, dividing by zero gives zero. Dividing the lowest value by -1 would overflow.
_SIGNS_DIFFER = "({0} % {1} != 0 && ({0} < 0) != ({1} < 0))"
_INTEGERS = _BITS | {
    "absolute": "{0} < 0 ? -{0} : {0}",
    "fmod": "{1} == 0 || {1} + 1LL == 0 ? 0 : {0} % {1}",
    "remainder": "{1} == 0 || {1} + 1LL == 0 ? 0 : {0} % {1} + " + _SIGNS_DIFFER + " * {1}",
    "floor_divide": "{1} == 0 ? 0 : {1} + 1LL == 0 ? 0 - {0} : {0} / {1} - " + _SIGNS_DIFFER,
}
_LIBRARY = "ceil cos exp expm1 floor log log1p rint sin sqrt tanh trunc"
_FLOATS = {
    **{name: name + "{f}({0})" for name in _LIBRARY.split()},
    "absolute": "fabs{f}({0})",
    "divide": "{0} / {1}",
    "fmod": "fmod{f}({0}, {1})",
    "isinf": "{0} == {0} && {0} - {0} != 0",
    "power": "pow{f}({0}, {1})",
    "reciprocal": "1 / {0}",
    "isnan": "{0} != {0}",
    "isfinite": "{0} - {0} == 0",
}
_BY_KIND = {
    "f": _ANY_KIND | _FLOATS,
    "i": _ANY_KIND | _INTEGERS,
    "u": _ANY_KIND | _INTEGERS,
    "b": _ANY_KIND | _BITS | {"invert": "!{0}"},
}


def renders(name: str, dtypes: Sequence[DType]) -> bool:
    return all(dtype.name in C_TYPES for dtype in dtypes) and name in _BY_KIND[dtypes[-1].kind]


def expression(name: str, values: Sequence[str], dtype: DType) -> str:
    """`name` of some C values, of which the last has `dtype`."""
    return _BY_KIND[dtype.kind][name].format(*values, f="f" * (dtype == np.float32))


def identity(name: str, dtype: DType) -> str:
    """What a reduction starts from."""
    if name == "add" or dtype.kind == "b":
        return literal(dtype.type(name == "minimum"))
    if dtype.kind == "f":
        return literal(dtype.type(np.inf if name == "minimum" else -np.inf))
    return literal(dtype.type(np.iinfo(dtype).max if name == "minimum" else np.iinfo(dtype).min))


def literal(scalar: np.generic) -> str:
    value, c_type = scalar.item(), C_TYPES[scalar.dtype.name]
    if not isinstance(value, float):
        number = int(value)
        return f"({c_type})({number}LL)" if number > -(2**63) else f"({number + 1}LL - 1)"
    if math.isfinite(value):
        return f"({value!r}{'f' * (c_type == 'float')})"
    return f"({c_type})__int_as_float({np.float32(value).view(np.int32)})"
