"""Puts to use the equalities that guards require, so that equal sizes are the same polynomial."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.executor.tape.ir import Instruction, Loop, Map, Reduce, Scalar, rewritten
from feedline.executor.tape.numbers import rows_of
from feedline.executor.tape.sizes import Int, Size, polynomial
from feedline.executor.tape.symbols import Symbols
from feedline.executor.tape.views import View


def substitute(instructions: list[Instruction], symbols: Symbols) -> list[Instruction]:
    solution = _Solution(symbols)
    for zero in symbols.zeros:
        solution.add(zero)
    return solution.applied(instructions) if solution.values else instructions


class _Solution:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.values: dict[int, Int] = {}  # of symbols, in terms of older ones
        self._known: dict[str, Int] = {}

    def add(self, zero: Size) -> None:
        """Solve for the newest symbol, if it stands alone in its term."""
        if not isinstance(zero := self.size(zero), Size):
            return
        newest = max(number for monomial, _ in zero.terms for number in monomial)
        (monomial, coefficient), *others = [term for term in zero.terms if newest in term[0]]
        divides = all(c % coefficient == 0 for _, c in zero.terms)
        if (
            len(monomial) == 1
            and not others
            and divides
            and self.symbols.rows[newest] is rows_of(zero)
        ):
            self.values[newest] = self._symbol(newest) - zero // coefficient
            self._known.clear()

    def _symbol(self, number: int) -> Int:
        if number in self.values:
            return self.size(self.values[number])
        return polynomial(self.symbols, [((number,), 1)])

    def size(self, value: Any) -> Any:
        if type(value) is not Size:
            return value
        if value.source not in self._known:
            products = (c * math.prod(map(self._symbol, monomial)) for monomial, c in value.terms)
            self._known[value.source] = sum(products)
        return self._known[value.source]

    def _operand(self, arg: Any) -> Any:
        if isinstance(arg, View):
            arg.buffer.nbytes = self.size(arg.buffer.nbytes)
            shape, strides = tuple(map(self.size, arg.shape)), tuple(map(self.size, arg.strides))
            return View(arg.buffer, self.size(arg.offset), shape, strides, arg.dtype)
        if isinstance(arg, Scalar) and not arg.is_float:
            size = self.size(arg.size)
            return (
                arg._replace(size=size) if type(size) is Size else np.int64(size).astype(arg.dtype)
            )
        return self.size(arg)

    def applied(self, instructions: Sequence[Instruction]) -> list[Instruction]:
        result: list[Instruction] = []
        for step in instructions:
            if isinstance(step, Loop):
                step = replace(step, body=self.applied(step.body), count=self.size(step.count))
            else:
                step = rewritten(step, self._operand)
            if isinstance(step, Reduce) and not step.axes:
                step = Map("copy", step.out, step.args, label=step.label)
            result.append(step)
        return result
