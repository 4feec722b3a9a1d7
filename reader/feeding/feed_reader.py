"""The lifecycle behind every Fluid reader: set a source, start, take until the end, reset."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from feedline.reader.decorators import Creator, as_function
from feedline.reader.engine.buffers import BufferPool
from feedline.reader.engine.channel import check_capacity
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, Slot, State
from feedline.reader.feeding.sources import Pass, Source, SourcePasses, new_timings
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.stats import Stats

if TYPE_CHECKING:
    from feedline.reader.feeding.remote import Remote


class FeedReader:
    """Batches that fit `slots`, made in the background at most `capacity` ahead."""

    def __init__(
        self,
        slots: Sequence[Slot],
        capacity: int,
        *,
        name: str,
        use_double_buffer: bool = True,
        drop_last: bool = True,
        use_multiprocess: bool = False,
        timeout: float | None = None,
    ) -> None:
        if not slots:
            raise ValueError(f"Reader {name!r} has no slots. Give it at least one variable.")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds or None: {timeout!r}.")
        self.slots = tuple(slots)
        self.capacity = check_capacity(capacity)
        self.name = name
        self.use_double_buffer = use_double_buffer
        self.drop_last = drop_last
        self.use_multiprocess = use_multiprocess
        self.timeout = timeout
        self.take_staged: Callable[[], HostBatch] | None = None  # if a GPU's staging reads ahead
        self.on_reset: list[Callable[[], None]] = []
        self.places = 1  # batches that a step takes
        self._label = f"Reader {name!r}"
        self._collator = Collator(slots, self._label)
        self._passes = SourcePasses(self._label)
        self._remote: Remote | None = None
        self._epoch: Epoch[HostBatch] | None = None
        self._position: State | None = None
        self._delivered = 0
        self._step: tuple[State | None, list[HostBatch]] | None = None
        self.returned: deque[HostBatch] = deque()  # by a step that was abandoned
        self._finished = False
        self._warned_of_tail = False
        self._timings = new_timings()

    def __reduce__(self) -> tuple[Any, ...]:
        """A source that goes to a worker may refer to its own reader. It gets an idle one."""
        return partial(FeedReader, name=self.name), (self.slots, self.capacity)

    @property
    def pool(self) -> BufferPool:
        """Where collation gets its memory."""
        return self._collator.pool

    @pool.setter
    def pool(self, pool: BufferPool) -> None:
        self._collator.pool = pool

    def set_batches(self, creator: Creator) -> None:
        """From the next epoch on, read batches that hold an array for each slot."""
        self._set_source(creator, yields_arrays=True)

    def set_sample_lists(self, creator: Creator) -> None:
        """From the next epoch on, read batches that are lists of samples."""
        self._set_source(creator)

    def set_samples(self, creator: Creator, batch_size: int, drop_last: bool) -> None:
        """From the next epoch on, read single samples."""
        if isinstance(batch_size, float) and batch_size % 1 == 0:  # as in `total / places`
            batch_size = int(batch_size)
        size = check_capacity(batch_size, "batch_size")
        self._set_source(creator, batch_size=size, drop_last=drop_last)

    def _set_source(
        self,
        creator: Creator,
        yields_arrays: bool = False,
        batch_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        function = as_function(creator, self._label)
        is_recipe = hasattr(creator, "__iter__")
        self._passes.set_source(Source(function, yields_arrays, batch_size, drop_last, is_recipe))
        if self._epoch is None:
            self._passes.latest = None

    def start(self) -> None:
        if self._epoch is not None:
            raise RuntimeError(
                f"{self._label} was started twice. Call reset() before the next start()."
            )
        current = self._passes.begin()
        self._reset_counts()
        current.timings = self._timings
        self._epoch = Epoch(self._producer(current), self.capacity, self._label)
        if timeline.active:
            timeline.active.follow(self._label, self._label, self.stats)

    def _reset_counts(self) -> None:
        self._position, self._delivered, self._finished = None, 0, False
        self._timings = new_timings(self.use_multiprocess)
        self._timings.began = perf_counter()

    def _producer(self, current: Pass) -> Callable[[], Iterator[HostBatch]]:
        if not self.use_multiprocess:
            return partial(current.batches, self._collator)
        from feedline.reader.feeding.remote import Remote

        self._remote = self._remote or Remote(self.slots, self._label)
        return self._remote.producer(current)

    def reset(self) -> None:
        """Drop the epoch, wherever it is. Harmless if there is none."""
        if self._epoch is None:
            return
        self._timings.ended = perf_counter()
        epoch, self._epoch = self._epoch, None
        if self._finished:
            self._passes.latest = None
        epoch.cancel()
        self.take_staged = self._step = None
        self.returned.clear()
        for callback in tuple(self.on_reset):
            callback()

    @property
    def started(self) -> bool:
        return self._epoch is not None

    @property
    def epoch(self) -> Epoch[HostBatch]:
        if self._epoch is None:
            raise RuntimeError(
                f"{self._label} is not started. Call start() before running the program, and "
                "again after each reset()."
            )
        return self._epoch

    def take(self) -> HostBatch:
        """The next batch, or EOFException, or the error that stopped the source."""
        epoch = self._epoch or self.epoch
        if epoch.channel.total <= self._delivered:
            self._wait_for(epoch, 1)
        try:
            batch = (
                self.returned.popleft()
                if self.returned
                else (self.take_staged or epoch.channel.get)()
            )
        except EOFException:
            self._finished = True
            raise
        self.delivered(batch)
        return batch

    def take_round(self, places: int) -> list[HostBatch]:
        """The next batch for each place; fewer at the end of the epoch, unless `drop_last`."""
        self.places = places
        if places == 1:
            return [self.take()]
        # Waiting for the whole round first means that a timeout or Ctrl-C loses no batch.
        return [self.take() for _ in range(self.await_round())]

    def delivered(self, batch: HostBatch) -> None:
        """Count `batch` as consumed. One that was only read ahead has not moved the position."""
        if self._epoch is not None:
            waiting = self._timings.waiting
            waiting.fill += (self._epoch.channel.total - self._delivered) / self.capacity
            waiting.takes += 1
        self._timings.elements = self._delivered = self._delivered + 1
        self._position = batch.state
        if self._step is not None:
            self._step[1].append(batch)

    def begin_step(self) -> None:
        """Until `end_step`, the position stays with the weights: before the batches taken."""
        self._step = self._position, []

    def end_step(self, completed: bool) -> None:
        step, self._step = self._step, None
        if step is not None and not completed:
            self._position, self._delivered = step[0], self._delivered - len(step[1])
            self.returned.extendleft(reversed(step[1]))

    def has_round(self, places: int) -> bool:
        return self._epoch is not None and self._epoch.channel.total >= self._delivered + places

    def end_round(self, count: int, places: int) -> None:
        """The epoch ended `count` batches into a round. Returns if they are to be used."""
        if count and not self.drop_last:
            return
        if count and not self._warned_of_tail:
            self._warned_of_tail = True
            warn_of_tail(self._label, count, places)
        self._finished = True
        raise EOFException("There is no more data in this epoch.")

    def steps(self) -> Iterator[int]:
        """Run an epoch, yielding each time that the batches for one more step are certain."""
        self.start()
        epoch, step = self.epoch, 0
        try:
            while self._epoch is epoch:
                try:
                    self.await_round()
                except EOFException:
                    return
                before = self._delivered
                yield step
                if self._delivered == before and self._epoch is epoch:
                    raise RuntimeError(
                        f"Step {step} took no batch from {self._label}, so its epoch would never "
                        "end. Run a program that reads from it in every step."
                    )
                step += 1
        finally:
            if self._epoch is epoch:
                self.reset()

    def await_round(self) -> int:
        """The size of the next round. Counting, not peeking, sees what staging has taken too."""
        epoch, places = self.epoch, self.places
        channel = epoch.channel
        if channel.capacity < places:
            channel.resize(places)
        if self._wait_for(epoch, places):
            return places
        if channel.failed:
            raise channel.ending()
        left = 0 if channel.cancelled else channel.total - self._delivered
        self.end_round(left, places)
        return left

    def _wait_for(self, epoch: Epoch[HostBatch], count: int) -> bool:
        began = perf_counter()
        try:
            return epoch.wait_for_total(self._delivered + count, self.timeout)
        finally:
            if self.use_multiprocess and not self._delivered:
                self._timings.began = perf_counter()  # a worker's start-up is not the source's time
            else:
                self._timings.waiting.seconds += perf_counter() - began

    def size(self) -> int:
        """Batches waiting in the queue."""
        return 0 if self._epoch is None else self._epoch.size()

    def stats(self) -> Stats:
        """Where the time of the current epoch has gone, or after a reset that of the last."""
        return self._timings.stats()

    def get_state(self) -> State:
        """The position after the last batch consumed; after a whole epoch, the next one's start."""
        position = step[0] if (step := self._step) else self._position
        if self._passes.latest is not None and position is not None:
            return position
        return self._passes.first_state()

    def set_state(self, state: State) -> None:
        """Make the next epoch go on from `state`."""
        if self._epoch is not None:
            raise RuntimeError(
                f"{self._label} is running. Call set_state() before start(), or after reset()."
            )
        self._passes.resume(state)

    def check_has_source(self) -> Source:
        return self._passes.check_has_source()


def warn_of_tail(name: str, count: int, places: int) -> None:
    warnings.warn(
        f"{name} dropped the last {count} batch{'es' * (count > 1)} of the epoch: too few for "
        f"{places} places. To keep them, pass drop_last=False.",
        stacklevel=3,
    )
