"""An epoch over an iterable dataset."""

import warnings
from typing import Any

from feedline.reader.loader.in_worker import BatchLoader, Walked
from feedline.reader.loader.iterator import LoaderIterator, counts
from feedline.reader.loader.seeding import OrderSources
from feedline.reader.loader.session import WorkerSession
from feedline.reader.loader.settings import Settings
from feedline.reader.loader.walk import Batching, Walk
from feedline.reader.resumable import Resumable, State
from feedline.reader.workers import StallError, Stream, StreamServer


class WalkIterator(LoaderIterator):
    """Loaded by the caller."""

    def __init__(self, settings: Settings, sources: OrderSources) -> None:
        super().__init__(settings, sources)
        self._batching = Batching(
            settings.dataset,
            settings.collate,
            settings.batch_size,
            settings.drop_last,
            asks_state_dict=settings.for_torch,
        )
        self._is_pipeline = isinstance(settings.dataset, Resumable)
        # The batches from each copy of the dataset. A Pipeline is meant to be read once.
        self._taken = [0] * (1 if self._is_pipeline else max(settings.workers, 1))
        self._walk = Walk(self._batching)

    def _next_batch(self) -> Any:
        self._taken[0] += 1  # a batch that fails has had its turn too
        for batch in self._walk:
            return batch
        self._taken[0] -= 1
        raise StopIteration

    def get_state(self) -> State:
        self._begin_pipelines_pass()
        return super().get_state()

    def close(self) -> None:
        super().close()
        if walk := getattr(self, "_walk", None):
            walk.close()

    def _begin_pipelines_pass(self) -> None:
        """It must begin on the original, which counts its passes, even if a worker reads it."""
        if self._is_pipeline and not any(self._taken):
            self._walk.open()

    def _dataset_states(self) -> list[State | None]:
        return [self._walk.get_state()]

    def _position(self) -> State:
        states = self._dataset_states()
        return {"taken": self._taken.copy()} | ({"datasets": states} if any(states) else {})

    def _seek(self, state: State) -> None:
        taken = counts(state["taken"])
        if len(taken) not in (max(self.settings.workers, 1), self._is_pipeline or None):
            raise ValueError(
                f"an iterable dataset's batches depend on num_workers, which was {len(taken)}."
            )
        states = state.get("datasets", [None] * len(taken))
        if len(states) != len(taken) or not all(isinstance(each, dict | None) for each in states):
            raise ValueError(f"{states!r:.80} is not a state for each copy of the dataset.")
        if "datasets" in state and not (any(states) and (self._is_pipeline or _has_ends(states))):
            raise ValueError("it was saved with another kind of dataset.")
        self._taken, self._walk = taken, Walk(self._batching, taken[0], states[0])
        if self._is_pipeline and states[0] is not None:
            self._walk.open()  # checks the state, and makes the later passes follow on


class ParallelWalkIterator(WalkIterator):
    """Each worker has a copy of the dataset. They take turns until all are spent."""

    def __init__(self, settings: Settings, sources: OrderSources) -> None:
        super().__init__(settings, sources)
        self._states: list[State | None] = [None] * len(self._taken)
        self._streams: dict[int, Stream[Walked]] = {}
        self._first_state: State | None = None

    def _next_batch(self) -> Any:
        session = self._session or self._begin()
        while self._streams:
            worker = self._wait(session)
            self._taken[worker] += 1
            if (walked := next(self._streams[worker], None)) is not None:
                self._states[worker] = walked.state
                self._check_split(session, walked.asked)
                return walked.batch
            self._taken[worker] -= 1
            del self._streams[worker]
        raise StopIteration

    def _begin(self) -> WorkerSession:
        settings = self.settings
        self._begin_pipelines_pass()
        self._first_state = self._states[0]
        loader = BatchLoader(self._batching, settings.workers, settings.worker_init)
        session = self._session = WorkerSession(settings, StreamServer(loader.walk))
        self._streams = {}
        self._open_streams(session, 0)
        return session

    def _open_streams(self, session: WorkerSession, first: int) -> None:
        for worker in range(first, len(self._taken)):
            start, ahead = self._taken[worker], self.settings.ahead
            args = worker, self._seed, start, self._states[worker]
            stream = Stream[Walked](
                session.pool, worker, *args, ahead=ahead, noun="batch", number=start
            )
            self._streams[worker] = stream
            session.cleanup.callback(stream.close)

    def _wait(self, session: WorkerSession) -> int:
        """The worker whose batch comes next, once that batch is here."""
        turns = sorted(self._streams, key=lambda worker: (self._taken[worker], worker))
        due = {self._streams[at].ticket: at for at in turns[: self.settings.in_order or None]}
        try:
            ticket = session.pool.wait(due, self.settings.timeout, self._streams[turns[0]].label)
        except StallError:
            session.stalled = True
            raise
        session.stalled = False
        return due[ticket]

    def _check_split(self, session: WorkerSession, asked: bool) -> None:
        """Only a dataset that has `asked` which worker it is in can be splitting the work."""
        settings, copies = self.settings, len(self._taken)
        if asked and copies < settings.workers:
            self._taken += [0] * (settings.workers - copies)
            self._states += [self._first_state] * (settings.workers - copies)
            self._open_streams(session, copies)
        elif not asked and copies > 1 and not settings.kept.warned:
            settings.kept.warned = True
            warnings.warn(
                f"Each of {copies} workers iterates its own copy of "
                f"{type(settings.dataset).__name__}, which never calls get_worker_info(), so "
                "samples may be duplicated. Split the work by get_worker_info().id, or use a "
                "Pipeline.",
                stacklevel=4,
            )

    def _begin_pipelines_pass(self) -> None:
        if self._is_pipeline and not any(self._taken) and self._states[0] is None:
            self._states = [self._walk.open().get_state()] * len(self._taken)

    def _dataset_states(self) -> list[State | None]:
        return self._states.copy()

    def _seek(self, state: State) -> None:
        super()._seek(state)
        self._states = list(state.get("datasets", [None] * len(self._taken)))


def _has_ends(states: list[State | None]) -> bool:
    return all(each is None or type(each.get("ended")) is bool for each in states)
