"""Walk values nested in tuples, lists, dicts and namedtuples. Anything else is a leaf."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def map_leaves(fn: Callable[[Any], Any], value: Any) -> Any:
    """Return `value` with `fn` applied to each leaf."""
    if isinstance(value, (tuple, list)):
        return rebuild(value, [map_leaves(fn, child) for child in value])
    if isinstance(value, Mapping):
        return {key: map_leaves(fn, child) for key, child in value.items()}
    return fn(value)


def flatten(value: Any) -> list[Any]:
    """Return the leaves of `value`, in the order that `map_leaves` visits them."""
    leaves: list[Any] = []
    map_leaves(leaves.append, value)
    return leaves


def rebuild(like: Any, children: Iterable[Any]) -> Any:
    """Return a container of the same kind as `like` that holds `children`."""
    if isinstance(like, tuple):
        return like._make(children) if hasattr(like, "_make") else tuple(children)
    if isinstance(like, Mapping):
        return dict(zip(like, children, strict=True))
    return list(children)
