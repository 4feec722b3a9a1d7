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
    "int32": "int",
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
_INTEGERS = {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}"}
_LIBRARY = "ceil cos exp expm1 floor log log1p rint sin sqrt tanh trunc"
_FLOATS = {
    **{name: name + "{f}({0})" for name in _LIBRARY.split()},
    "absolute": "fabs{f}({0})",
    "divide": "{0} / {1}",
    "power": "pow{f}({0}, {1})",
    "reciprocal": "1 / {0}",
    "isnan": "{0} != {0}",
    "isfinite": "{0} - {0} == 0",
}
_BY_KIND = {
    "f": _ANY_KIND | _FLOATS,
    "i": _ANY_KIND | _INTEGERS,
    "u": _ANY_KIND | _INTEGERS,
    "b": _ANY_KIND | _INTEGERS | {"invert": "!{0}"},
}


def _loop_types(name: str, dtypes: Sequence[DType]) -> Sequence[DType]:
    """What NumPy would convert each operand to, and then the result's type."""
    if name == "copy":
        return dtypes[0], dtypes[0]
    if name == "where":
        return np.dtype(bool), *[np.result_type(*dtypes[1:])] * 3
    return getattr(np, name).resolve_dtypes((*dtypes, None))  # type: ignore[no-any-return]


def is_expressible(name: str, operands: Sequence[DType], out: DType) -> bool:
    types = _loop_types(name, operands)
    known = all(dtype.name in C_TYPES for dtype in (*operands, *types, out))
    return known and name in _BY_KIND[types[0].kind]


def expression(name: str, operands: Sequence[tuple[str, DType]], out: DType) -> str:
    """`name` of some C values, rounded and converted at the same points as in NumPy."""
    *types, result = _loop_types(name, [dtype for _, dtype in operands])
    values = [_cast(*operand, wanted) for operand, wanted in zip(operands, types, strict=True)]
    text = _BY_KIND[types[0].kind][name].format(*values, f="f" * (types[0] == np.float32))
    return text if result == out else f"({C_TYPES[result.name]})({text})"


def _cast(value: str, dtype: DType, wanted: DType) -> str:
    return value if dtype == wanted else f"({C_TYPES[wanted.name]}){value}"


def literal(scalar: np.generic) -> str:
    value, c_type = scalar.item(), C_TYPES[scalar.dtype.name]
    if not isinstance(value, float):
        number = int(value)
        return f"({c_type})({number}LL)" if number > -(2**63) else f"({number + 1}LL - 1)"
    if math.isfinite(value):
        return f"({value!r}{'f' * (c_type == 'float')})"
    return f"({c_type})__int_as_float({np.float32(value).view(np.int32)})"
