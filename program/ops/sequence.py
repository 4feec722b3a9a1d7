"""Ops on batches of sequences. Sequences lie end to end, and the LoD's last level divides them.

Index tables are built from the LoD on the host, so that a kernel is a few whole-array calls.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from feedline.program.ops.base import (
    Array,
    Context,
    LoD,
    Op,
    Spec,
    agree,
    require_floats,
    require_integers,
)
from feedline.program.ops.math import as_matrix, same_dtype
from feedline.program.ops.sparse import sum_rows

Table = NDArray[Any]
_NO_LOD = "Declare it with lod_level=1, and feed it sequences or a LoDTensor."


def _require_lod(x: Spec) -> None:
    if x.lod_level < 1:
        raise ValueError(f"the input must be a batch of sequences. {_NO_LOD}")


class Segments:
    """Where the sequences of one batch lie."""

    def __init__(self, ctx: Context, lod: LoD, rows: int) -> None:
        if not lod:
            raise ValueError(f"the input has no LoD. {_NO_LOD}")
        if lod[-1][-1] != rows:
            raise ValueError(f"the input has {rows} rows, but its LoD covers {lod[-1][-1]}")
        self.xp, self.constant = ctx.xp, ctx.machine.constant
        offsets = np.array(lod[-1], np.int64)
        self.starts, self.lengths = offsets[:-1], np.diff(offsets)
        self.count, self.rows = self.lengths.size, rows

    @cached_property
    def owners(self) -> Table:
        """For each row, the number of its sequence."""
        return np.repeat(np.arange(self.count), self.lengths)

    @cached_property
    def steps(self) -> Table:
        """For each row, its position in its sequence."""
        return np.arange(self.rows) - self.starts[self.owners]

    def column(self, table: Table, like: Array) -> Array:
        """One host value for each row of `like`, as an operand."""
        return self.constant(table.reshape(-1, *[1] * (like.ndim - 1)))

    def take(self, x: Array, rows: Table) -> Array:
        """Rows of x, and zeros where `rows` is -1."""
        if (rows < 0).any():
            x = self.xp.concatenate([x, self.xp.zeros((1, *x.shape[1:]), x.dtype)])
        return x.take(self.constant(rows), 0)

    def spread(self, x: Array) -> Array:
        """Each sequence's row of x, repeated along that sequence."""
        return self.take(x, self.owners)

    def _long_sequences(self, x: Array) -> list[Array] | None:
        """The sequences, if NumPy reduces them faster one at a time than element by element."""
        if self.xp is not np or x.size <= 1024 * self.count:
            return None
        return np.split(x, self.starts[1:])

    def sum(self, x: Array) -> Array:
        if sequences := self._long_sequences(x):
            return np.stack([sequence.sum(0, x.dtype) for sequence in sequences])
        return sum_rows(self.xp, self.count, self.constant(self.owners), x)

    def max(self, x: Array, initial: float = -np.inf) -> Array:
        if sequences := self._long_sequences(x):
            return np.stack([sequence.max(0, initial=initial) for sequence in sequences])
        width = as_matrix(x, 1).shape[1]
        flat = self.xp.full(self.count * width, initial, x.dtype)
        positions = self.constant(self.owners[:, None] * width) + self.xp.arange(width)
        self.xp.maximum.at(flat, positions.reshape(-1), x.reshape(-1))
        return flat.reshape(self.count, *x.shape[1:])

    def grid(self, length: int) -> Table:
        """The rows as [sequence, step], with -1 past each sequence's end."""
        steps = np.arange(length)
        return np.where(steps < self.lengths[:, None], self.starts[:, None] + steps, -1)


class SequencePool(Op, type="sequence_pool", outputs="Out MaxIndex"):
    """One row for each sequence, which is `pad_value` for an empty one."""

    pooltype: str = "AVERAGE"
    pad_value: float = 0.0
    is_test: bool = False
    POWERS: ClassVar[dict[str, float]] = {"SUM": 0, "AVERAGE": -1, "SQRT": -0.5}  # of the length

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        require_floats(x)
        _require_lod(x)
        if self.pooltype not in (*self.POWERS, "MAX", "FIRST", "LAST"):
            raise ValueError(
                f"pool_type is average, sum, sqrt, max, first or last, not {self.pooltype.lower()}"
            )
        shape = (-1, *x.shape[1:])
        return Spec(shape, x.dtype, x.lod_level - 1), Spec(shape, np.dtype("int32"))

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = parts = Segments(ctx, ctx.lods[0], x.shape[0])
        ctx.out_lod = ctx.lods[0][:-1]
        if self.pooltype in self.POWERS:
            y = self._weighted(parts, parts.sum(x))
        elif self.pooltype == "MAX":
            y = parts.max(x)
        else:
            y = parts.take(x, np.where(parts.lengths, parts.starts + self._step(parts), -1))
        if parts.lengths.all():
            return y
        return ctx.xp.where(parts.column(parts.lengths > 0, y), y, self.pad_value)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        parts: Segments = ctx.saved
        if self.pooltype in self.POWERS:
            return parts.spread(self._weighted(parts, dy))
        if self.pooltype == "MAX":  # of equal maxima, the first gets the gradient
            earliness = parts.column(np.arange(parts.rows, 0, -1, dtype=np.int32), x)
            first = parts.max((x == parts.spread(y)) * earliness, initial=0)
            return parts.spread(dy) * (parts.spread(first) == earliness)
        chosen = parts.steps == self._step(parts)[parts.owners]
        return parts.take(dy, np.where(chosen, parts.owners, -1))

    def _weighted(self, parts: Segments, y: Array) -> Array:
        power = float(self.POWERS[self.pooltype])
        weights = np.maximum(parts.lengths, 1) ** power
        return y * parts.column(weights.astype(y.dtype), y) if power else y

    def _step(self, parts: Segments) -> Table:
        return parts.lengths - 1 if self.pooltype == "LAST" else np.zeros_like(parts.lengths)


class SequenceConv(Op, type="sequence_conv", inputs="X Filter"):
    """Each row's window of neighbours, with zeros beyond its sequence, times the filter."""

    contextLength: int = 3
    contextStart: int = 0
    contextStride: int = 1

    def infer(self, x: Spec, weight: Spec) -> Spec:
        same_dtype(x, weight)
        if self.contextStride != 1:
            raise ValueError(f"filter_stride must be 1, as in Paddle, not {self.contextStride}")
        if len(x.shape) != 2 or x.shape[1] * self.contextLength != weight.shape[0]:
            raise ValueError(f"input {list(x.shape)} does not fit filter {list(weight.shape)}")
        return x.like((x.shape[0], weight.shape[1]))

    def _neighbours(self, parts: Segments, direction: int) -> Table:
        shifts = direction * (self.contextStart + np.arange(self.contextLength))
        steps = parts.steps[:, None] + shifts
        inside = (steps >= 0) & (steps < parts.lengths[parts.owners, None])
        return np.where(inside, np.arange(parts.rows)[:, None] + shifts, -1)

    def compute(self, ctx: Context, x: Array, weight: Array) -> Array:
        parts = Segments(ctx, ctx.lods[0], x.shape[0])
        windows = as_matrix(parts.take(x, self._neighbours(parts, 1)), 1)
        ctx.saved = parts, windows
        return windows @ weight

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, weight: Array) -> Array:
        parts, windows = ctx.saved
        dx = None
        if ctx.needs[0]:  # a convolution of dy, over the rows whose windows hold this one
            back = weight.reshape(self.contextLength, x.shape[1], -1).transpose((0, 2, 1))
            dx = as_matrix(parts.take(dy, self._neighbours(parts, -1)), 1) @ as_matrix(back, 2)
        return dx, windows.T @ dy if ctx.needs[1] else None


class SequenceSoftmax(Op, type="sequence_softmax"):
    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        if x.shape[1:] not in ((), (1,)):
            raise ValueError(f"the input must have shape [N] or [N, 1], not {list(x.shape)}")
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = parts = Segments(ctx, ctx.lods[0], x.shape[0])
        e = ctx.xp.exp(x - parts.spread(parts.max(x)))
        return e / parts.spread(parts.sum(e))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return y * (dy - ctx.saved.spread(ctx.saved.sum(dy * y)))


class SequenceReverse(Op, type="sequence_reverse", outputs="Y"):
    keeps_values: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array) -> Array:
        parts = Segments(ctx, ctx.lods[0], x.shape[0])
        return parts.take(x, (parts.starts + parts.lengths - 1)[parts.owners] - parts.steps)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self.compute(ctx, dy)


class SequenceExpandAs(Op, type="sequence_expand_as", inputs="X Y"):
    """Repeats row i of X along sequence i of Y."""

    def infer(self, x: Spec, y: Spec) -> Spec:
        _require_lod(y)
        return Spec((y.shape[0], *x.shape[1:]), x.dtype, 1)

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        ctx.saved = parts = Segments(ctx, ctx.lods[1], y.shape[0])
        if parts.count != x.shape[0]:
            raise ValueError(f"x has {x.shape[0]} rows for the {parts.count} sequences of y")
        ctx.out_lod = ctx.lods[1][-1:]
        return parts.spread(x)

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return ctx.saved.sum(dout)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


class SequencePad(Op, type="sequence_pad", inputs="X PadValue", outputs="Out Length"):
    padded_length: int = -1

    def infer(self, x: Spec, value: Spec) -> tuple[Spec, Spec]:
        _require_lod(x)
        same_dtype(x, value)
        if value.shape != (1,) and not agree(value.shape, x.shape[1:]):
            raise ValueError(f"pad_value must be one value or one step, not {list(value.shape)}")
        return Spec((-1, self.padded_length, *x.shape[1:]), x.dtype), Spec((-1,), np.dtype("int64"))

    def compute(self, ctx: Context, x: Array, value: Array) -> Array:
        ctx.saved = parts = Segments(ctx, ctx.lods[0], x.shape[0])
        longest = int(parts.lengths.max(initial=0))
        if longest > self.padded_length != -1:
            raise ValueError(f"maxlen is {self.padded_length}, but a sequence has {longest} steps")
        rows = ctx.xp.concatenate([x, ctx.xp.broadcast_to(value, (1, *x.shape[1:]))])
        grid = parts.grid(max(longest, self.padded_length))
        return rows.take(parts.constant(grid), 0), parts.constant(parts.lengths)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, value: Array) -> Array:
        return _unpadded(ctx.saved, dy)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


def _unpadded(parts: Segments, padded: Array) -> Array:
    rows = padded.reshape(padded.shape[0] * padded.shape[1], *padded.shape[2:])
    return parts.take(rows, parts.owners * padded.shape[1] + parts.steps)


class SequenceUnpad(Op, type="sequence_unpad", inputs="X Length"):
    def infer(self, x: Spec, length: Spec) -> Spec:
        require_integers(length, "lengths")
        if len(x.shape) < 2 or not agree(length.shape, x.shape[:1]):
            raise ValueError(
                f"needs a batch of shape [N, steps, ...] and lengths of shape [N], not "
                f"{list(x.shape)} and {list(length.shape)}"
            )
        return Spec((-1, *(x.shape[2:] or (1,))), x.dtype, 1)

    def compute(self, ctx: Context, x: Array, length: Array) -> Array:
        lengths = ctx.machine.read(length)
        if (wrong := lengths[(lengths < 0) | (lengths > x.shape[1])]).size:
            raise ValueError(f"a length is {wrong[0]}, but sequences are padded to {x.shape[1]}")
        ctx.out_lod = ((0, *np.cumsum(lengths).tolist()),)
        ctx.saved = parts = Segments(ctx, ctx.out_lod, int(lengths.sum()))
        return _unpadded(parts, x).reshape(parts.rows, *(x.shape[2:] or (1,)))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, length: Array) -> Array:
        return ctx.saved.take(dy, ctx.saved.grid(x.shape[1])).reshape(x.shape)
