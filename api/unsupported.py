"""The error for a Paddle name that feedline does not have."""

from collections.abc import Callable
from typing import NoReturn


class UnsupportedName(AttributeError, NotImplementedError):
    """An AttributeError too, so that `hasattr` and `getattr` with a default still work."""


def unsupported_names(module: str) -> Callable[[str], NoReturn]:
    """A module-level `__getattr__` that names what was asked for."""

    def __getattr__(name: str) -> NoReturn:
        raise UnsupportedName(
            f"{module.removeprefix('feedline.')}.{name} is not supported by feedline. "
            "Run `feedline check PATH` to list all that a project uses and feedline lacks."
        )

    return __getattr__
