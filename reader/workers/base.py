"""What pools of threads and of processes have in common: tasks go in, and tickets come back."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Self

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint
from feedline.reader.workers.failures import StallError


class Pool(ABC):
    name: str

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def submit(self, *args: Any) -> int:
        """Have the pool's function called with `args`, and return a ticket. It never blocks."""

    @abstractmethod
    def poll(self, tickets: Collection[int], seconds: float) -> int | None:
        """The first of `tickets` whose result is here, waiting at most `seconds` for one."""

    @abstractmethod
    def result(self, ticket: int, timeout: float | None = None, label: str = "a task") -> Any:
        """What the task returned, or its exception. `label` names the task in errors."""

    @abstractmethod
    def discard(self, ticket: int) -> None:
        """Nobody will ask for this result."""

    @abstractmethod
    def close(self) -> None:
        """End the workers, whatever they are doing. Results already taken stay valid."""

    def wait(
        self, tickets: Collection[int], timeout: float | None = None, label: str = "a task"
    ) -> int:
        """The first of `tickets` to finish. After a StallError they are all still valid."""
        began = time.monotonic()
        while (ticket := self.poll(tickets, POLL_SECONDS)) is None:
            checkpoint()
            if timeout is not None and self.waited(tickets, began) >= timeout:
                raise self.stalled(next(iter(tickets)), timeout, label)
        return ticket

    def waited(self, tickets: Collection[int], began: float) -> float:
        """The seconds since `began` that count towards a timeout."""
        return time.monotonic() - began

    def stalled(self, ticket: int, timeout: float, label: str) -> StallError:
        return StallError(
            f"{self.name} timed out: it gave no result for {label} within {timeout:g} s. "
            f"Unblock it, or allow a longer timeout.{self._whereabouts(ticket)}"
        )

    def _whereabouts(self, ticket: int) -> str:
        return ""
