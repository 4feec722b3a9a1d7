"""What a reader promises to deliver, and what it delivers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
LoD = tuple[tuple[int, ...], ...]  # offsets, outermost level first; () is none
State = dict[str, Any]


class SlotWarning(UserWarning):
    """A value was accepted as Fluid accepts it, though it is probably a mistake."""


@dataclass(frozen=True)
class Slot:
    """One field of a batch. A size of -1 in `shape` stands for any size."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    lod_level: int = 0
    strict: bool = True  # False where Fluid takes the declared sizes as a hint
    may_omit_batch: bool = False  # whether `shape` may turn out to be that of one sample
    fitted_when_fed: bool = False  # whether ready-made arrays are handed on as they are
    warned: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    def __str__(self) -> str:
        lod = f", lod_level {self.lod_level}" if self.lod_level else ""
        return f"{self.name!r} ({self.dtype} {list(self.shape)}{lod})"

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self.warned:
            self.warned[topic] = message
            warnings.warn(f"Slot {self} {message}", SlotWarning, stacklevel=2)


class HostBatch(NamedTuple):
    """A C-contiguous array for each slot, which nobody else writes to."""

    arrays: Sequence[NDArray[Any]]
    lods: Sequence[LoD] | None = None  # None when no field has one
    state: State | None = None  # a resumable source's position after this batch


class Misfit(ValueError):
    """A value does not fit its slot. The message says what was found; the catcher adds where."""

    def __init__(self, found: str, row: int | None = None) -> None:
        super().__init__(found)
        self.row = row
