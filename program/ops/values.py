"""What a variable can hold while a program runs.

A value is a bare array, one of the classes below, SparseRows, or None where nothing has written.
Most kernels see only arrays. Those of ops that say `takes_values` see these.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from feedline.program.ops.machine import Array, LoD, Machine, Table
from feedline.program.ops.sparse import SparseRows

Value = Any


class WithLoD(NamedTuple):
    """A batch of sequences."""

    array: Array
    lod: LoD


class Known(NamedTuple):
    """A few integers that follow from shapes and constants, and so stay on the host."""

    table: Table


class TensorArray:
    """A list of values that never changes. Its gradient is a dict, by position."""

    def __init__(self, items: list[Value], length: int | None = None) -> None:
        self._items, self.length = items, len(items) if length is None else length

    @property
    def items(self) -> list[Value]:
        return self._items[: self.length]

    def item(self, position: int) -> Value:
        return self._items[position] if 0 <= position < self.length else None

    def with_item(self, position: int, value: Value) -> "TensorArray":
        if position == self.length == len(self._items):  # so that a loop's appends share one list
            self._items.append(value)
            return TensorArray(self._items)
        items = self.items + [None] * (position + 1 - self.length)
        items[position] = value
        return TensorArray(items)


def with_lod(array: Array, lod: LoD) -> Value:
    return WithLoD(array, lod) if lod else array


def lod_of(value: Value) -> LoD:
    return value.lod if type(value) is WithLoD else ()


def array_of(machine: Machine, value: Value) -> Array:
    kind = type(value)
    if kind is WithLoD:
        return value.array
    if kind is Known:
        return machine.constant(value.table)
    if value is None:
        raise ValueError(
            "an input has no value: the branch or loop that writes it has not run. Give it one "
            "beforehand."
        )
    return value.dense(machine.xp) if kind is SparseRows else value


def table_of(machine: Machine, value: Value) -> Table:
    """A value on the host, which waits for the device unless it is Known."""
    return value.table if type(value) is Known else machine.read(array_of(machine, value))


def zeros_like(machine: Machine, value: Value) -> Value:
    """The gradient of a value that nothing used."""
    if value is None or type(value) is Known:
        return None
    return {} if type(value) is TensorArray else machine.xp.zeros_like(array_of(machine, value))


def total(machine: Machine, values: Sequence[Value]) -> Value:
    """The sum of arrays, sparse rows, tensor arrays or their gradients. None counts as zero."""
    xp = machine.xp
    values = [value for value in values if value is not None]
    if len(values) < 2:
        return values[0] if values else None
    if type(values[0]) is dict:
        merged = dict(values[0])
        for other in values[1:]:
            shared = {at: merged[at] + other[at] for at in merged.keys() & other.keys()}
            merged.update(other)
            merged.update(shared)
        return merged
    if type(values[0]) is TensorArray:
        columns = zip_longest(*(value.items for value in values))
        return TensorArray([total(machine, items) for items in columns])
    if all(type(value) is SparseRows for value in values):
        rows, parts = [x.rows for x in values], [x.values for x in values]
        return SparseRows(xp.concatenate(rows), xp.concatenate(parts), values[0].height)
    first, *rest = (array_of(machine, x) for x in values)
    return with_lod(sum(rest, first), lod_of(values[0]))
