"""Where Paddle keeps a layer, optimizer, initializer or metric, said at its definition."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=Callable[..., Any])

EXPORTS: dict[str, dict[str, Any]] = {}  # by module under `paddle.fluid`, then by name


def export(module: str, *names: str) -> Callable[[T], T]:
    """Offer a function or class in `paddle.fluid.<module>`, under `names` or else its own."""

    def register(value: T) -> T:
        offered = EXPORTS.setdefault(module, {})
        for name in names or [value.__name__]:
            if offered.setdefault(name, value).__module__ != value.__module__:
                raise ValueError(f"{offered[name].__module__} already exports {module}.{name}")
        return value

    return register
