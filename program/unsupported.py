"""The error for a name or a method of Paddle's that feedline does not have."""

from typing import TYPE_CHECKING


class UnsupportedName(AttributeError, NotImplementedError):
    """An AttributeError too, so that `hasattr` and `getattr` with a default still work."""


def unsupported(name: str, reason: str = "") -> UnsupportedName:
    return UnsupportedName(
        f"{name} is not supported by feedline{reason and ': '}{reason}. "
        "Run `feedline check PATH` to list all that a project uses and feedline lacks."
    )


class NamesWhatItLacks:
    """For the classes that stand in for Paddle's, which have more methods."""

    __slots__ = ()

    if not TYPE_CHECKING:  # or a misspelt attribute would pass the type checker

        def __getattr__(self, name):
            if name.startswith("__") or hasattr(type(self), name):
                return object.__getattribute__(self, name)  # a protocol, or a property's own error
            raise unsupported(f"{type(self).__name__}.{name}")
