"""shuffle, repeat, take, skip and shard as arithmetic on indices."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.pipeline.run import Randomness, Run, nested_lap
from feedline.reader.pipeline.sizes import ENDLESS, Share

Indices = NDArray[np.int64]
Laps = NDArray[np.uint64]

_LAST_BLOCK = -1


class Order(ABC):
    """Says, for each place in its output, which element of its input goes there."""

    randomness: Randomness | None = None
    share: Share | None = None

    def __init__(self, label: str, size: int | float) -> None:
        self.label = label
        self.size = size

    @abstractmethod
    def sources(self, run: Run, places: Indices, laps: Laps) -> tuple[Indices, Laps]:
        """The input's index and lap for each place. Any places may be asked for, in any order."""


class Stride(Order):
    """Every `step`th element from `start`. Places beyond the input's end wrap round."""

    def __init__(
        self, label: str, size: int | float, of: int | float, start: int = 0, step: int = 1
    ) -> None:
        super().__init__(label, size)
        self._of, self._start, self._step = of, start, step

    def sources(self, run: Run, places: Indices, laps: Laps) -> tuple[Indices, Laps]:
        indices = self._start + places * self._step
        return indices if self._of == ENDLESS else indices % int(self._of), laps


class Repeated(Order):
    def __init__(self, label: str, of: int, count: int | float) -> None:
        super().__init__(label, of * count if of and count else 0)
        self._of = of

    def sources(self, run: Run, places: Indices, laps: Laps) -> tuple[Indices, Laps]:
        numbers, indices = np.divmod(places, self._of)
        return indices, nested_lap(laps, numbers.astype(np.uint64))


class WholeBatches(Order):
    """Applies an order of batches to their rows."""

    def __init__(self, order: Order, batch_size: int) -> None:
        super().__init__(f"batches[{order.label}]", order.size * batch_size)
        self.randomness, self.share = order.randomness, order.share
        self._order, self._batch_size = order, batch_size

    def sources(self, run: Run, places: Indices, laps: Laps) -> tuple[Indices, Laps]:
        batches, rows = np.divmod(places, self._batch_size)
        batches, laps = self._order.sources(run, batches, laps)
        return batches * self._batch_size + rows, laps


class Shuffled(Order):
    """The order that a shuffle buffer would give, worked out a block at a time.

    Output p is whatever a random slot holds, and input p + buffer_size then takes that slot. Once
    the input is used up, the last block is the buffer, permuted. Each block has draws of its own,
    so none needs the earlier ones worked out: only a look back at who last took each slot.
    """

    def __init__(
        self, label: str, of: int | float, buffer_size: int | float, randomness: Randomness
    ) -> None:
        super().__init__(label, of)
        self.randomness: Randomness = randomness
        self._slots = int(min(buffer_size, of))
        self._refills = of - self._slots
        self._block_size = max(4 * self._slots, 1 << 14)

    def sources(self, run: Run, places: Indices, laps: Laps) -> tuple[Indices, Laps]:
        earlier = run.memo.get(self, {})
        blocks: dict[Any, Indices] = {}
        run.memo[self] = blocks

        def block(lap: Any, number: Any) -> Indices:
            key = (*run.seed(self.randomness), int(lap)), int(number)
            blocks[key] = earlier[key] if key in earlier else self._block(*key)
            return blocks[key]

        keys = laps if self.randomness.varies else np.zeros_like(laps)
        if not self._refills and (keys == keys[0]).all():
            return block(keys[0], _LAST_BLOCK).take(places), laps
        numbers, offsets = self._blocks_of(places)
        indices = np.empty_like(places)
        for members in _equal_pairs(keys, numbers):
            indices[members] = block(keys[members][0], numbers[members][0])[offsets[members]]
        return indices, laps

    def _blocks_of(self, places: Indices) -> tuple[Indices, Indices]:
        if not self._refills:
            return np.full_like(places, _LAST_BLOCK), places
        numbers, offsets = np.divmod(places, self._block_size)
        if (last := places >= self._refills).any():
            numbers[last], offsets[last] = _LAST_BLOCK, places[last] - self._refills
        return numbers, offsets

    def _block(self, key: tuple[int, ...], number: int) -> Indices:
        if number == _LAST_BLOCK:
            held = self._held_before(key, -(-int(self._refills) // self._block_size))
            np.random.default_rng(key).shuffle(held)
            return held
        slots, arrivals = self._draws(key, number)
        by_slot = np.argsort(slots, kind="stable")
        slots, arrivals = slots[by_slot], arrivals[by_slot]
        drawn_before = slots == np.roll(slots, 1)
        drawn_before[0] = False
        held = self._held_before(key, number)
        block = np.empty_like(arrivals)
        block[by_slot] = np.where(drawn_before, np.roll(arrivals, 1), held[slots])
        return block

    def _draws(self, key: tuple[int, ...], number: int) -> tuple[NDArray[Any], Indices]:
        """The slots that one block empties, and the inputs that arrive in them."""
        start = number * self._block_size
        count = int(min(self._block_size, self._refills - start))
        rng = np.random.default_rng([*key, number + 1])
        narrow = np.min_scalar_type(self._slots)  # NumPy sorts narrow integers by radix
        slots = rng.integers(self._slots, size=count, dtype=narrow)
        return slots, start + self._slots + np.arange(count)

    def _held_before(self, key: tuple[int, ...], number: int) -> Indices:
        held = np.arange(self._slots)
        for earlier in reversed(range(number)):
            slots, arrivals = self._draws(key, earlier)
            np.maximum.at(held, slots, arrivals)
            if held.min() >= self._slots:  # every slot's latest arrival has been found
                break
        return held


def _equal_pairs(first: NDArray[Any], second: NDArray[Any]) -> list[Any]:
    """An index for each group of places that agree in both arrays."""
    if (first == first[0]).all() and (second == second[0]).all():
        return [slice(None)]
    order = np.lexsort((first, second))
    changes = (np.diff(first[order]) != 0) | (np.diff(second[order]) != 0)
    return np.split(order, np.flatnonzero(changes) + 1)
