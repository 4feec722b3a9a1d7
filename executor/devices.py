"""The narrow seam between the executor and the memory that it computes in."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from feedline.executor.places import Place

if TYPE_CHECKING:
    from feedline.executor.tape.ir import Linked, Tape
    from feedline.executor.tape.memory import Arena
    from feedline.reader.feeding import LoD

Array = Any  # a NumPy or a CuPy array


class DeviceBatch(NamedTuple):
    """One batch, ready for a step on one device."""

    arrays: Sequence[Array]
    lods: "Sequence[LoD] | None"  # None when no field has one
    host: Sequence[NDArray[Any] | None]  # the integer fields at least, to check labels and ids


class BatchSource(Protocol):
    """A reader's batches as they reach a fixed list of devices."""

    def take(self) -> list[DeviceBatch]:
        """The next batch for each device, in order; fewer if the epoch ends within the round.

        Raises what `FeedReader.take` raises, so the list is never empty.
        """

    def release(self) -> None:
        """Every use of the batches last taken has been issued; their memory may be refilled."""


class Device(Protocol):
    place: Place
    xp: Any  # numpy or cupy
    arena: "Arena"

    @property
    def is_native(self) -> bool:
        """Whether `link` compiles for the host, and so takes convolutions as they are."""

    def active(self) -> AbstractContextManager[object]:
        """Make this the device, and its compute stream the stream, that `xp` calls go to."""

    def upload(self, host: NDArray[Any]) -> Array:
        """A new C-contiguous copy on this device. `host` may be rewritten on return."""

    def adopt(self, array: Array) -> Array:
        """Make the user's own `xp` array safe to compute on: order our stream behind theirs."""

    def download(self, array: Array) -> NDArray[Any]:
        """A new C-contiguous host copy, taken after all work issued so far."""

    def write(self, target: Array, source: Array, owner: "Device") -> None:
        """Copy `source`, which lives on `owner`, to `target`, in order with both devices' work."""

    def uniform(self, out: Array) -> None:
        """Fill a contiguous float32 array with fresh draws from [0, 1)."""

    def link(self, tape: "Tape") -> "Linked":
        """The function that runs the tape once, at any sizes, while this device is active."""

    def synchronize(self) -> None:
        """Wait for all work issued so far."""
