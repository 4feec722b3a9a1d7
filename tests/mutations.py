"""Seeded damage for the tests of file parsers."""

import contextlib
import random
import tracemalloc

EXTREMES = [b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"\0" * 4]


def mutations(content, count, seed=0):
    """Yield `count` copies of `content`, each cut, grown or overwritten somewhere."""
    rng = random.Random(seed)
    for _ in range(count):
        at, extreme = rng.randrange(len(content)), rng.choice(EXTREMES)
        head, tail = content[:at], content[at:]
        yield rng.choice(
            [
                head,
                head + bytes([tail[0] ^ 1 << rng.randrange(8)]) + tail[1:],
                head + rng.randbytes(1) + tail[1:],
                head + rng.randbytes(rng.randint(1, 8)) + tail,
                head + tail[rng.randint(1, 8) :],
                head + extreme + tail[len(extreme) :],
            ]
        )


@contextlib.contextmanager
def allocating_under(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
