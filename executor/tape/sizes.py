"""Sizes that are known only when a tape runs.

A Size behaves as an int. Arithmetic stays symbolic. A comparison answers for the example that is
being recorded, and leaves a guard: the recording serves only inputs that give the same answer.
`int()` guards the value itself, so code that knows nothing of Size stays right, and is only
recorded more often. `same`, `key`, `example` and `generic` leave no guard: compilers use those.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline.executor.tape.symbols import NotTraceable, Rows, Symbols

Terms = tuple[tuple[tuple[int, ...], int], ...]  # the symbols of each product, and its coefficient
Int = Any  # an int or a Size

_OPERATORS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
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
        text = f"({source(left)} * 1.0 {sign} {source(right)})"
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


class Size(Number):
    """A polynomial in symbols. At run time it may be any int, 0 and 1 included."""

    __slots__ = ("example", "generic", "terms")

    def __init__(self, symbols: Symbols, terms: Terms) -> None:
        products = ("*".join([str(c)] * (c != 1 or not m) + [f"s{s}" for s in m]) for m, c in terms)
        loops = (symbols.rows[s] for monomial, _ in terms for s in monomial)
        super().__init__(symbols, f"({' + '.join(products)})", _one_loop(loops))
        self.terms = terms
        self.example = self.at(symbols.typical)
        self.generic = self.at([max(value, 2) for value in symbols.typical])

    def at(self, values: Sequence[int]) -> int:
        return sum(c * math.prod([values[s] for s in monomial]) for monomial, c in self.terms)

    def __repr__(self) -> str:
        return str(self.example)  # for error messages, which are about the example

    def __hash__(self) -> int:
        return hash(self.example)

    def __index__(self) -> int:
        return int(self)

    def _holds(self, sign: str, other: Any) -> Any:
        if (difference := self - other if _is_integer(other) else None) is None:
            return super()._holds(sign, other)
        compare = _COMPARISONS[sign]
        if not isinstance(difference, Size):
            return compare(difference, 0)
        common = math.gcd(*(c for _, c in difference.terms))
        condition = f"{(difference // common).source} {sign} 0"
        return self.symbols.decide(condition, difference.rows, compare(difference.generic, 0))

    def __add__(self, other: Any) -> Any:
        if not _is_integer(other):
            return super().__add__(other)
        return polynomial(self.symbols, (*self.terms, *terms(other)))

    def __mul__(self, other: Any) -> Any:
        if not _is_integer(other):
            return super().__mul__(other)
        pairs = ((tuple(sorted(m + n)), c * d) for m, c in self.terms for n, d in terms(other))
        return polynomial(self.symbols, pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self + -other if _is_integer(other) else super().__sub__(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if _is_integer(other) else super().__rsub__(other)

    def __pow__(self, power: Any) -> Any:
        whole = isinstance(power, int) and power >= 0
        return math.prod([self] * power) if whole else super().__pow__(power)

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, other) if _is_integer(other) else NotImplemented

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self) if _is_integer(other) else NotImplemented

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if _is_integer(other) else NotImplemented

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self if _is_integer(other) else NotImplemented

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other


_COMPARISONS = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _is_integer(value: object) -> bool:
    return isinstance(value, Size | int | np.integer)


def _one_loop(loops: Iterable[Rows | None]) -> Rows | None:
    found = set(loops) - {None}
    if len(found) > 1:
        raise NotTraceable("a size depends on the iterations of two loops")
    return found.pop() if found else None


def rows_of(*values: object) -> Rows | None:
    """The loop with whose iterations the values change, if any."""
    return _one_loop(value.rows for value in values if isinstance(value, Number))


def source(value: Any) -> str:
    """Python for a number, in which symbol n is `sn`."""
    if isinstance(value, Number):
        return value.source
    if _is_integer(value):
        return f"({int(value)})"
    return f"({float(value)})" if math.isfinite(value) else f"float('{value}')"


def terms(value: Int) -> Terms:
    return value.terms if isinstance(value, Size) else (((), int(value)),)


def polynomial(symbols: Symbols, products: Iterable[tuple[tuple[int, ...], int]]) -> Int:
    total: dict[tuple[int, ...], int] = {}
    for monomial, coefficient in products:
        total[monomial] = total.get(monomial, 0) + coefficient
    kept = tuple(sorted(term for term in total.items() if term[1]))
    if not kept or not kept[-1][0]:
        return total.get((), 0)
    if kept not in symbols.sizes:
        symbols.sizes[kept] = Size(symbols, kept)
    return symbols.sizes[kept]


def symbol(symbols: Symbols, source: str, rows: Rows | None = None) -> Size:
    """A size that the host finds by evaluating `source`."""
    size: Size = polynomial(symbols, [((symbols.define(source, rows),), 1)])
    return size


def exact_quotient(dividend: Int, divisor: Int) -> Int | None:
    """The polynomial that gives `dividend` when multiplied by `divisor`, if there is one."""
    if not isinstance(dividend, Size):
        exact = not dividend or (
            not isinstance(divisor, Size) and divisor and not dividend % divisor
        )
        return (dividend and dividend // divisor) if exact else None

    def leading(value: Int) -> tuple[tuple[int, ...], int]:
        return max(terms(value), key=lambda term: (len(term[0]), term[0]))

    symbols, quotient, (factors, scale) = dividend.symbols, 0, leading(divisor)
    while not same(dividend, 0):
        monomial, coefficient = leading(dividend)
        if (
            not scale
            or coefficient % scale
            or any(monomial.count(s) < factors.count(s) for s in factors)
        ):
            return None
        rest = list(monomial)
        for factor in factors:
            rest.remove(factor)
        part = polynomial(symbols, [(tuple(rest), coefficient // scale)])
        quotient, dividend = quotient + part, dividend - part * divisor
    return quotient


def _quotient(dividend: Int, divisor: Int) -> Int:
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact
    if divisor == 0:
        raise ZeroDivisionError("integer division by zero")
    return _derived("{} // {}", dividend, divisor)


def _derived(template: str, *values: Int) -> Size:
    symbols = next(value.symbols for value in values if isinstance(value, Size))
    return symbol(symbols, template.format(*map(source, values)), rows_of(*values))


def minimum(first: Int, second: Int) -> Int:
    """Unlike `min`, this leaves no guard."""
    if not isinstance(first - second, Size):
        return min(first, second)
    return _derived(
        "np.minimum({}, {})" if rows_of(first, second) else "min({}, {})", first, second
    )


def maximum(first: Int, second: Int) -> Int:
    """Unlike `max`, this leaves no guard."""
    if not isinstance(first - second, Size):
        return max(first, second)
    return _derived(
        "np.maximum({}, {})" if rows_of(first, second) else "max({}, {})", first, second
    )


def peak(value: Int) -> Int:
    """The largest that a size gets in any iteration of its loop."""
    if rows_of(value) is None:
        return value
    return symbol(value.symbols, f"int({value.source}.max(initial=0))")


def evaluate(value: Int, sizes: Sequence[int]) -> int:
    """The value when the symbols are `sizes`."""
    return value.at(sizes) if type(value) is Size else value


def example(value: Int) -> int:
    """The value when it was recorded, or in a loop about the largest. For heuristics only."""
    return value.example if type(value) is Size else value


def generic(value: Int) -> int:
    """The example with no symbol under two, where a chance 0 or 1 would mislead."""
    return value.generic if type(value) is Size else value


def key(value: Any) -> Any:
    """A size, or a tuple of them, as something to hash and compare."""
    if type(value) is tuple or type(value) is list:
        return tuple([part.source if type(part) is Size else key(part) for part in value])
    return value.source if type(value) is Size else value


def same(first: Any, second: Any) -> bool:
    """Whether two sizes, or tuples of them, are equal whatever the symbols are."""
    return first is second or bool(key(first) == key(second))
