"""`fluid.DataFeeder`: samples into a feed dict."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from feedline.executor.places import CUDAPlace, Place, cpu_places, cuda_places
from feedline.executor.tensor import LoDTensor
from feedline.paddle.fluid._readers import FeedList, slots_of, variables_of
from feedline.program.graph import Program
from feedline.reader.decorators import Creator, Reader, as_function, batched
from feedline.reader.engine.channel import check_capacity
from feedline.reader.feeding import Collator
from feedline.reader.feeding.feed_reader import warn_of_tail
from feedline.unsupported import unsupported_names

__all__ = ["DataFeeder"]

Feed = dict[str, LoDTensor]


class DataFeeder:
    """Converts lists of samples for `Executor.run`, which uploads them to its own place."""

    def __init__(self, feed_list: FeedList, place: Place, program: Program | None = None) -> None:
        variables = variables_of(feed_list, program)
        self._collator = Collator(slots_of(variables), "DataFeeder")
        self._warned_of_tail = False
        self.feed_names = [var.name for var in variables]
        self.feed_shapes = [var.shape for var in variables]
        self.feed_dtypes = [var.dtype for var in variables]
        self.feed_lod_level = [var.lod_level for var in variables]
        self.place = place

    def feed(self, iterable: Iterable[Any]) -> Feed:
        """One batch, cast and reshaped to the variables of `feed_list`."""
        arrays, lods, _ = self._collator.from_samples(iterable)
        tensors = map(LoDTensor, arrays, lods or [()] * len(arrays))
        return dict(zip(self.feed_names, tensors, strict=True))

    def feed_parallel(
        self, iterable: Sequence[Iterable[Any]], num_places: int | None = None
    ) -> Iterator[Feed]:
        """A feed for each place, from a list of samples for each place."""
        places = self._count_places(num_places)
        if len(iterable) != places:
            raise ValueError(
                f"feed_parallel got {len(iterable)} batches for {places} places. Give one batch "
                "for each place, or set num_places."
            )
        return map(self.feed, iterable)

    def decorate_reader(
        self,
        reader: Creator,
        multi_devices: bool,
        num_places: int | None = None,
        drop_last: bool = True,
    ) -> Reader:
        """A reader of feeds, or with `multi_devices` of lists that hold a feed for each place."""
        source = as_function(reader, "decorate_reader")
        if not multi_devices:
            return lambda: (self.feed(samples) for samples in source())

        def rounds() -> Iterator[list[Feed]]:
            places = self._count_places(num_places)
            for feeds in batched((self.feed(samples) for samples in source()), places):
                if len(feeds) == places or not drop_last:
                    yield feeds
                elif not self._warned_of_tail:
                    self._warned_of_tail = True
                    warn_of_tail("DataFeeder", len(feeds), places)

        return rounds

    def _count_places(self, num_places: int | None) -> int:
        if num_places is not None:
            return check_capacity(int(num_places), "num_places")
        return len(cuda_places() if isinstance(self.place, CUDAPlace) else cpu_places())


__getattr__ = unsupported_names(__name__)
