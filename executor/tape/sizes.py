"""Sizes that are known only when a tape runs.

A Size behaves as an int. Arithmetic stays symbolic. A comparison answers for the example that is
being recorded, and leaves a guard: the recording serves only inputs that give the same answer.
`int()` guards the value itself, so code that knows nothing of Size stays right, and is only
recorded more often. `same`, `key`, `example` and `generic` leave no guard: compilers use those.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline.executor.tape.numbers import Number, one_loop, rows_of, source
from feedline.executor.tape.symbols import Rows, Symbols

Terms = tuple[tuple[tuple[int, ...], int], ...]  # the symbols of each product, and its coefficient
Int = Any  # an int or a Size


class Size(Number):
    """A polynomial in symbols. At run time it may be any int, 0 and 1 included."""

    __slots__ = ("_products", "_sums", "example", "generic", "terms")

    def __init__(self, symbols: Symbols, terms: Terms) -> None:
        products = ("*".join([str(c)] * (c != 1 or not m) + [f"s{s}" for s in m]) for m, c in terms)
        loops = (symbols.rows[s] for monomial, _ in terms for s in monomial)
        super().__init__(symbols, f"({' + '.join(products)})", one_loop(loops))
        self.terms = terms
        self._sums: dict[Any, Int] = {}
        self._products: dict[Any, Int] = {}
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
        return _compare(self - other, sign) if _is_integer(other) else super()._holds(sign, other)

    def __add__(self, other: Any) -> Any:
        if not _is_integer(other):
            return super().__add__(other)
        if (total := self._sums.get(name := key(other))) is None:
            total = self._sums[name] = polynomial(self.symbols, (*self.terms, *terms(other)))
        return total

    def __mul__(self, other: Any) -> Any:
        if not _is_integer(other):
            return super().__mul__(other)
        if (product := self._products.get(name := key(other))) is None:
            pairs = ((tuple(sorted(m + n)), c * d) for m, c in self.terms for n, d in terms(other))
            product = self._products[name] = polynomial(self.symbols, pairs)
        return product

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


def _compare(value: Int, sign: str, default: bool | None = None) -> bool:
    """How `value` compares with zero."""
    compare = _COMPARISONS[sign]
    if not isinstance(value, Size):
        return bool(compare(value, 0))
    value //= math.gcd(*(coefficient for _, coefficient in value.terms))
    default = compare(value.generic, 0) if default is None else default
    answer: bool = value.symbols.decide(f"{value.source} {sign} 0", value.rows, default)
    if answer and sign == "==":
        value.symbols.zeros.append(value)
    return answer


def at_most(first: Int, second: Int) -> bool:
    """`first <= second`, for a bound: in a loop with no iterations it is taken to hold."""
    return _compare(second - first, ">=", default=True)


def _is_integer(value: object) -> bool:
    return isinstance(value, Size | int | np.integer)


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


def evaluator(value: Any) -> Callable[[Sequence[int]], Any]:
    """A quick function that does `evaluate` throughout nested tuples of sizes."""

    def text(part: Any) -> str:
        return f"({''.join(text(p) + ',' for p in part)})" if type(part) is tuple else source(part)

    function: Callable[[Sequence[int]], Any] = eval(
        "lambda s: " + re.sub(r"s(\d+)", r"s[\1]", text(value))
    )
    return function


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
    if first is second:
        return True
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(same, first, second))
    return type(first) is not Size and type(second) is not Size and bool(first == second)
