"""`fluid.io.DataLoader` and `fluid.io.PyReader`."""

import pickle
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import numpy as np

from feedline.executor.datasets import as_feed
from feedline.executor.places import CPUPlace, CUDAPlace, Place
from feedline.paddle.fluid._readers import FeedList, ReaderFront, slots_of, variables_of
from feedline.paddle.fluid._steps import Step, Steps
from feedline.paddle.fluid.dataloader import BatchSampler, Dataset, default_collate_fn
from feedline.paddle.fluid.dataset import DatasetBase
from feedline.program import unique_name
from feedline.program.layers.io import append_read
from feedline.reader.decorators import Creator
from feedline.reader.feeding import FeedReader, Slot
from feedline.reader.feeding.pushing import PushableReader
from feedline.unsupported import unsupported_names

__all__ = ["DataLoader", "PyReader"]

Places = Place | Sequence[Place] | None


class GeneratorLoader(ReaderFront):
    """If `iterable`, yields feeds. If not, fills `feed_list` on each run of the main program."""

    def __init__(
        self,
        feed_list: FeedList | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
        *,
        timeout: float | None = None,
    ) -> None:
        if capacity is None:
            raise ValueError("Give capacity, the number of batches to read ahead, such as 16.")
        variables = variables_of(feed_list)
        super().__init__(
            PushableReader(
                [replace(slot, fitted_when_fed=iterable) for slot in slots_of(variables)],
                capacity,
                name=unique_name.generate("data_loader"),
                use_double_buffer=use_double_buffer,
                drop_last=drop_last,
                use_multiprocess=use_multiprocess,
                timeout=timeout,
            )
        )
        self.iterable = iterable
        self._return_list = return_list
        self._places: list[Place] = []
        # Held weakly, so that an abandoned loop ends its epoch, until `next(loader)` adopts it.
        self._latest: weakref.ref[Steps] | None = None
        self._adopted: Steps | None = None
        if not iterable:
            append_read(self.feed_reader, variables, first=True)
        for var in variables:
            var.has_iterable_loader |= iterable

    def set_sample_generator(
        self, reader: Creator, batch_size: int, drop_last: bool = True, places: Places = None
    ) -> Self:
        """Read single samples, and batch them."""
        self._set_places(places)
        self.feed_reader.set_samples(reader, batch_size, drop_last)
        return self

    def set_sample_list_generator(self, reader: Creator, places: Places = None) -> Self:
        """Read lists of samples, as `paddle.batch` makes them."""
        self._set_places(places)
        self.feed_reader.set_sample_lists(reader)
        return self

    def set_batch_generator(self, reader: Creator, places: Places = None) -> Self:
        """Read batches that hold an array or a LoDTensor for each variable."""
        self._set_places(places)
        self.feed_reader.set_batches(reader)
        return self

    def __getstate__(self) -> dict[str, object]:
        """A copy in a worker process has no loop open."""
        return vars(self) | {"_latest": None, "_adopted": None}

    def __call__(self) -> Self:
        return self

    def __iter__(self) -> Steps:
        """A new epoch. Each step has an entry for each place: a feed dict, or a list of tensors."""
        if not self.iterable:
            raise RuntimeError(
                "This loader was made with iterable=False, so it feeds the program by itself. "
                "Use start() and reset(), or `for step in loader.epoch()`."
            )
        self.feed_reader.check_has_source()
        steps = Steps(self.feed_reader, self._places, self._return_list)
        self._latest, self._adopted = weakref.ref(steps), None
        return steps

    def __next__(self) -> Step:
        """In Fluid a loader is its own iterator."""
        self._adopted = (self._latest() if self._latest else None) or iter(self)
        return next(self._adopted)

    next = __next__

    def _set_places(self, places: Places) -> None:
        if self.iterable:
            self._places = _listed(places)

    def _check_feeds_program(self, method: str) -> None:
        if self.iterable:
            raise RuntimeError(
                f"{method}() is for loaders made with iterable=False. This one is iterable: "
                "write `for feed in loader(): exe.run(feed=feed, ...)`."
            )


class DataLoader:
    """Batches of a `fluid.io.Dataset`. Each step has an entry for each of the `places`."""

    def __init__(
        self,
        dataset: Dataset,
        feed_list: FeedList | None = None,
        places: Places = None,
        return_list: bool = False,
        batch_sampler: BatchSampler | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
    ) -> None:
        if batch_sampler is None:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        elif batch_size != 1 or shuffle or drop_last:
            raise ValueError("With a batch_sampler, leave out batch_size, shuffle and drop_last.")
        self.dataset, self.batch_sampler = dataset, batch_sampler
        self.places, self.return_list = _listed(places), return_list
        self._slots = [] if return_list and not feed_list else slots_of(variables_of(feed_list))
        self._use_double_buffer = use_buffer_reader
        from feedline.reader import loader  # most scripts never need it

        self._batches = loader.DataLoader(
            dataset,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn or default_collate_fn,
            timeout=timeout if num_workers else 0,
            worker_init_fn=worker_init_fn,
            # Follows the script's seed, yet leaves its stream to give Fluid's shuffles.
            generator=zlib.crc32(pickle.dumps(np.random.get_state())),
        )

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Step]:
        batches, slots = iter(self._batches), self._slots
        first = [] if slots else list(islice(batches, 1))
        if first:  # with no feed_list, the first batch tells the dtypes
            slots = [Slot(str(i), (), np.asarray(x).dtype) for i, x in enumerate(first[0])]
        if not slots:
            return iter(())

        def source() -> Iterator[Any]:
            yield from first
            yield from batches

        reader = FeedReader(
            slots,
            2 * len(self.places),
            name="DataLoader",
            use_double_buffer=self._use_double_buffer,
        )
        reader.set_batches(source)
        return Steps(reader, self.places, self.return_list)

    __call__ = __iter__

    from_generator = staticmethod(GeneratorLoader)

    @staticmethod
    def from_dataset(
        dataset: DatasetBase, places: Places, drop_last: bool = True
    ) -> GeneratorLoader:
        """An iterable loader of slot files. `drop_last` also drops the batches that are short."""
        if not isinstance(dataset, DatasetBase):
            raise TypeError(f"dataset must come from fluid.DatasetFactory, and is {dataset!r}.")
        made = GeneratorLoader(dataset.variables, 2 * len(_listed(places)), drop_last=drop_last)

        def source() -> Iterator[dict[str, Any]]:
            with closing(dataset._batches(drop_last=drop_last)) as batches:
                yield from (as_feed(batch, dataset.slots) for batch in batches)

        return made.set_batch_generator(source, places)


class PyReader(GeneratorLoader):
    """The older spelling of `DataLoader.from_generator`."""

    def decorate_sample_generator(
        self,
        sample_generator: Creator,
        batch_size: int,
        drop_last: bool = True,
        places: Places = None,
    ) -> None:
        self.set_sample_generator(sample_generator, batch_size, drop_last, places)

    def decorate_sample_list_generator(self, reader: Creator, places: Places = None) -> None:
        self.set_sample_list_generator(reader, places)

    def decorate_batch_generator(self, reader: Creator, places: Places = None) -> None:
        self.set_batch_generator(reader, places)


def _listed(places: Places) -> list[Place]:
    listed: list[Any] = list(places) if isinstance(places, Sequence) else [places]
    if set(map(type, listed)) not in ({CPUPlace}, {CUDAPlace}):
        raise ValueError(
            f"An iterable loader needs places of one kind, not {places!r}. Pass, for example, "
            "places=fluid.CPUPlace() or places=fluid.cuda_places()."
        )
    return listed


__getattr__ = unsupported_names(__name__)
