"""A reader that the script may fill by itself, with no source and no `start()`."""

import threading
from collections.abc import Sequence
from typing import Any

from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.monitor import Monitor
from feedline.reader.feeding.feed_reader import FeedReader
from feedline.reader.feeding.slots import HostBatch, Slot

# A run may come before another thread's first push. Any later, and start() was likelier forgotten.
_FIRST_PUSH_SECONDS = 10.0


class PushableReader(FeedReader):
    def __init__(self, slots: Sequence[Slot], capacity: int, **options: Any) -> None:
        super().__init__(slots, capacity, **options)
        self.expects_pushes = False
        self._opened = Monitor()

    def push(self, fields: Sequence[Any]) -> bool:
        """Queue a copy of a batch once there is room. False if the epoch was ended instead."""
        with self._opened:
            epoch = self._open() or self.epoch
            batch = self._collator.from_arrays(fields, epoch.channel.total)
        return epoch.channel.put(batch)

    def close(self, error: BaseException | None = None) -> None:
        """End the epoch after the batches that are already queued."""
        with self._opened:
            if epoch := self._open():
                epoch.channel.close(error)

    @property
    def epoch(self) -> Epoch[HostBatch]:
        may_wait = self.expects_pushes and threading.active_count() > 1
        if self._epoch is None and self._passes.source is None and may_wait:
            with self._opened:
                self._opened.wait_for(lambda: self.started, self.timeout or _FIRST_PUSH_SECONDS)
        return super().epoch

    def _open(self) -> Epoch[HostBatch] | None:
        if self._epoch is None and self._passes.source is None:
            self._reset_counts()
            self._epoch = Epoch(None, self.capacity, self._label)
            self._opened.notify_all()
        return self._epoch
