"""NumPy's elementwise functions on vectors. Arithmetic rounds where NumPy's does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from feedline.executor.native.llvm.builder import Builder
from feedline.executor.native.llvm.compiler import has_symbol
from feedline.executor.native.llvm.values import BOOL, SCALAR_TYPES, DType, Value
from feedline.executor.native.loops import series

Ufunc = Callable[..., Any]


def _plain(function: Ufunc) -> Ufunc:
    return lambda f, *operands: function(*operands)


def _logical(function: Ufunc) -> Ufunc:
    return lambda f, *operands: function(*(each.astype(BOOL) for each in operands))


def _intrinsic(name: str) -> Ufunc:
    return lambda f, *operands: f.intrinsic(name, *operands)


def _extreme(choose: Ufunc) -> Ufunc:
    def extreme(f: Builder, a: Value, b: Value) -> Any:
        """NaN wins. Against a constant, LLVM needs only one instruction for that."""
        a, b = (b, a) if b.is_constant else (a, b)
        chosen = choose(f, a, b)
        return f.select(a.differs(a), a, chosen) if a.dtype.kind == "f" else chosen

    return extreme


def _sign(f: Builder, x: Value) -> Any:
    sign = (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)
    return f.select(x.equals(x), sign, x)


def _divided(f: Builder, a: Value, b: Value) -> tuple[Value, Value]:
    """C's quotient and remainder, with NumPy's answers where the CPU would trap."""
    if a.dtype.kind == "u":
        safe = f.max(b, 1)
        return f.select(b.equals(0), b, a // safe), a % safe
    a, safe = f.alike(a, f.select(b.equals(0) | b.equals(-1), f.constant(1, b.dtype), b))
    quotient = a.like(f"sdiv {a}, {safe.name}")
    return f.select(b.differs(safe), a * b, quotient), a - quotient * safe


def _floor_divide(f: Builder, a: Value, b: Value) -> Any:
    quotient, rest = _divided(f, a, b)
    return quotient - (rest.differs(0) & ((rest < 0) ^ (b < 0))).astype(a.dtype)


def _remainder(f: Builder, a: Value, b: Value) -> Any:
    rest = _divided(f, a, b)[1]
    return f.select(rest.differs(0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


_ANY: dict[str, Ufunc] = {
    "where": lambda f, condition, yes, no: f.select(condition, yes, no),
    "equal": _plain(Value.equals),
    "not_equal": _plain(Value.differs),
    "less": _plain(operator.lt),
    "less_equal": _plain(operator.le),
    "greater": _plain(operator.gt),
    "greater_equal": _plain(operator.ge),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
    "maximum": _extreme(Builder.max),
    "minimum": _extreme(Builder.min),
}
_BITS: dict[str, Ufunc] = {
    "bitwise_and": _plain(operator.and_),
    "bitwise_or": _plain(operator.or_),
    "bitwise_xor": _plain(operator.xor),
    "invert": _plain(operator.invert),
}
_NUMBERS: dict[str, Ufunc] = {
    "add": _plain(operator.add),
    "subtract": _plain(operator.sub),
    "multiply": _plain(operator.mul),
    "negative": _plain(operator.neg),
    "positive": lambda f, x: x,
    "square": lambda f, x: x * x,
    "sign": _sign,
}
_INTEGERS: dict[str, Ufunc] = {
    "absolute": lambda f, x: f.select(x < 0, -x, x),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": lambda f, a, b: _divided(f, a, b)[1],
}
_SERIES = "exp", "expm1", "log", "log1p", "tanh"
_FLOATS: dict[str, Ufunc] = {
    **{name: getattr(series, name) for name in _SERIES},
    **{name: _intrinsic(name) for name in ("ceil", "copysign", "floor", "rint", "sqrt", "trunc")},
    "absolute": _intrinsic("fabs"),
    "divide": _plain(operator.truediv),
    "reciprocal": lambda f, x: 1 / x,
    "isnan": lambda f, x: x.differs(x),
    "isinf": lambda f, x: f.intrinsic("fabs", x).equals(float("inf")),
    "isfinite": lambda f, x: f.intrinsic("fabs", x) < float("inf"),
}
_BY_KIND = {
    "b": _ANY | _BITS | {"add": _ANY["logical_or"], "multiply": _ANY["logical_and"]},
    "i": _ANY | _BITS | _NUMBERS | _INTEGERS,
    "u": _ANY | _BITS | _NUMBERS | _INTEGERS,
    "f": _ANY | _NUMBERS | _FLOATS,
}
# Rarer functions of floats, for which the C library is called once for each element.
_LIBRARY = {
    **{name: name for name in ("cos", "cosh", "fmod", "sin", "sinh", "tan")},
    **{f"arc{name}": f"a{name}" for name in ("cos", "sin", "tan")},
    "power": "pow",
}


def renders(name: str, dtypes: Sequence[DType]) -> bool:
    if not all(dtype in SCALAR_TYPES for dtype in dtypes):
        return False
    last = dtypes[-1]
    if name in ("copy", "where"):  # floats beyond int64 would need a conversion of their own
        return not (dtypes[0].kind == "f" and last.name == "uint64")
    if last.kind == "f" and name in _LIBRARY:
        return has_symbol(_symbol(name, last))
    return len(set(dtypes)) == 1 and name in _BY_KIND[last.kind]


def _symbol(name: str, dtype: DType) -> str:
    return _LIBRARY[name] + "f" * (dtype.itemsize == 4)


def apply(f: Builder, name: str, *operands: Value) -> Value:
    dtype = operands[-1].dtype
    if name in _BY_KIND[dtype.kind]:
        result: Value = _BY_KIND[dtype.kind][name](f, *operands)
        return result
    lanes = max(operand.lanes for operand in operands)
    results = [
        f.call(SCALAR_TYPES[dtype], _symbol(name, dtype), *(each.lane(lane) for each in operands))
        for lane in range(lanes)
    ]
    return f.vector([Value(f, result, dtype) for result in results])


def cost(name: str, dtype: DType) -> int:
    """About how many plain vector instructions it takes."""
    if name not in _BY_KIND[dtype.kind] or name in ("floor_divide", "remainder", "fmod"):
        return 200
    return 20 if name in _SERIES else 5 if name in ("divide", "reciprocal", "sqrt") else 1
