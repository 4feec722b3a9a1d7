"""Python numbers that the host works out before a replay, and that behave as their examples."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline.executor.tape.symbols import NotTraceable, Rows, Symbols

_OPERATORS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.sqrt: lambda value: value**0.5,
}


def _real(sign: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(ours: Any, theirs: Any) -> Any:
        if not isinstance(theirs, Number | int | float | np.integer | np.floating):
            return NotImplemented
        left, right = (theirs, ours) if reflected else (ours, theirs)
        divisor = right if sign == "/" else left if sign == "**" and right < 0 else 1
        if divisor == 0:
            raise ZeroDivisionError("division by zero")
        text = f"(({source(left)} * 1.0) {sign} {source(right)})"
        return Real(ours.symbols, text, rows_of(ours, theirs))

    return apply


class Number:
    """A Python number that the host works out before a replay, by evaluating `source`."""

    __slots__ = ("rows", "source", "symbols")

    def __init__(self, symbols: Symbols, source: str, rows: Rows | None) -> None:
        self.symbols, self.source, self.rows = symbols, source, rows

    def _holds(self, sign: str, other: Any) -> Any:
        if not isinstance(other, Number | int | float | np.integer | np.floating):
            return NotImplemented
        return self.symbols.decide(f"{self.source} {sign} {source(other)}", rows_of(self, other))

    def __eq__(self, other: object) -> Any:
        return self is other or self._holds("==", other)

    def __lt__(self, other: Any) -> Any:
        return self._holds("<", other)

    def __le__(self, other: Any) -> Any:
        return self._holds("<=", other)

    def __gt__(self, other: Any) -> Any:
        return self._holds(">", other)

    def __ge__(self, other: Any) -> Any:
        return self._holds(">=", other)

    def __bool__(self) -> bool:
        return not self._holds("==", 0)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def fixed(self) -> Any:
        """The example's value, as a plain number that a guard requires of every replay."""
        value = np.ravel(self.symbols.evaluate(self.source))[:1].tolist()
        if not (value and self == value[0]):
            raise NotTraceable("a kernel needs a size of a loop that has no iterations")
        return value[0]

    def __float__(self) -> float:
        return float(self.fixed())

    def __int__(self) -> int:
        return int(self.fixed())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if not all(isinstance(a, Number | int | float | np.generic | np.ndarray) for a in args):
            return NotImplemented
        if ufunc in _OPERATORS and not any(getattr(a, "ndim", 0) for a in args):
            return _OPERATORS[ufunc](*(a.item() if hasattr(a, "item") else a for a in args))
        plain = [a.fixed() if isinstance(a, Number) else a for a in args]
        return getattr(ufunc, method)(*plain, **options)

    __add__ = __radd__ = _real("+")
    __mul__ = __rmul__ = _real("*")
    __sub__, __rsub__ = _real("-"), _real("-", reflected=True)
    __truediv__, __rtruediv__ = _real("/"), _real("/", reflected=True)
    __pow__, __rpow__ = _real("**"), _real("**", reflected=True)


class Real(Number):
    """A float that follows from sizes, such as `1 / n`."""

    __slots__ = ()


def one_loop(loops: Iterable[Rows | None]) -> Rows | None:
    found = set(loops) - {None}
    if len(found) > 1:
        raise NotTraceable("a size depends on the iterations of two loops")
    return found.pop() if found else None


def rows_of(*values: object) -> Rows | None:
    """The loop with whose iterations the values change, if any."""
    return one_loop(value.rows for value in values if isinstance(value, Number))


def source(value: Any) -> str:
    """Python for a number, in which symbol n is `sn`."""
    if isinstance(value, Number):
        return value.source
    if isinstance(value, int | np.integer):
        return f"({int(value)})"
    return f"({float(value)})" if math.isfinite(value) else f"float('{value}')"
