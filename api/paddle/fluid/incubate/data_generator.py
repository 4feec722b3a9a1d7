"""Base classes for the pipe commands that turn raw lines into lines of slots.

A command starts once for each file, so this module imports nothing slow.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from feedline.unsupported import unsupported_names

__all__ = ["DataGenerator", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator"]

Sample = Iterable[tuple[str, Sequence[Any]]]  # each slot's name and values
Samples = Callable[[], Iterable[Sample | None]]


class DataGenerator:
    """Override `generate_sample`, and perhaps `generate_batch`."""

    batch_size_ = 32
    _names: list[str] | None = None  # of the first sample's slots

    def set_batch(self, batch_size: int) -> None:
        """How many samples `generate_batch` gets at a time."""
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Samples:
        """A generator function of the samples in `line`, each as [(name, [value, ...]), ...]."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample(line).")

    def generate_batch(self, samples: list[Sample]) -> Callable[[], Iterable[Sample]]:
        return lambda: samples

    def run_from_stdin(self) -> None:
        self._write(self._samples_of(sys.stdin))

    def run_from_memory(self) -> None:
        self._write(self.generate_sample(None)())

    def _samples_of(self, lines: Iterable[str]) -> Iterator[Sample | None]:
        for number, line in enumerate(lines, 1):
            try:
                yield from self.generate_sample(line)()
            except Exception as error:
                error.add_note(f"This happened on line {number} of the input: {line[:80]!r}")
                raise

    def _write(self, samples: Iterable[Sample | None]) -> None:
        kept = (sample for sample in samples if sample is not None)
        while batch := list(islice(kept, self.batch_size_)):
            sys.stdout.write("".join(map(self._gen_str, self.generate_batch(batch)())))

    def _gen_str(self, line: Sample) -> str:
        names: list[str] = []
        words: list[Any] = []
        for name, values in line:
            if not hasattr(values, "__len__") or not len(values):
                raise ValueError(
                    f"Slot {name!r} needs a list of one or more values, not {values!r}. Pad an "
                    "empty slot in generate_sample."
                )
            names.append(name)
            words.append(len(values))
            words.extend(values)
        self._check_names(names)
        return " ".join(map(str, words)) + "\n"

    def _check_names(self, names: list[str]) -> None:
        """Fluid compares the names only for numbers."""


class MultiSlotStringDataGenerator(DataGenerator):
    """For values that are still strings."""


class MultiSlotDataGenerator(DataGenerator):
    """For values that are numbers."""

    def _check_names(self, names: list[str]) -> None:
        self._names = self._names or names
        if names != self._names:
            raise ValueError(
                f"A sample has the slots {names}, but the first had {self._names}. Yield the same "
                "slots in the same order for every sample."
            )


__getattr__ = unsupported_names(__name__)
