"""The inner pipelines of an interleave, read side by side."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any

from feedline.reader.engine.cancellation import checkpoint
from feedline.reader.pipeline.arguments import MEMORY_BUDGET
from feedline.reader.pipeline.elements import weigh
from feedline.reader.pipeline.parallel import calls
from feedline.reader.pipeline.parallel.pools import Workers, first_finished
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.run import Failed, Items, Position
from feedline.reader.workers import ProcessPool

LANE_POLL_SECONDS = 0.002

OpenLane = Callable[[int, Any, Position], Items]  # from an input's number, the input, and a start


@contextmanager
def in_parallel(open_lane: OpenLane, workers: Workers, lanes: int, name: str) -> Iterator[OpenLane]:
    """Give each lane a thread that reads it ahead, with `workers.count` at work at once."""
    budget = MEMORY_BUDGET // (lanes + workers.count)
    with ExitStack() as cleanup:
        if workers.in_processes:
            pool = cleanup.enter_context(workers.processes(_LaneServer(open_lane), name))
            read: OpenLane = partial(_read_remotely, pool, workers.count)
        else:
            turns: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
            for _ in range(workers.count):
                turns.put(None)
            read = partial(_read_in_turn, turns, open_lane)
        yield lambda *lane: ReadAhead(partial(read, *lane), name, budget=budget)


def _read_in_turn(turns: SimpleQueue[None], open_lane: OpenLane, *lane: Any) -> Items:
    items = open_lane(*lane)
    while True:
        turns.get()
        try:
            checkpoint()
            item = next(items, None)
        finally:
            turns.put(None)
        if item is None:
            return
        yield item


def _read_remotely(pool: ProcessPool, workers: int, number: int, *opening: Any) -> Items:
    """Read a lane that one worker process keeps open."""
    while True:
        ticket = pool.submit(number, *opening, worker=number % workers)
        try:
            # Another lane's thread may fetch our answer from the socket, so look often.
            first_finished(pool, [ticket], poll=LANE_POLL_SECONDS)
            items, ended, error = pool.result(ticket, label=f"input {number}")
        finally:
            pool.discard(ticket)
        yield from items
        if error:
            raise error.error
        if ended:
            return
        opening = ()


class _LaneServer:
    """In a worker process: each call gives a lane's next chunk, whether it ended, and its error."""

    def __init__(self, open_lane: OpenLane) -> None:
        self._open_lane = open_lane
        self._lanes: dict[int, Items] = {}

    def __call__(self, number: int, *opening: Any) -> tuple[list[Any], bool, Any]:
        items = self._open_lane(number, *opening) if opening else self._lanes.pop(number)
        chunk: list[Any] = []
        room, deadline = calls.CHUNK_BYTES, time.perf_counter() + calls.CHUNK_SECONDS
        try:
            for element, position in items:
                chunk.append((calls.portable(element), position))
                room -= weigh(element)
                if room <= 0 or time.perf_counter() > deadline or len(chunk) == calls.LONGEST_CHUNK:
                    self._lanes[number] = items
                    return chunk, False, None
        except Exception as error:
            return chunk, True, calls.portable(Failed(error))
        return chunk, True, None
