"""Values as the flat lists of arrays, tables and ints that recordings take and return."""

import io
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.tape.numbers import Number
from feedline.executor.tape.sizes import Size
from feedline.executor.tape.symbols import NotTraceable
from feedline.executor.tape.tables import HostTable, Table
from feedline.executor.tape.traced import Traced
from feedline.program.ops.base import Op
from feedline.program.ops.sparse import SparseRows
from feedline.program.ops.values import Known, Value, WithLoD

Leaf = Any
Forms = tuple[Any, ...]  # how each value is put together; empty if all are bare arrays


class Outline:
    """A residual without its arrays. Kernels save objects of any kind, so this is a pickle."""

    def __init__(self, content: bytes, ops: list[Op], leaves: list[Leaf]) -> None:
        self.content, self.ops = content, ops
        self.varying = list(map(_varying_axes, leaves))


def _varying_axes(leaf: Leaf) -> set[int]:
    sizes = [leaf] if isinstance(leaf, Size) else leaf.shape
    return {axis for axis, size in enumerate(sizes) if isinstance(size, Size)}


class Packed(NamedTuple):
    """A residual on its way from one recording to another."""

    outline: Outline
    leaves: Sequence[Leaf]

    @classmethod
    def of(cls, residual: Any, recorder: Any) -> "Packed":
        leaves: dict[int, Leaf] = {}
        ops: list[Op] = []
        own = {id(recorder): "machine", id(recorder.xp): "xp"}

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: Any) -> Any:
                if isinstance(part, Traced | Table | Size):
                    leaves.setdefault(id(part), part)
                    return "leaf", list(leaves).index(id(part))
                if isinstance(part, Number):
                    raise NotTraceable("its gradient is in another segment, and needs a fraction")
                if isinstance(part, Op):
                    ops.append(part)
                    return "op", len(ops) - 1
                return (own[id(part)], 0) if id(part) in own else None

        try:
            Pickler(content := io.BytesIO()).dump(residual)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise NotTraceable(
                f"what it keeps for its gradient cannot be copied: {error}"
            ) from None
        found = list(leaves.values())
        return cls(Outline(content.getvalue(), ops, found), found)

    def open(self, machine: Any) -> Any:
        parts = {
            "leaf": list(map(_bare, self.leaves)),
            "op": self.outline.ops,
            "machine": [machine],
            "xp": [machine.xp],
        }

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: tuple[str, int]) -> Any:
                return parts[name[0]][name[1]]

        return Unpickler(io.BytesIO(self.outline.content)).load()


_ASSEMBLED = frozenset({WithLoD, Known, SparseRows, Packed, type(None)})


def flatten(values: Sequence[Value]) -> tuple[Forms, Sequence[Leaf]]:
    if _ASSEMBLED.isdisjoint(map(type, values)):
        return (), values
    forms: list[Any] = []
    leaves: list[Leaf] = []
    for value in values:
        kind = type(value)
        if kind is WithLoD:
            forms.append(len(value.lod))
            leaves += value.array, *map(_marked, value.lod)
        elif kind is Packed:
            forms.append(value.outline)
            leaves += value.leaves
        elif kind is Known:
            forms.append(kind)
            leaves.append(_marked(value.table))
        elif kind is SparseRows:
            forms.append(kind)
            leaves += value.rows, value.values, value.height
        else:
            forms.append(None if value is None else 0)
            leaves += () if value is None else (value,)
    return tuple(forms), leaves


def unflatten(forms: Forms, leaves: Sequence[Leaf]) -> Sequence[Value]:
    if not forms:
        return leaves
    rest = iter(leaves)
    return [next(rest) if form == 0 else _assembled(form, rest) for form in forms]


def _assembled(form: Any, rest: Iterator[Leaf]) -> Value:
    if type(form) is Outline:
        return Packed(form, [next(rest) for _ in form.varying])
    if type(form) is int:
        return WithLoD(next(rest), tuple([_bare(next(rest)) for _ in range(form)]))
    if form is Known:
        return Known(_bare(next(rest)))
    return None if form is None else SparseRows(next(rest), next(rest), next(rest))


def expected_to_vary(forms: Forms, count: int) -> list[set[int]]:
    """For each leaf, the axes that should be run-time sizes even before they have changed."""
    axes: list[set[int]] = []
    for form in forms or [0] * count:
        if type(form) is Outline:
            axes += map(set, form.varying)
        elif type(form) is int:  # the rows and the inner levels, but not the number of sequences
            axes += [{0} if form and leaf != 1 else set() for leaf in range(form + 1)]
        elif form is not None:
            axes += [set() for _ in range(1 if form is Known else 3)]
    return axes


def sizes_of(leaf: Leaf) -> tuple[int, ...]:
    return (leaf,) if isinstance(leaf, int) else _bare(leaf).shape


def _marked(table: Any) -> Leaf:
    return HostTable(table) if type(table) is np.ndarray else table


def _bare(leaf: Leaf) -> Any:
    return leaf.array if type(leaf) is HostTable else leaf
