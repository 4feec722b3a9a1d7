"""Ways to see how a program ran."""

from contextlib import contextmanager

from feedline import fluid
from feedline.reader.telemetry import timeline


class Ways:
    def __init__(self, counts):
        self._counts = counts

    @property
    def replays(self):
        return sum(count for (kind, _), count in self._counts.items() if kind == "replay")

    @property
    def eager(self):
        """What ran op by op, and why."""
        return sorted(name for kind, name in self._counts if kind == "eager")


@contextmanager
def watched():
    timeline.active = timeline.Timeline(keep_spans=False)
    try:
        yield Ways(timeline.active.counts)
    finally:
        timeline.active = None


def sequences(rng, lengths, width):
    rows = rng.standard_normal((sum(lengths), width)).astype("float32")
    return fluid.create_lod_tensor(rows, [list(map(int, lengths))], fluid.CPUPlace())
