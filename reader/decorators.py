"""Paddle's reader decorators. A reader is a function that returns a fresh iterable of items."""

import itertools
import math
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from feedline.reader.engine.cancellation import relying_on
from feedline.reader.engine.channel import check_capacity
from feedline.reader.engine.epoch import Epoch

Reader = Callable[[], Iterator[Any]]
Creator = Callable[[], Iterable[Any]] | Iterable[Any]

_MISSING = object()
_MOST_AHEAD_PER_PROCESS = 32
# Cheap items go to threads in chunks, since a hand-off costs some ten microseconds.
_CHUNKS_PER_THREAD, _LONGEST_CHUNK, _CHUNK_SECONDS = 2, 32, 0.001


class ComposeNotAligned(ValueError):
    """The readers given to `compose` have different lengths."""


def as_function(creator: Creator, name: str) -> Callable[[], Iterable[Any]]:
    """Fluid wants a generator function. Anything that can be iterated afresh will do too."""
    if callable(creator):
        return creator
    if isinstance(creator, Iterator):
        raise TypeError(
            f"{name} was given a {type(creator).__name__}, which is used up after one epoch. "
            "Pass the function that makes it: `reader`, not `reader()`."
        )
    if not isinstance(creator, Iterable):
        raise TypeError(
            f"{name} takes a generator function or an iterable, not {type(creator).__name__}."
        )
    return creator.__iter__


def batched(items: Iterable[Any], size: int, drop_last: bool = False) -> Iterator[list[Any]]:
    items = iter(items)
    while len(group := list(itertools.islice(items, size))) == size:
        yield group
    if group and not drop_last:
        yield group


def batch(reader: Creator, batch_size: int, drop_last: bool = False) -> Reader:
    """Lists of `batch_size` items. The last may be shorter, unless `drop_last`."""
    source = as_function(reader, "batch")
    size = check_capacity(int(batch_size), "batch_size")
    return lambda: batched(source(), size, drop_last)


def shuffle(reader: Creator, buf_size: int) -> Reader:
    """Each run of `buf_size` items, shuffled with the global `random` module."""
    source = as_function(reader, "shuffle")
    size = math.ceil(min(max(buf_size, 1), sys.maxsize))

    def shuffled() -> Iterator[Any]:
        for window in batched(source(), size):
            random.shuffle(window)
            yield from window
            window.clear()  # or two windows would be in memory while the next one fills

    return shuffled


def buffered(reader: Creator, size: int) -> Reader:
    """The same items, read up to `size` ahead on a thread. Below 1 there is no limit."""
    source = as_function(reader, "buffered")

    def read_ahead() -> Iterator[Any]:
        yield from Epoch(source, _queue_size(size), "buffered")

    return read_ahead


def cache(reader: Creator) -> Reader:
    """Read everything now, and replay it from memory."""
    items = tuple(as_function(reader, "cache")())
    return lambda: iter(items)


def chain(*readers: Creator) -> Reader:
    """Each reader's items in turn."""
    open_all = _all_of(readers, "chain")
    return lambda: itertools.chain(*open_all())


def compose(*readers: Creator, check_alignment: bool = True) -> Reader:
    """One flat tuple from an item of each reader: `(1, 2)` and `3` give `(1, 2, 3)`."""
    open_all = _all_of(readers, "compose")

    def composed() -> Iterator[tuple[Any, ...]]:
        for count, items in enumerate(itertools.zip_longest(*open_all(), fillvalue=_MISSING)):
            fields: list[Any] = []
            for index, item in enumerate(items):
                if item is not _MISSING:
                    fields += item if isinstance(item, tuple) else (item,)
                elif check_alignment:
                    raise ComposeNotAligned(
                        f"compose: reader {index} ended after {count} items, before the others. "
                        "Pass check_alignment=False to stop with the shortest."
                    )
                else:
                    return
            yield tuple(fields)

    return composed


def firstn(reader: Creator, n: int) -> Reader:
    """The first `n` items, or all of them if `n` is negative or None."""
    source = as_function(reader, "firstn")
    count = int(n) if n is not None and 0 <= n < math.inf else None
    return lambda: itertools.islice(source(), count)


def map_readers(func: Callable[..., Any], *readers: Creator) -> Reader:
    """`func` of an item from each reader, until the shortest ends."""
    open_all = _all_of(readers, "map_readers")
    # Unlike map(), a generator does not take a StopIteration from `func` for the end.
    return lambda: (func(*items) for items in zip(*open_all(), strict=False))


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Creator,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """`mapper` of each item, on `process_num` threads. Results come as ready, unless `order`."""
    source = as_function(reader, "xmap_readers")
    threads = check_capacity(process_num, "process_num")
    mapped = partial(_map_on_threads, mapper, source, threads, _queue_size(buffer_size), order)
    return buffered(mapped, buffer_size)


def _map_on_threads(
    mapper: Callable[[Any], Any],
    source: Callable[[], Iterable[Any]],
    threads: int,
    capacity: int,
    ordered: bool,
) -> Iterator[Any]:
    from feedline.reader.workers import ParallelMap, ThreadPool

    window = _CHUNKS_PER_THREAD * threads
    longest = min(max(capacity // window, 1), _LONGEST_CHUNK)
    inputs = Epoch(source, window * longest, "xmap_readers")
    pool = ThreadPool(partial(_map_chunk, mapper), threads, "xmap_readers")
    with relying_on(pool.close, pool.stack), relying_on(inputs.cancel, inputs.stack):
        calls = ParallelMap(
            pool,
            iter(inputs),
            pool.submit,
            repr,
            window=window,
            ordered=ordered,
            queue=inputs.channel,
        )
        while (finished := calls.next_finished()) is not None:
            results, error, seconds = pool.result(finished[0])
            fitting = int(_CHUNK_SECONDS * len(results) / max(seconds, 1e-9))
            calls.chunk_size = max(min(fitting, longest), 1)
            yield from results
            if error is not None:
                raise error


def _map_chunk(
    mapper: Callable[[Any], Any], items: list[Any]
) -> tuple[list[Any], Exception | None, float]:
    """The results up to the first error, that error, and the time taken."""
    results, began = [], time.perf_counter()
    try:
        for item in items:
            results.append(mapper(item))
    except Exception as error:
        return results, error, 0
    return results, None, time.perf_counter() - began


def multiprocess_reader(
    readers: Sequence[Creator], use_pipe: bool = True, queue_size: int = 1000
) -> Reader:
    """Run each reader in a process of its own, and take an item from each in turn.

    `use_pipe` is a hint with no effect: there is one transport, and it carries any value.
    """
    if not isinstance(readers, list | tuple) or not readers:
        raise TypeError(f"multiprocess_reader takes a list of one or more readers: {readers!r}.")
    sources = [as_function(reader, "multiprocess_reader") for reader in readers]
    ahead = min(max(_queue_size(queue_size) // len(sources), 1), _MOST_AHEAD_PER_PROCESS)

    def merged() -> Iterator[Any]:
        import numpy as np

        from feedline.reader.workers import GlobalSeeds, ProcessPool, Stream, StreamServer

        servers: list[Callable[..., Any]] = []
        for source in sources:
            # Drawn from the parent's streams: new on each pass, yet repeatable in a seeded script.
            seeds = GlobalSeeds(random.getrandbits(64), np.random.randint(2**31, size=4).tolist())
            servers.append(StreamServer(partial(seeds.call, source)))
        pool = ProcessPool(servers, len(servers), "multiprocess_reader")
        with relying_on(pool.close, pool.stack):
            turns = deque(Stream[Any](pool, at, ahead=ahead) for at in range(len(servers)))
            while turns:
                if (item := next(turns[0], _MISSING)) is _MISSING:
                    turns.popleft()
                else:
                    turns.rotate(-1)
                    yield item

    return merged


def _all_of(readers: Sequence[Creator], name: str) -> Callable[[], list[Iterable[Any]]]:
    sources = [as_function(reader, name) for reader in readers]
    return lambda: [source() for source in sources]


def _queue_size(size: int) -> int:
    return math.ceil(min(size, sys.maxsize)) if size > 0 else sys.maxsize
