"""Values to bytes and back, with large arrays kept apart so that they are copied only once.

NumPy and torch are looked up, never imported: a worker that needs neither starts much sooner.
"""

import io
import marshal
import os
import pickle
import sys
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from feedline.reader.workers.sharing import Sharing

_APART_FROM_BYTES = 16 * 1024

# Classes that cannot be imported, such as a script's own, go to a worker by value and come back
# by token. Sent back by value, they would overwrite the methods of the parent's class with copies.
Token = tuple[int, int]
_classes: weakref.WeakValueDictionary[Token, type] = weakref.WeakValueDictionary()


class Codec:
    """Remembers which classes both ends of one connection have."""

    def __init__(self, *, in_worker: bool = False) -> None:
        self.in_worker = in_worker
        self.shared_classes: dict[type, Token] = {}

    def encode(self, value: object, sharing: Sharing | None = None) -> list[memoryview]:
        """The pickle, then its large buffers. These are views: copy them before `value` changes."""
        apart: list[memoryview] = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            view = buffer.raw()
            if view.nbytes >= _APART_FROM_BYTES:
                apart.append(view)
            return view.nbytes < _APART_FROM_BYTES

        return [memoryview(self.dump(value, keep_inline, sharing)), *apart]

    def dump(
        self,
        value: object,
        keep_inline: Callable[[pickle.PickleBuffer], bool] | None = None,
        sharing: Sharing | None = None,
    ) -> bytes:
        file = io.BytesIO()
        pickler = _Pickler(file, protocol=5, buffer_callback=keep_inline)
        pickler.codec, pickler.sharing, pickler.by_value = self, sharing, {}
        pickler.dump((value, pickler.by_value))  # the first fills the second as it is pickled
        if pickler.by_value and not self.in_worker:
            self._share(pickler.by_value)
        return file.getvalue()

    def decode(self, parts: Sequence[memoryview]) -> Any:
        value, by_value = pickle.loads(parts[0], buffers=parts[1:])
        if by_value and self.in_worker:
            self._share(by_value)
        return value

    def _share(self, classes: dict[Token, type]) -> None:
        _classes.update(classes)
        self.shared_classes.update({kind: token for token, kind in classes.items()})


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    codec: Codec
    sharing: Sharing | None
    by_value: dict[Token, type]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, type):
            return self._reduce_class(value)
        if kind is FunctionType:
            # A function among the results is a mistake, unless it is a method of a local class.
            if self.codec.in_worker and not self.by_value:
                return NotImplemented
            return super().reducer_override(value)
        if kind is CodeType:  # cloudpickle may drop the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if self.sharing and (shared := self.sharing.reduce(value)) is not NotImplemented:
            return shared
        if kind.__name__ == "Tensor" and kind.__module__ == "torch":
            return _reduce_tensor(value)
        return NotImplemented

    def _reduce_class(self, kind: type) -> Any:
        if kind in self.codec.shared_classes:
            return _shared_class, (self.codec.shared_classes[kind],)
        reduced = super().reducer_override(kind)
        if reduced is not NotImplemented and kind.__module__ != "builtins":
            self.by_value[os.getpid(), id(kind)] = kind
        return reduced


def _shared_class(token: Token) -> type:
    return _classes[token]


def _reduce_tensor(tensor: Any) -> Any:
    """torch pickles the whole storage behind a view, and in line; an array does neither."""
    torch = sys.modules["torch"]
    if tensor.requires_grad or tensor.is_quantized or tensor.is_nested:
        return NotImplemented
    # NumPy lacks bfloat16 and the 8-bit floats, so their bits travel as integers.
    narrow = tensor.is_floating_point() and {1: torch.uint8, 2: torch.int16}.get(tensor.itemsize)
    try:
        array = (tensor.view(narrow) if narrow else tensor).numpy()
    except (TypeError, RuntimeError):  # on a device, or sparse
        return NotImplemented
    return _tensor_from, (array, tensor.dtype if narrow else None)


def _tensor_from(array: Any, dtype: Any) -> Any:
    import torch

    tensor = torch.from_numpy(array)
    return tensor if dtype is None else tensor.view(dtype)
