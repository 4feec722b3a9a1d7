"""The steps of a Nest, written for one vector of its innermost axis at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.fusion.nest import EFFECTS, Step
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import FLOAT32, Int, Pointer, Value
from feedline.executor.native.loops.ufuncs import apply

_ROWS_AHEAD, _PREFETCHED_BYTES = 8, 512
_UINT32 = np.dtype(np.uint32)


class Strided(NamedTuple):
    """A view as a kernel gets it. The strides count bytes."""

    start: Any
    strides: tuple[Any, ...]


class Number(NamedTuple):
    word: Any
    is_float: bool  # then the word holds the bits of a float64


class Piece(NamedTuple):
    """Some neighbouring iterations of the innermost loop."""

    first: Int
    lanes: int
    mask: Value | None = None


class Share(NamedTuple):
    """One of `total` equal ranges of the values that an `index` step may have."""

    step: int
    number: Int
    total: Int


def is_exactly(value: Any, number: int) -> bool:
    return isinstance(value, int) and value == number


class Body:
    """Values that stay the same along the innermost axis are scalars, computed once for a row."""

    def __init__(
        self, f: KernelBuilder, steps: Sequence[Step], args: Sequence[Any], shape: Sequence[Int]
    ) -> None:
        self._f, self._steps, self._args, self._shape = f, steps, args, shape
        self.reductions = [step for step in steps if step.kind == "reduce"]
        self._varies: list[bool] = []
        for step in steps:
            moves = isinstance(arg := self._arg(step), Strided) and not is_exactly(
                arg.strides[-1], 0
            )
            own = moves or step.kind == "uniform" or step.kind in EFFECTS
            self._varies.append(own or any(self._varies[operand] for operand in step.operands))
        varying = [step for step, varies in zip(steps, self._varies, strict=True) if varies]
        widest = max(step.dtype.itemsize for step in varying)
        has_floats = any(step.dtype == FLOAT32 for step in varying)
        self.lanes = f.target.vector_bytes // (4 if has_floats else max(widest, 4))
        if any(map(self._needs_order, varying)):
            self.lanes = 1
        self.takes_masks = all(map(self._takes_mask, varying))
        self._values: dict[int, Value] = {}
        self._rows: dict[int, Pointer] = {}
        self._position: Int = 0

    def _arg(self, step: Step) -> Any:
        return self._args[step.arg] if step.arg >= 0 else None

    def _needs_order(self, step: Step) -> bool:
        """Whether each iteration has an address of its own to check, or may share one."""
        merges = step.kind == "scatter" and is_exactly(self._arg(step).strides[-1], 0)
        return merges or step.kind == "index"

    def _takes_mask(self, step: Step) -> bool:
        """LLVM would otherwise branch on each lane."""
        if not isinstance(arg := self._arg(step), Strided) or is_exactly(arg.strides[-1], 0):
            return self._f.target.smallest_masked <= 8
        size = step.dtype.itemsize
        return is_exactly(arg.strides[-1], size) and self._f.target.smallest_masked <= size

    def enter_row(self, indices: dict[int, Int]) -> None:
        """Start on the row at these indices along the outer axes."""
        self._rows = {
            number: self.row(number, indices)
            for number, arg in enumerate(self._args)
            if isinstance(arg, Strided)
        }
        self._position = 0
        if any(step.kind == "uniform" for step in self._steps):
            for axis, size in enumerate(self._shape[1:]):
                self._position = (self._position + indices[axis]) * size
        for number, varies in enumerate(self._varies):
            if not varies:
                self._compute(number, Piece(0, 1))

    def is_in(self, share: Share | None, value: Callable[[int], Value] | None = None) -> Any:
        """Whether this row's index is, or else the one that `value` computes."""
        if share is None:
            return True
        value = value or self._values.__getitem__
        size = value(self._steps[share.step].operands[1])
        place = value(share.step) * share.total - share.number * size
        return (place >= 0) & (place < size)

    def prefetch(
        self, numbers: Sequence[int], indices: dict[int, Int], share: Share | None
    ) -> None:
        """Ask for the rows that these gathers and scatters will want a few rows from now."""
        f, axis = self._f, len(self._shape) - 2
        ahead = indices | {axis: f.min(indices[axis] + _ROWS_AHEAD, self._shape[axis] - 1)}

        def value(number: int) -> Value:
            step = self._steps[number]
            if step.kind == "load":
                return self.row(step.arg, ahead).view(step.dtype).load()
            if step.kind == "index":  # a prefetch cannot fault
                return value(step.operands[0])
            return self._evaluate(number, Piece(0, 1), list(map(value, step.operands)))

        for step in (self._steps[number] for number in numbers):
            row = self.row(step.arg, ahead) + value(step.operands[-1])
            if step.kind == "scatter":  # another thread's rows are best left in its own cache
                row = f.select(self.is_in(share, value), row, f.scratch)
            length = min(self._shape[-1] * step.dtype.itemsize, _PREFETCHED_BYTES)
            for offset in (*range(0, length - 1, 64), length - 1):
                (row + offset).prefetch()

    def row(self, arg: int, indices: dict[int, Int]) -> Pointer:
        start, strides = self._args[arg]
        offset: Int = 0
        for axis, index in indices.items():
            if not is_exactly(strides[axis], 0):
                offset = offset + index * strides[axis]
        return start.view(np.uint8) + offset  # type: ignore[no-any-return]

    def run(self, piece: Piece) -> Iterator[tuple[Step, Value]]:
        """Write the steps that vary, and yield each reduction with the value that it gets."""
        for number, step in enumerate(self._steps):
            if step.kind in EFFECTS:
                value = self._values[step.operands[0]].splat(piece.lanes)
                if step.kind == "reduce":
                    yield step, value
                else:
                    self.merge(step, piece, value)
            elif self._varies[number]:
                self._compute(number, piece)

    def merge(self, step: Step, piece: Piece, value: Value) -> None:
        """Carry out an effect in memory."""
        row = self._addressed(step)
        if step.name not in (None, "copy"):
            value = apply(self._f, step.name, self._load(row, step, piece), value)
        self.store(row, step, piece, value)

    def _compute(self, number: int, piece: Piece) -> None:
        operands = [self._values[operand] for operand in self._steps[number].operands]
        self._values[number] = self._evaluate(number, piece, operands)

    def _evaluate(self, number: int, piece: Piece, operands: Sequence[Value]) -> Value:
        f, step = self._f, self._steps[number]
        match step.kind:
            case "constant":
                return f.constant(np.frombuffer(step.name, step.dtype)[0], step.dtype)
            case "scalar":
                word, is_float = self._args[step.arg]
                (value,) = f.alike(word)
                return (value.view(np.float64) if is_float else value).astype(step.dtype)
            case "load" | "gather":
                return self._load(self._addressed(step), step, piece)
            case "cast":
                return operands[0].astype(step.dtype)
            case "index":
                return self._checked(number, *operands)
            case "uniform":
                return _draw(f, self._args[step.arg], self._position + piece.first, piece.lanes)
        return apply(f, step.name, *operands)

    def _addressed(self, step: Step) -> Pointer:
        indexed = step.kind in ("gather", "scatter")
        return self._rows[step.arg] + (self._values[step.operands[-1]] if indexed else 0)

    def _checked(self, number: int, index: Value, count: Value) -> Value:
        wrapped: Value = self._f.select(index < 0, index + count, index)
        with self._f.when(wrapped.view(np.uint64) >= count.view(np.uint64)):
            self._f.fail(number, index, count)
        return wrapped

    def _places(self, row: Pointer, step: Step, piece: Piece) -> list[Pointer]:
        """One for the whole vector if its elements are neighbours, or else one for each lane."""
        stride = self._args[step.arg].strides[-1]
        if is_exactly(stride, 0):
            return [row.view(step.dtype)]
        first = row + piece.first * stride
        count = 1 if is_exactly(stride, step.dtype.itemsize) else piece.lanes
        return [(first + lane * stride).view(step.dtype) for lane in range(count)]

    def _load(self, row: Pointer, step: Step, piece: Piece) -> Value:
        places = self._places(row, step, piece)
        if len(places) == 1:
            return places[0].load(piece.lanes, piece.mask)
        return self._f.vector([place.load() for place in places])

    def store(self, row: Pointer, step: Step, piece: Piece, value: Value) -> None:
        places = self._places(row, step, piece)
        for lane, place in enumerate(places):
            place.store(value if len(places) == 1 else value.lane(lane), piece.mask)


def _draw(f: KernelBuilder, key: Value, position: Int, lanes: int) -> Value:
    """A hash of the key and the position, so that no draw depends on which thread makes it."""
    (position,) = f.alike(position)
    key = (key + (position >> 32)) * 0x9E3779B97F4A7C15
    key = (key ^ key >> 32) * 0xD6E8FEB86659FD93
    low, high = (key ^ key >> 32).astype(_UINT32), (key >> 32).astype(_UINT32)
    bits = f.constant(list(range(lanes)), _UINT32, lanes) + (position.astype(_UINT32) + low)
    # The rounds of Wellons' triple32, a bijection with almost no bias, keyed after the first.
    bits = (bits ^ bits >> 17) * 0xED5AD4BB + high
    bits = (bits ^ bits >> 11) * 0xAC4C1B51
    bits = (bits ^ bits >> 15) * 0x31848BAB
    return ((bits ^ bits >> 14) >> 8).view(np.int32).astype(FLOAT32) * 2.0**-24  # type: ignore[no-any-return]
