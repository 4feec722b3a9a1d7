"""The inner pipelines of an interleave, read side by side."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from feedline.reader.engine.cancellation import checkpoint
from feedline.reader.pipeline.arguments import MEMORY_BUDGET
from feedline.reader.pipeline.elements import weigh
from feedline.reader.pipeline.parallel import calls
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.run import Failed, Items, Position
from feedline.reader.workers import ProcessPool, Stream, StreamServer

INNER_POLL_SECONDS = 0.002

OpenInner = Callable[[int, Any, Position], Items]  # from an input's number, the input, and a start


@contextmanager
def in_parallel(
    open_inner: OpenInner, workers: Workers, inners: int, name: str
) -> Iterator[OpenInner]:
    """Read each inner pipeline ahead on a thread, with `workers.count` at work at once."""
    budget = MEMORY_BUDGET // (inners + workers.count)
    with ExitStack() as cleanup:
        if workers.in_processes:
            server = StreamServer(partial(_in_chunks, open_inner))
            pool = cleanup.enter_context(workers.processes(server, name))
            read: OpenInner = partial(_read_remotely, pool, workers.count)
        else:
            turns: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
            for _ in range(workers.count):
                turns.put(None)
            read = partial(_read_in_turn, turns, open_inner)
        yield lambda *inner: ReadAhead(partial(read, *inner), name, budget=budget)


def _read_in_turn(turns: SimpleQueue[None], open_inner: OpenInner, *inner: Any) -> Items:
    items = open_inner(*inner)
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
    """Read an inner pipeline that one worker process keeps open."""
    noun = f"input {number}, chunk"
    chunks: Stream[_Chunk] = Stream(
        pool, number % workers, number, *opening, ahead=1, key=number, noun=noun
    )
    with closing(chunks):
        for chunk in chunks:
            yield from chunk.items
            if chunk.failed:
                raise chunk.failed.error
            if chunk.last:
                return


class _Chunk(NamedTuple):
    items: list[Any]
    last: bool  # saves asking again, which would wait behind the worker's other inner pipelines
    failed: Failed | None = None


def _in_chunks(open_inner: OpenInner, *inner: Any) -> Iterator[_Chunk]:
    """In a worker process: an inner pipeline's items, as many at a time as are worth a message."""
    chunk: list[Any] = []
    room, deadline = calls.CHUNK_BYTES, time.perf_counter() + calls.CHUNK_SECONDS
    try:
        for element, position in open_inner(*inner):
            chunk.append((calls.portable(element), position))
            room -= weigh(element)
            if room <= 0 or time.perf_counter() > deadline or len(chunk) == calls.LONGEST_CHUNK:
                yield _Chunk(chunk, last=False)
                chunk = []
                room, deadline = calls.CHUNK_BYTES, time.perf_counter() + calls.CHUNK_SECONDS
    except Exception as error:
        yield _Chunk(chunk, True, calls.portable(Failed(error)))
    else:
        yield _Chunk(chunk, last=True)
