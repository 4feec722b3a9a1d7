"""Steps through all sequences of a batch together, in a loop that is recorded once.

Sequences are ranked longest first, so those still running are always the first few. In *step order*
all first elements come first, then all second ones, and so on: a step is one run of rows, and
nothing is padded. An array of *states* has a row for each element in that order, and after those a
row for each sequence, by rank, which holds what it starts from. A *carry* has only those last rows,
and each step updates them in place.
"""

from collections.abc import Iterator

import numpy as np

from feedline.program.ops.base import Array, Table
from feedline.program.ops.spans import Offsets, Ranking, Spans


class Timeline:
    def __init__(self, spans: Spans, reverse: bool = False) -> None:
        """With `reverse`, each sequence is met from its last element to its first."""
        self.spans, self.xp, self.rows = spans, spans.xp, spans.rows
        self._table, by_element, by_sequence = spans.derive(_schedule, bool(reverse))
        constant = spans.machine.constant
        self._elements, self._places, self._earlier = (
            constant(t).reshape(self.rows) for t in by_element
        )
        self._order, self._ranks, self._lasts = (
            constant(t).reshape(spans.count) for t in by_sequence
        )

    def steps(self, backward: bool = False) -> Iterator[tuple[slice, slice, slice]]:
        """For each step: its rows, those of the states that it follows, and those of a carry."""
        for start, earlier, n in self.spans.machine.steps(self._table, backward):
            yield slice(start, start + n), slice(earlier, earlier + n), slice(0, n)

    def step_of(self, x: Array, now: slice) -> Array:
        """`ordered(x)[now]`, without a pass over all of x."""
        return x.take(self._elements[now], 0)

    def ordered(self, x: Array) -> Array:
        return x.take(self._elements, 0)

    def restored(self, ordered: Array) -> Array:
        """Elements or their states, back in the order of the batch."""
        return ordered.take(self._places, 0)

    def carry(self, like: Array, initial: Array | None = None) -> Array:
        """A carry with rows like those of `like`, from one for each sequence, or zeros."""
        count = self.spans.count
        if initial is None:
            return self.xp.zeros((count, *like.shape[1:]), like.dtype)
        if initial.shape[0] != count:
            raise ValueError(f"an initial state has {initial.shape[0]} rows for {count} sequences")
        return initial.take(self._order, 0)

    def unranked(self, carry: Array) -> Array:
        return carry.take(self._ranks, 0)

    def states(self, like: Array, initial: Array | None = None) -> Array:
        """States of which only the initial ones are set, as for `carry`."""
        states = self.xp.empty((self.rows + self.spans.count, *like.shape[1:]), like.dtype)
        states[self.rows :] = self.carry(like, initial)
        return states

    def earlier(self, states: Array) -> Array:
        """For each element in step order, the state that it follows."""
        return states.take(self._earlier, 0)

    def final(self, states: Array) -> Array:
        return states.take(self._lasts, 0)


def _schedule(
    offsets: Offsets, reverse: bool
) -> tuple[Table, tuple[Table, ...], tuple[Table, ...]]:
    ranking, numbers = Ranking(offsets), np.arange(offsets.rows)
    # Where the states begin after no step, after one, and so on.
    after = np.concatenate([[offsets.rows], ranking.before[:-1]])
    table = np.stack([after[1:], after[:-1], ranking.running], 1)
    elements = offsets.mirrored[ranking.elements] if reverse else ranking.elements
    places, ranks = np.empty_like(elements), np.argsort(ranking.order)
    places[elements] = numbers
    earlier = numbers - np.diff(after).repeat(ranking.running)
    lasts = after[offsets.lengths] + ranks
    return table, (elements, places, earlier), (ranking.order, ranks, lasts)
