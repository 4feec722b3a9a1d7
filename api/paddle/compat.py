"""`paddle.compat`: what let a script run on both Python 2 and Python 3."""

import math
from collections.abc import Callable
from typing import Any

from feedline.unsupported import unsupported_names

__all__ = ["floor_division", "get_exception_message", "long_type", "round", "to_bytes", "to_text"]

int_type = long_type = int


def to_text(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Decode bytes, or those that a list, set or dict holds directly."""
    return _convert(obj, lambda x: x.decode(encoding) if isinstance(x, bytes) else x, inplace)


def to_bytes(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Encode a string, or those that a list, set or dict holds directly."""
    return _convert(obj, lambda x: x.encode(encoding) if isinstance(x, str) else x, inplace)


def _convert(obj: Any, convert: Callable[[Any], Any], inplace: bool) -> Any:
    new: Any
    if isinstance(obj, dict):
        new = {convert(key): convert(value) for key, value in obj.items()}
    elif isinstance(obj, list | set):
        new = (list if isinstance(obj, list) else set)(map(convert, obj))
    else:
        return convert(obj)
    if not inplace:
        return new
    obj.clear()
    (obj.extend if isinstance(obj, list) else obj.update)(new)
    return obj


def round(x: float, d: int = 0) -> float:
    """Halves go away from zero, as in Python 2."""
    return math.copysign(math.floor(abs(x) * 10**d + 0.5) / 10**d, x)


def floor_division(x: Any, y: Any) -> Any:
    return x // y


def get_exception_message(exc: BaseException) -> str:
    return str(exc)


__getattr__ = unsupported_names(__name__)
