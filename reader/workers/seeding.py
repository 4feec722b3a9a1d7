"""The one way to seed a worker's global generators: `random`, `np.random` and torch's."""

import random
import sys
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from feedline.reader.imports import when_imported

T = TypeVar("T")


class GlobalSeeds(NamedTuple):
    """Seeded scripts repeat across releases, so how each caller chooses these must not change."""

    python: int  # for torch too
    numpy: int | list[int]

    def apply(self) -> None:
        """Importing a library only to seed it would slow every start."""
        random.seed(self.python)
        when_imported("numpy.random", self._seed_numpy)
        when_imported("torch", self._seed_torch)

    def call(self, function: Callable[[], T]) -> T:
        self.apply()
        return function()

    def _seed_numpy(self) -> None:
        sys.modules["numpy.random"].seed(self.numpy)

    def _seed_torch(self) -> None:
        sys.modules["torch"].default_generator.manual_seed(self.python)
