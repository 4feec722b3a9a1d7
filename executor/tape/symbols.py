"""The host's part of a recording: lines of Python that find the run-time sizes and check them.

Each line is run as it is added, on the example, and again before any replay with other inputs.
Symbol number n is the variable `sn`. It holds an int or, if it belongs to a loop, an array with
an int for each iteration, so that one line serves all iterations.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class NotTraceable(Exception):
    """The work depends on values, not only on shapes, so it has to run eagerly."""


@dataclass(eq=False)
class Rows:
    """The iterations of a loop. Linking may add symbols, so read the list last.

    Parameter `position` is a NumPy array of int64 on every device, with a row for each iteration
    and a column for each of `symbols`.
    """

    position: int
    symbols: list[int] = field(default_factory=list)


class Line(NamedTuple):
    target: str | None  # None for a guard, whose source must be true
    source: str
    label: Any  # the operator that it came from


def _bits(value: Any) -> Any:
    bits = np.asarray(value, np.float64).view(np.int64)
    return bits if bits.ndim else int(bits)


class Symbols:
    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.label: Any = None
        self.constants: dict[str, Any] = {"np": np, "bits": _bits}
        self.examples: dict[str, Any] = {}  # the variables, as they were when recording
        self.rows: list[Rows | None] = []  # for each symbol, its loop
        self.typical: list[int] = []  # for each symbol, its example or the largest of its loop
        self.sizes: dict[Any, Any] = {}  # every Size, so that equal polynomials are one object
        self.input_sizes: dict[int, int] = {}  # the symbols of the inputs, by their examples
        self.derived: dict[Any, Any] = {}  # the stand-ins for the results of host work
        self.zeros: list[Any] = []  # the sizes that guards require to be zero
        self._numbers: dict[str, int] = {}
        self._answers: dict[str, bool] = {}

    def name(self, constant: object) -> str:
        """What lines can call an object."""
        name = f"c{id(constant)}"
        self.constants[name] = constant
        return name

    def evaluate(self, source: str) -> Any:
        return eval(source, self.constants, self.examples)

    def assign(self, target: str, source: str) -> Any:
        value = self.examples[target] = self.evaluate(source)
        self.lines.append(Line(target, source, self.label))
        return value

    def define(self, source: str, rows: Rows | None = None) -> int:
        """The number of the symbol that has this value."""
        if source not in self._numbers:
            number = len(self.rows)
            value = self.assign(f"s{number}", source)
            self._numbers[source] = number
            self.rows.append(rows)
            self.typical.append(value if rows is None else int(value.max(initial=0)))
            if rows is not None:
                rows.symbols.append(number)
        return self._numbers[source]

    def decide(self, condition: str, rows: Rows | None = None, default: bool = False) -> bool:
        """The example's answer, which a guard then requires of every replay.

        In a loop all iterations must agree. With no iterations the answer is `default`.
        """
        if condition not in self._answers:
            answers = self.evaluate(condition)
            if rows is None:
                answer = bool(answers)
                guard = condition if answer else f"not ({condition})"
            elif answers.any() and not answers.all():
                raise NotTraceable("a kernel's choice differs between the iterations of a loop")
            else:
                answer = bool(answers[0]) if len(answers) else default
                guard = f"({condition}).all()" if answer else f"not ({condition}).any()"
            self._answers[condition] = answer
            self.lines.append(Line(None, guard, self.label))
        return self._answers[condition]
