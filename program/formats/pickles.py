"""Pickles of arrays and plain containers, such as `.pdparams`. Reading one never runs its code."""

import io
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from feedline.program.formats.errors import CheckpointError
from feedline.program.formats.pickle_limits import check_depth, check_limits
from feedline.program.formats.tensors import check_booleans


def dump_arrays(arrays: Mapping[str, NDArray[Any]], file: BinaryIO) -> None:
    """Write a dict of arrays that any version of Python and NumPy can read."""
    _PortablePickler(file, protocol=2).dump(dict(arrays))


def load_plain(content: bytes, origin: str) -> Any:
    """Rebuild numeric arrays and plain containers. All else raises CheckpointError."""
    try:
        check_limits(content)
        return _resolve(_PlainUnpickler(io.BytesIO(content), encoding="latin1").load(), {})
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise CheckpointError(
            f"{origin} is not a pickle of plain arrays: {error}.\n"
            "  Fix: use an intact copy, which holds only arrays, numbers, strings and containers."
        ) from error


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return NotImplemented
        # NumPy 2 would name its own `numpy._core`, which NumPy 1 lacks.
        return np.ndarray, ((0,), "b"), (1, value.shape, value.dtype, False, value.tobytes())


# NumPy's own constructors trust their arguments: they can be made to allocate without bound, or
# to take bytes for pointers. So a pickle gets to call only the stand-ins below.


class _Dtype:
    def __init__(self, code: str, *flags: object) -> None:
        if not re.fullmatch(r"[biufc]\d{1,2}", code):
            raise ValueError(f"it holds values of the non-numeric type {code!r}")
        self.value = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[1] not in ("<", ">", "=", "|"):
            raise ValueError("it holds a dtype with no known byte order")
        self.value = self.value.newbyteorder(state[1])


class _Array:
    value: NDArray[Any]

    def __init__(self, *placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran_order, content = state[-4:]
        self.value = _array(content, dtype, shape, "F" if fortran_order else "C")


def _array(content: bytes | str, dtype: _Dtype, shape: Any, order: Any = "C") -> NDArray[Any]:
    raw = content.encode("latin1") if isinstance(content, str) else content  # Python 2 wrote str
    values = np.frombuffer(raw, dtype.value).reshape(shape, order=order)
    if values.shape != shape:
        raise ValueError(f"it gives an array of shape {values.shape} another")
    check_booleans(values)
    return values.astype(values.dtype.newbyteorder("="), order="C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: Any, order: str) -> _Array:
    array = _Array()
    array.value = _array(content, dtype, shape, order)
    return array


def _ordered_dict(pairs: Any = ()) -> dict[Any, Any]:
    """Python 2 passes the items. Python 3 sets them afterwards, where the limits count them."""
    if any(isinstance(key, tuple) for key, _ in pairs):
        raise ValueError("it makes an OrderedDict with tuples for keys")
    return OrderedDict(pairs)


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, content: _array(content, dtype, ())[()],
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": _ordered_dict,
    "_codecs.encode": lambda text, codec: str.encode(text, "latin1"),  # protocol 2's bytes
    "__builtin__.bytes": lambda: b"",
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise ValueError(f"it would call {module}.{name}")
        return lambda *arguments: stand_in(*arguments)  # a pickle may alter what it is given


def _resolve(value: Any, done: dict[int, Any], depth: int = 0) -> Any:
    """Swap the stand-ins for their arrays. `done` keeps shared parts from multiplying."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return value
    if id(value) not in done:
        check_depth(depth)  # a list may have grown after it was put in another, or hold itself
        part = partial(_resolve, done=done, depth=depth + 1)
        if isinstance(value, _Array):
            done[id(value)] = value.value
        elif isinstance(value, dict):
            done[id(value)] = {part(key): part(item) for key, item in dict.items(value)}
        elif isinstance(value, list | tuple | set | frozenset):
            done[id(value)] = type(value)(map(part, value))
        else:
            raise ValueError(f"it holds a {type(value).__name__}")
    return done[id(value)]
