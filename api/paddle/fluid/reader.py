"""`fluid.io.DataLoader.from_generator` and `fluid.io.PyReader`."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn, Self

from feedline.executor.places import CPUPlace, CUDAPlace, Place
from feedline.paddle.fluid._readers import FeedList, ReaderFront, slots_of, variables_of
from feedline.paddle.fluid._steps import Step, Steps
from feedline.program import unique_name
from feedline.program.layers.io import append_read
from feedline.reader.decorators import Creator
from feedline.reader.feeding import FeedReader
from feedline.unsupported import UnsupportedName, unsupported_names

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
            FeedReader(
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
        if not self.iterable:
            return
        listed = list(places) if isinstance(places, Sequence) else [places]
        kinds = set(map(type, listed))
        if kinds not in ({CPUPlace}, {CUDAPlace}):
            raise ValueError(
                f"An iterable loader needs places of one kind, not {places!r}. Pass, for example, "
                "places=fluid.CPUPlace() or places=fluid.cuda_places()."
            )
        self._places = listed  # type: ignore[assignment]

    def _check_feeds_program(self, method: str) -> None:
        if self.iterable:
            raise RuntimeError(
                f"{method}() is for loaders made with iterable=False. This one is iterable: "
                "write `for feed in loader(): exe.run(feed=feed, ...)`."
            )


class DataLoader:
    """Use `DataLoader.from_generator`."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise UnsupportedName(
            "fluid.io.DataLoader(dataset) is not supported by feedline. Give a feedline.DataLoader "
            "to DataLoader.from_generator(...).set_batch_generator instead."
        )

    from_generator = staticmethod(GeneratorLoader)

    @staticmethod
    def from_dataset(*args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedName("DataLoader.from_dataset is not supported by feedline.")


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


__getattr__ = unsupported_names(__name__)
