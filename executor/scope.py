"""Where persistable variables keep their values between runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.devices import Array, Device
from feedline.executor.places import Place
from feedline.executor.stamps import note_written
from feedline.executor.tensor import LoDTensor, as_numbers
from feedline.program.dtypes import DType
from feedline.program.unsupported import NamesWhatItLacks
from feedline.reader.exact import first_changed


class StoredTensor(LoDTensor):
    """A variable's value. Steps update its memory in place, so that is kept where possible."""

    same_on_all_ranks = False  # until something other than a joint step writes to it
    ready_on: Device | None = None  # its device, once a program or a checkpoint has fixed its dtype

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def get_tensor(self) -> "StoredTensor":
        """Fluid puts a variable object between a scope and a tensor. Here they are one."""
        return self

    def set(self, array: Any, place: Place | None = None, zero_copy: bool = False) -> None:
        """Take a copy of `array`. A program's variable keeps its dtype, which must hold it."""
        values = as_numbers(array)
        if self.ready_on:
            dtype = self.array.dtype
            if not values.ndim and self.array.size == 1:
                values = values.reshape(self.array.shape)
            if values.dtype.kind == dtype.kind == "f" and not hasattr(array, "__array__"):
                values = values.astype(dtype)  # Python's floats are rounded, as in a feed
            values = self._exactly(values, dtype)
        self.store(values, place, bool(self.ready_on))

    def store(self, values: NDArray[Any], place: Place | None, typed: bool = True) -> None:
        """Take a copy of `values`, with their dtype. `place` is for a variable's first value."""
        if self.array is None:
            super().set(values, place)
        else:
            self.assign(self.device.upload(values), self.device)
        self.host, self.same_on_all_ranks = None, False
        self.ready_on = self.device if typed else None

    def settle(self, dtype: DType) -> None:
        """Take the dtype that a program declares, for a value that was set without one."""
        if not self.ready_on and self.array.dtype != dtype:
            self.store(self._exactly(np.asarray(self), dtype), None)
        self.ready_on = self.device

    def _exactly(self, values: NDArray[Any], dtype: DType) -> NDArray[Any]:
        if values.dtype != dtype and (at := first_changed(values, dtype)) is not None:
            raise ValueError(
                f"Variable {self.name!r} is {dtype}, which cannot hold the {values.dtype} value "
                f"{values.item(at)!r} exactly.\n"
                f"  Fix: give its set() array.astype('{dtype}'), if the values may be rounded."
            )
        return values.astype(dtype, copy=False)

    def assign(self, array: Array, device: Device, owner: Device | None = None) -> None:
        """Live on `device`, with the values of an array that lives there too, or on `owner`."""
        held = self.array if device is self.device else None
        if held is None or (held.shape, held.dtype) != (array.shape, array.dtype):
            with device.active():
                self.array, self.device = device.xp.empty(array.shape, array.dtype), device
        device.write(self.array, array, owner or device)
        note_written([self.array])
        self.ready_on = device

    def move_to(self, device: Device) -> None:
        if device is not self.device:
            self.array, self.device = device.upload(self.device.download(self.array)), device
            self.ready_on = self.ready_on and device


class Scope(NamesWhatItLacks):
    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent
        self._tensors: dict[str, StoredTensor] = {}

    def var(self, name: str) -> StoredTensor:
        """This scope's own variable of that name, made if need be."""
        if name not in self._tensors:
            self._tensors[name] = StoredTensor(name)
        return self._tensors[name]

    def find_var(self, name: str) -> StoredTensor | None:
        """The variable of that name in this scope or the nearest above it."""
        if name in self._tensors or self.parent is None:
            return self._tensors.get(name)
        return self.parent.find_var(name)

    def find_vars(self, names: Iterable[str]) -> list[Any]:
        return list(map(self.find_var if self.parent else self._tensors.get, names))

    def new_scope(self) -> "Scope":
        return Scope(self)

    def drop_kids(self) -> None:
        """Child scopes are freed as soon as nothing refers to them."""


_current = Scope()


def global_scope() -> Scope:
    return _current


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global scope inside the block."""
    global _current
    if not isinstance(scope, Scope):
        raise TypeError(f"scope_guard takes a fluid.Scope(), not {scope!r}.")
    previous, _current = _current, scope
    try:
        yield
    finally:
        _current = previous
