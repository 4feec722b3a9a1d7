"""Pickles of arrays and plain containers, such as `.pdparams`. Reading one never runs its code."""

import io
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from feedline.program.formats.errors import CheckpointError


def dump_arrays(arrays: Mapping[str, NDArray[Any]], file: BinaryIO) -> None:
    """Write a dict of arrays that any version of Python and NumPy can read."""
    _PortablePickler(file, protocol=2).dump(dict(arrays))


def load_plain(content: bytes, origin: str) -> Any:
    """Rebuild numeric arrays and plain containers. All else raises CheckpointError."""
    try:
        _check_claimed_sizes(content)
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
    return values.astype(values.dtype.newbyteorder("="), order="C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: Any, order: str) -> _Array:
    array = _Array()
    array.value = _array(content, dtype, shape, order)
    return array


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, content: _array(content, dtype, ())[()],
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, codec: str.encode(text, "latin1"),  # protocol 2's bytes
    "__builtin__.bytes": lambda: b"",
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise ValueError(f"it would call {module}.{name}")
        return lambda *arguments: stand_in(*arguments)  # a pickle may alter what it is given


def _check_claimed_sizes(content: bytes) -> None:
    """The unpickler allocates what a length or an index claims; this scan only reads."""
    for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > count:
            raise ValueError(f"it numbers an object {argument:,} after only {count:,} steps")


def _resolve(value: Any, done: dict[int, Any]) -> Any:
    """Swap the stand-ins for their arrays. `done` keeps shared parts from multiplying."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return value
    if id(value) not in done:
        if isinstance(value, _Array):
            done[id(value)] = value.value
        elif isinstance(value, dict):
            done[id(value)] = {_resolve(k, done): _resolve(v, done) for k, v in dict.items(value)}
        elif isinstance(value, list | tuple | set | frozenset):
            done[id(value)] = type(value)(_resolve(item, done) for item in value)
        else:
            raise ValueError(f"it holds a {type(value).__name__}")
    return done[id(value)]
