"""Where the sequences of a batch lie. They lie end to end, and the LoD's last level divides them.

Index tables are built from the LoD on the host, so that a kernel is a few whole-array calls. A
recording builds them anew for each batch, so they come from rules: plain functions of `Offsets`.
"""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from feedline.program.ops.base import Array, Context, LoD, Shape, Spec, Table
from feedline.program.ops.sparse import max_rows, sum_rows

NO_LOD = "Declare it with lod_level=1, and feed it sequences or a LoDTensor."


def require_lod(x: Spec) -> None:
    if x.lod_level < 1:
        raise ValueError(f"the input must be a batch of sequences. {NO_LOD}")


def offsets_of(lengths: Table) -> Table:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class Offsets:
    """One level of a LoD, with its values."""

    def __init__(self, offsets: Table) -> None:
        self.starts, self.ends = offsets[:-1], offsets[1:]
        self.lengths = self.ends - self.starts
        self.count, self.rows = len(self.lengths), int(offsets[-1])

    @cached_property
    def owners(self) -> Table:
        """For each row, the number of its sequence."""
        return np.arange(self.count).repeat(self.lengths)

    @cached_property
    def steps(self) -> Table:
        """For each row, its position in its sequence."""
        return np.arange(self.rows) - self.starts.repeat(self.lengths)

    @property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @property
    def mirrored(self) -> Table:
        """For each row, the one that is as far from the other end of its sequence."""
        return self.ends[self.owners] - 1 - self.steps

    def grid(self, width: int) -> Table:
        """The rows as [sequence, step], flattened, with -1 past each sequence's end."""
        steps = np.arange(width)
        return np.where(steps < self.lengths[:, None], self.starts[:, None] + steps, -1).ravel()

    def cells(self, width: int) -> Table:
        """For each row, its place in `grid`."""
        return self.owners * width + self.steps


class Ranking:
    """The order in which a recurrent layer meets the elements of a batch's sequences."""

    def __init__(self, offsets: Offsets) -> None:
        self.order = np.argsort(-offsets.lengths, kind="stable")  # of the sequences
        # For each step, how many sequences are still running, and how many elements came before.
        self.running = offsets.count - np.bincount(offsets.lengths).cumsum()[:-1]
        self.before = offsets_of(self.running)
        steps = Offsets(self.before)
        self.elements = offsets.starts[self.order][steps.steps] + steps.owners


class Spans:
    """The sequences of one batch, for a kernel."""

    def __init__(self, ctx: Context, lod: LoD, rows: int) -> None:
        if not lod:
            raise ValueError(f"the input has no LoD. {NO_LOD}")
        self.xp, self.machine, self.offsets = ctx.xp, ctx.machine, lod[-1]
        self.count, self.rows = self.offsets.shape[0] - 1, rows
        self.machine.derive(_check_rows, self.offsets, rows)

    @classmethod
    def even(cls, ctx: Context, count: int, length: int) -> "Spans":
        """Sequences of one length."""
        return cls(ctx, (ctx.machine.derive(_even_offsets, count, length),), count * length)

    def require_same(self, lod: LoD, what: str) -> None:
        """Check that another input, if it has a LoD, is divided as this one is."""
        if lod:
            self.derive(_check_same, lod[-1], what)

    def derive(self, rule: Callable[..., Any], *args: Any) -> Any:
        """`rule(offsets, *args)` on the host: a table, a size, or a tuple of them."""
        return self.machine.derive(_follow, rule, self.offsets, *args)

    def table(self, shape: Shape, rule: Callable[..., Table], *args: Any) -> Array:
        """A rule's table as an operand. Only its first size may vary, so flatten it if need be."""
        return self.machine.constant(self.derive(rule, *args)).reshape(shape)

    @cached_property
    def owners(self) -> Array:
        return self.table((self.rows,), attrgetter("owners"))

    @cached_property
    def lengths(self) -> Array:
        return self.table((self.count,), attrgetter("lengths"))

    def end_rows(self, last: bool) -> Array:
        """Each sequence's first or last row, and -1 for an empty one."""
        return self.table((self.count,), _end_rows, last)

    def spread(self, x: Array) -> Array:
        """Each sequence's row of x, repeated along that sequence."""
        return x.take(self.owners, 0)

    def sum(self, x: Array) -> Array:
        return sum_rows(self.xp, self.count, self.owners, x)

    def max(self, x: Array, initial: float = -np.inf) -> Array:
        largest = self.xp.full((self.count, *x.shape[1:]), initial, x.dtype)
        max_rows(self.xp, largest, self.owners, x)
        return largest


def _check_rows(offsets: Table, rows: int) -> None:
    if offsets[-1] != rows:
        raise ValueError(f"the input has {rows} rows, but its LoD covers {offsets[-1]}")


def _end_rows(offsets: Offsets, last: bool) -> Table:
    return np.where(offsets.lengths, offsets.ends - 1 if last else offsets.starts, -1)


def _even_offsets(count: int, length: int) -> Table:
    return np.arange(count + 1) * length


def _check_same(offsets: Offsets, other: Table, what: str) -> None:
    lengths = np.diff(other)
    if len(lengths) != offsets.count:
        raise ValueError(f"the input has {offsets.count} sequences, but {what} {len(lengths)}")
    if (wrong := lengths != offsets.lengths).any():
        at = wrong.argmax()
        raise ValueError(
            f"sample {at} has {offsets.lengths[at]} steps in the input, but {lengths[at]} in {what}"
        )


def _follow(rule: Callable[..., Any], offsets: Table, *args: Any) -> Any:
    return rule(Offsets(offsets), *args)


def column(values: Array, like: Array) -> Array:
    """One value for each row of `like`, ready to broadcast."""
    return values.reshape(*values.shape, *[1] * (like.ndim - 1))


def take_or(xp: Any, x: Array, rows: Array, fill: Any = 0) -> Array:
    """Rows of x, and `fill` where `rows` is -1."""
    if not x.shape[0]:
        x = xp.zeros((1, *x.shape[1:]), x.dtype)
    return xp.where(column(rows >= 0, x), x.take(xp.maximum(rows, 0), 0), fill)
