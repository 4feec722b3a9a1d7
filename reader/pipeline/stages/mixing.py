"""sample_from_datasets: several inputs, drawn from at random."""

import itertools
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.run import Items, Position, Randomness, Run
from feedline.reader.pipeline.sizes import ENDLESS, Size
from feedline.reader.pipeline.stage import SideBySide, Stage

_DRAWS_PER_BLOCK = 1024


class Mix(SideBySide):
    """Its position is a count of draws, the last input drawn, those that ended, and theirs."""

    follows_data = True

    def __init__(
        self,
        inputs: Sequence[Stage],
        weights: Sequence[float] | None,
        randomness: Randomness,
        stop_on_empty: bool,
    ) -> None:
        given = np.ones(len(inputs)) if weights is None else np.asarray(weights, float)
        if given.shape != (len(inputs),) or not (given >= 0).all() or not 0 < given.sum() < ENDLESS:
            raise ValueError(
                f"sample_from_datasets() needs a weight for each of its {len(inputs)} pipelines, "
                f"none negative and not all zero, unlike {weights!r}."
            )
        inputs = list(itertools.compress(inputs, given))
        self._weights: list[float] = (given[given > 0] / given.sum()).tolist()
        self._stop_on_empty = stop_on_empty
        shares = ", ".join(f"{weight:.6g}" for weight in self._weights)
        seed = f", seed={randomness.seed}" if randomness.seeded else ""
        label = f"mix[{shares}{seed}{', to the first end' * stop_on_empty}]"
        super().__init__(label, *inputs, size=_total([each.size for each in inputs], stop_on_empty))
        self.title = "sample_from_datasets"
        self.randomness: Randomness = randomness

    def read(self, run: Run, start: Position) -> Items:
        drawn, _, ended, starts = start or (0, 0, (), [None] * len(self.parents))
        after, inputs = list(starts), self.open_all(run, starts)
        left, bounds = self._left(ended)
        for draw in self._draws(run, drawn):
            drawn += 1
            number = left[bisect_right(bounds, draw)]
            if item := next(inputs[number], None):
                after[number] = item[1]
                yield item[0], (drawn, number, ended, tuple(after))
            elif self._stop_on_empty or len(left) == 1:
                return
            else:
                ended = (*ended, number)
                left, bounds = self._left(ended)

    def _left(self, ended: Sequence[int]) -> tuple[list[int], list[float]]:
        """The inputs that go on, and the draws at which each but the last gives way to the next."""
        left = [number for number in range(len(self.parents)) if number not in ended]
        sums = list(itertools.accumulate(self._weights[number] for number in left))
        return left, [each / sums[-1] for each in sums[:-1]]

    def _draws(self, run: Run, start: int) -> Iterator[float]:
        # The last word keeps these apart from the draws of a shuffle with the same seed.
        key = [*run.seed(self.randomness), run.lap, self.share.number if self.share else 0]
        first, offset = divmod(start, _DRAWS_PER_BLOCK)
        for block in itertools.count(first):
            rng = np.random.default_rng([*key, block, 0x6D6978])
            yield from rng.random(_DRAWS_PER_BLOCK)[offset:].tolist()
            offset = 0

    def check(self, position: Position) -> None:
        drawn, last, ended, starts = positions.fields(position, 4)
        positions.number(drawn, 1)
        for number in last, *positions.fields(ended):
            positions.number(number, most=len(self.parents) - 1)
        positions.expect(last not in ended, "an input that has not ended", last)
        for number, start in enumerate(positions.fields(starts, len(self.parents))):
            self.parents[number].validate(start)

    def identify(self, run: Run, position: Position) -> str | None:
        _, last, _, after = position
        parent: Stage = self.parents[last]
        return parent.identify(self.run_of(run, last), after[last])


def _total(sizes: list[Size], stop_on_empty: bool) -> Size:
    if (all if stop_on_empty else any)(size == ENDLESS for size in sizes):
        return ENDLESS
    return None if stop_on_empty or None in sizes else sum(size or 0 for size in sizes)
