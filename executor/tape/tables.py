"""Host tables, such as the offsets of sequences, and work on them that every replay repeats."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from feedline.executor.tape.numbers import Number, Real, source
from feedline.executor.tape.sizes import Int, polynomial, symbol
from feedline.executor.tape.symbols import NotTraceable, Symbols
from feedline.executor.tape.views import Shape


class HostTable(NamedTuple):
    """Marks an input or an output of a recording as a table rather than an array of the device."""

    array: NDArray[Any]


class Table:
    """The stand-in for a host table, which is the variable `source` of the host's lines."""

    def __init__(self, source: str, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.source, self.shape, self.dtype, self.ndim = source, shape, dtype, len(shape)

    @property
    def size(self) -> Int:
        return self.shape[0] * int(np.prod(self.shape[1:])) if self.shape else 1

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        self._needs_values()

    def _needs_values(self, *_: object, **__: object) -> NoReturn:
        raise NotTraceable("a kernel read a host table outside Machine.derive")

    __array__ = __array_ufunc__ = __bool__ = __getitem__ = __iter__ = _needs_values
    __add__ = __sub__ = __mul__ = __radd__ = __rsub__ = __rmul__ = __neg__ = _needs_values
    __lt__ = __le__ = __gt__ = __ge__ = __floordiv__ = __truediv__ = __mod__ = _needs_values


def shared_size(symbols: Symbols, text: str, or_new: bool) -> Int:
    """An input's size that equals the int `text`, under a guard; else a new one or a constant."""
    value = symbols.evaluate(text)
    known = symbols.input_sizes.get(value) if or_new or value > 1 else None
    if known is None and or_new:
        known = symbols.input_sizes[value] = symbols.define(text)
    else:
        symbols.decide(f"{text} == {value if known is None else f's{known}'}")
    return value if known is None else polynomial(symbols, [((known,), 1)])


def input_shape(symbols: Symbols, name: str, varying: Collection[int]) -> Shape:
    """The shape of the array that lines call `name`, with all that does not vary guarded."""
    example = symbols.examples[name]
    kind = f"{name}.dtype == {symbols.name(example.dtype)}"
    if not varying:
        symbols.decide(f"{kind} and {name}.shape == {example.shape}")
        return tuple(example.shape)
    fixed = [f"{name}.shape[{a}] == {n}" for a, n in enumerate(example.shape) if a not in varying]
    symbols.decide(" and ".join([kind, f"{name}.ndim == {example.ndim}", *fixed]))
    return tuple(
        shared_size(symbols, f"{name}.shape[{axis}]", or_new=True) if axis in varying else size
        for axis, size in enumerate(example.shape)
    )


def derive(
    symbols: Symbols, function: Callable[..., Any], args: Sequence[Any], fixed: bool = False
) -> Any:
    """`Machine.derive`. Equal calls share their result."""
    if not any(map(_varies, args)):
        return function(*args)
    call = f"{symbols.name(function)}({', '.join(_source(symbols, arg) for arg in args)})"
    if (call, fixed) not in symbols.derived:
        symbols.assign(name := f"d{len(symbols.lines)}", call)
        symbols.derived[call, fixed] = _stand_in(symbols, name, fixed)
    return symbols.derived[call, fixed]


def _varies(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_varies, value))
    return isinstance(value, Table | Number)


def _source(symbols: Symbols, value: Any) -> str:
    if isinstance(value, Number) and value.rows is not None:
        raise NotTraceable("host work depends on the iteration of a loop")
    if isinstance(value, Table | Number):
        return value.source
    if type(value) is int:
        return source(value)
    if type(value) not in (tuple, list) and not _varies(value):
        return symbols.name(value)
    parts = "".join(f"{_source(symbols, part)}, " for part in value)
    if hasattr(value, "_fields"):
        return f"{symbols.name(type(value))}({parts})"
    return f"({parts})" if isinstance(value, tuple) else f"[{parts}]"


def _stand_in(symbols: Symbols, text: str, fixed: bool) -> Any:
    value = symbols.evaluate(text)
    if isinstance(value, tuple | list):
        symbols.decide(f"len({text}) == {len(value)}")
        parts = [_stand_in(symbols, f"{text}[{at}]", fixed) for at in range(len(value))]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if isinstance(value, np.ndarray):
        kind = f"{text}.dtype == {symbols.name(value.dtype)} and {text}.ndim == {value.ndim}"
        symbols.decide(f"{kind} and {text}.shape[1:] == {value.shape[1:]}")
        rows = [_stand_in(symbols, f"len({text})", fixed)] if value.ndim else []
        return Table(text, (*rows, *value.shape[1:]), value.dtype)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        text = f"int({text})"
        return shared_size(symbols, text, or_new=False) if fixed else symbol(symbols, text)
    if isinstance(value, float | np.floating):
        return Real(symbols, f"float({text})", None)
    symbols.decide(f"{text} is None" if value is None else f"{text} == {symbols.name(value)}")
    return value
