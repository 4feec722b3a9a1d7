"""One epoch's use of a loader's worker processes."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from feedline.reader.loader.interop import torch_base
from feedline.reader.loader.settings import Settings


class WorkerSession:
    """Borrows the workers, and gives them back at `end`. Persistent ones keep their `function`."""

    def __init__(self, settings: Settings, function: Callable[..., Any]) -> None:
        self._settings = settings
        self.pool = settings.kept.idle.borrow(
            function, settings.workers, "DataLoader", reload=not settings.persistent
        )
        self.cleanup = ExitStack()  # for whatever has tasks in flight
        self.stalled = False
        self._ended = False

    def end(self) -> None:
        if self._ended:
            return
        self._ended, settings = True, self._settings
        self.cleanup.close()
        if self.stalled:
            self.pool.close()
        # torch's users are used to forks, which start in milliseconds after any pause.
        keep = settings.persistent or settings.for_torch or torch_base(settings.dataset, "Dataset")
        settings.kept.idle.give_back(self.pool, persistent=bool(keep))
