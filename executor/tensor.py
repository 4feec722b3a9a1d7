"""Fluid's container for an array on some place, with the offsets of the sequences in it."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.devices import Array, Device
from feedline.executor.fetched import Fetched
from feedline.executor.opening import open_device
from feedline.executor.places import CPUPlace, Place
from feedline.executor.stamps import note_lent
from feedline.program.dtypes import VarType, var_type
from feedline.program.unsupported import NamesWhatItLacks
from feedline.reader.exact import check_integers_kept
from feedline.reader.feeding import LoD, Slot

Levels = Sequence[Sequence[int]]


class LoDTensor(NamesWhatItLacks):
    """An `array` that lives on `device`."""

    epoch: object = None  # the same for all tensors of one pass over an iterable loader
    source: tuple[str, int, Slot] | None = None  # that loader's name, the batch's number, the slot

    def __init__(
        self,
        array: Array = None,
        lod: Levels = (),
        device: Device | None = None,
        host: NDArray[Any] | None = None,
    ) -> None:
        if isinstance(array, list):  # Fluid's own form: LoDTensor(lengths)
            array, lod = None, _offsets(array)
        self.array = array
        self.offsets: LoD = tuple(map(tuple, lod))
        self.device = device or open_device(CPUPlace())
        self.host = host  # the same values, kept to check labels without waiting for a GPU

    def set(self, array: Any, place: Place | None = None, zero_copy: bool = False) -> None:
        """Take a copy of `array`."""
        values, self.source = as_numbers(array), None
        self.device = self.device if place is None else open_device(place)
        self.array = self.device.upload(values)
        on_gpu = not isinstance(self.device.place, CPUPlace)
        self.host = values.copy() if on_gpu and values.dtype.kind in "iu" else None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy, unless `copy=False` asks for the memory itself and that is on the host."""
        if self.array is None:
            raise RuntimeError(
                "This tensor has no value yet. Run the startup program first, or call its set()."
            )
        shared = copy is False and self.device.xp is np
        if shared:
            note_lent(self.array)
        values = self.array if shared else self.device.download(self.array)
        return np.asarray(values, dtype).view(Fetched)

    def __float__(self) -> float:
        """So that dropping `np.array` mends `float(np.array(loss))`, which NumPy 2.4 refuses."""
        return float(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def shape(self) -> list[int]:
        return [0] if self.array is None else list(self.array.shape)

    _get_dims = shape

    def _get_float_element(self, index: int) -> float:
        return float(self.__array__(copy=False).flat[index])

    def _dtype(self) -> VarType:
        return var_type(np.dtype("float32") if self.array is None else self.array.dtype)

    def _is_initialized(self) -> bool:
        return self.array is not None

    def _place(self) -> Place:
        return self.device.place

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self.offsets]

    def set_lod(self, lod: Levels) -> None:
        offsets = tuple(tuple(map(int, level)) for level in lod)
        if not _nests(offsets):
            raise ValueError(
                f"{lod!r} is not a valid LoD: each level must rise from 0 and end at the number "
                "of sequences in the next."
            )
        self.offsets = offsets

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [[end - start for start, end in pairwise(level)] for level in self.offsets]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Levels) -> None:
        self.set_lod(_offsets(recursive_sequence_lengths))

    def has_valid_recursive_sequence_lengths(self) -> bool:
        return not self.offsets or (
            _nests(self.offsets) and self.offsets[-1][-1] == self.shape()[0]
        )

    def __repr__(self) -> str:
        values = "empty" if self.array is None else np.array(self)
        return f"LoDTensor(lod={self.lod()}, place={self.device.place}, data={values})"


class LoDTensorArray(list[LoDTensor]):
    """What a tensor array is fetched as."""


def as_numbers(values: Any) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"A tensor holds numbers, not {array.dtype} values.")
    check_integers_kept(values, array)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def create_lod_tensor(data: Any, recursive_seq_lens: Levels, place: Place) -> LoDTensor:
    """From an array or tensor of all rows, or from a list of sequences of numbers."""
    if isinstance(data, list):
        if [lengths := [len(sequence) for sequence in data]] != list(map(list, recursive_seq_lens)):
            raise ValueError(f"The sequences have lengths {lengths}, not {recursive_seq_lens}.")
        data = np.array([item for sequence in data for item in sequence])[..., None]
    tensor = LoDTensor()
    tensor.set(data, place)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    if not tensor.has_valid_recursive_sequence_lengths():
        raise ValueError(
            f"The lengths {recursive_seq_lens} do not add up to the {tensor.shape()[0]} rows given."
        )
    return tensor


def _offsets(lengths: Levels) -> LoD:
    return tuple(tuple(accumulate(map(int, level), initial=0)) for level in lengths)


def _nests(lod: LoD) -> bool:
    rising = all(level[:1] == (0,) and list(level) == sorted(level) for level in lod)
    return rising and all(outer[-1] == len(inner) - 1 for outer, inner in pairwise(lod))
