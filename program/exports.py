"""Where Paddle keeps a layer, optimizer, initializer or metric, said at its definition."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=Callable[..., Any])

EXPORTS: dict[str, dict[str, Any]] = {}  # by module under `paddle.fluid`, then by name


def export(module: str, *names: str) -> Callable[[T], T]:
    """Offer a function or class in `paddle.fluid.<module>`, under `names` or else its own."""

    def register(value: T) -> T:
        EXPORTS.setdefault(module, {}).update(dict.fromkeys(names or [value.__name__], value))
        return value

    return register
