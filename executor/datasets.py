"""`Executor.train_from_dataset`: one run of a program for each batch of a dataset."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import Any, Protocol, runtime_checkable

import numpy as np

from feedline.executor.scope import Scope, global_scope
from feedline.executor.tensor import LoDTensor
from feedline.program.graph import Variable
from feedline.reader.feeding import HostBatch, Slot

_PRINTED_VALUES = 20


@runtime_checkable
class Dataset(Protocol):
    slots: list[Slot]

    def _batches(self, threads: int = 0) -> Generator[HostBatch, None, None]: ...


class FetchHandler:
    """Its `handler` gets the values of persistable variables, every `period_secs`."""

    def __init__(self, var_dict: Mapping[str, Variable], period_secs: float = 60) -> None:
        self.var_dict = var_dict
        self.period_secs = period_secs

    def handler(self, res_dict: dict[str, Any]) -> None:
        print(*(f"{key}[0]: {value[0]}" for key, value in res_dict.items() if value is not None))


class RunsDatasets(ABC):
    """The part of `Executor` that needs nothing of it but `run`."""

    @abstractmethod
    def run(
        self, program: Any, feed: Any, fetch_list: Any, *, scope: Scope | None, return_numpy: bool
    ) -> list[Any]:
        """Run `program` once."""

    def train_from_dataset(
        self,
        program: Any = None,
        dataset: Dataset | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool = False,
        fetch_list: Sequence[Variable | str] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: FetchHandler | None = None,
    ) -> None:
        """Run `program` on every batch, and print `fetch_list` every `print_period` batches.

        `thread` files are read at a time. `debug` prints where the time went.
        """
        if not isinstance(dataset, Dataset):
            raise TypeError(f"dataset must come from fluid.DatasetFactory, and is {dataset!r}.")
        fetches, titles = list(fetch_list or ()), list(fetch_info or ())
        if len(fetches) != len(titles) or (fetches and print_period < 1):
            raise ValueError(
                f"Got {len(fetches)} variables in fetch_list, {len(titles)} titles in fetch_info "
                f"and a print_period of {print_period}. Give each a title, and a period from 1 up."
            )
        program = getattr(program, "_program", program)  # Fluid runs it on one place
        began = handled = time.perf_counter()
        number, computing = 0, 0.0
        with closing(dataset._batches(thread)) as batches:
            for number, batch in enumerate(batches, 1):
                arrived = time.perf_counter()
                feed = as_feed(batch, dataset.slots)
                # Fetching in every step keeps to one plan, and finds a wrong name at once.
                values = self.run(program, feed, fetches, scope=scope, return_numpy=False)
                if fetches and number % print_period == 0:
                    _print(titles, values)
                if fetch_handler and arrived - handled >= fetch_handler.period_secs:
                    handled = arrived
                    _handle(fetch_handler, scope or global_scope())
                computing += time.perf_counter() - arrived
        if debug:
            waiting = time.perf_counter() - began - computing
            print(f"{number} batches: {computing:.3f} s computing, {waiting:.3f} s reading")

    # Fluid's differs only for parameter servers: it too runs an optimizer that is in the program.
    infer_from_dataset = train_from_dataset


def as_feed(batch: HostBatch, slots: Sequence[Slot]) -> dict[str, Any]:
    fields = zip(slots, batch.arrays, batch.lods or [()] * len(slots), strict=True)
    return {slot.name: LoDTensor(array, lod) if lod else array for slot, array, lod in fields}


def _print(titles: Sequence[str], values: Sequence[Any]) -> None:
    shown = (
        np.array2string(np.array(value).ravel(), threshold=_PRINTED_VALUES) for value in values
    )
    print("\t".join(f"{title} {text}" for title, text in zip(titles, shown, strict=True)))


def _handle(handler: FetchHandler, scope: Scope) -> None:
    tensors = {key: scope.find_var(var.name) for key, var in handler.var_dict.items()}
    handler.handler(
        {
            key: np.array(tensor) if tensor is not None and tensor._is_initialized() else None
            for key, tensor in tensors.items()
        }
    )
