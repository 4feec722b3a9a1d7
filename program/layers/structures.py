"""Nested lists, tuples and dicts of variables, as loops and recurrent cells carry them."""

from collections.abc import Callable, Iterable
from typing import Any

from feedline.program.exports import export


@export("layers.utils")
def is_sequence(seq: Any) -> bool:
    return isinstance(seq, list | tuple | dict)


def _children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


@export("layers.utils")
def flatten(nest: Any) -> list[Any]:
    """The leaves, in order. Those of a dict go by its sorted keys."""
    if not is_sequence(nest):
        return [nest]
    return [leaf for child in _children(nest) for leaf in flatten(child)]


@export("layers.utils")
def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    leaves = list(flat_sequence)
    if len(leaves) != (count := len(flatten(structure))):
        raise ValueError(f"{structure!r} takes {count} values, not {len(leaves)}.")
    remaining = iter(leaves)

    def rebuild(nest: Any) -> Any:
        if not is_sequence(nest):
            return next(remaining)
        children = [rebuild(child) for child in _children(nest)]
        if isinstance(nest, dict):
            by_key = dict(zip(sorted(nest), children, strict=True))
            return type(nest)((key, by_key[key]) for key in nest)
        return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)

    return rebuild(structure)


@export("layers.utils")
def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """`func` of the corresponding leaves, nested as the first structure is."""
    leaves = zip(*map(flatten, structure), strict=False)
    return pack_sequence_as(structure[0], [func(*each) for each in leaves])


@export("layers.utils")
def hold_mutable_vars(structure: Any) -> bool:
    """Whether it is nested more than one deep."""
    return any(map(is_sequence, structure))


@export("layers.utils")
def copy_mutable_vars(structure: Any) -> Any:
    """The same leaves in new containers."""
    return pack_sequence_as(structure, flatten(structure))


@export("layers.utils")
def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    differ = f"{nest1!r} and {nest2!r} are not nested alike."
    if is_sequence(nest1) != is_sequence(nest2):
        raise ValueError(differ)
    if not is_sequence(nest1):
        return
    if check_types and type(nest1) is not type(nest2):
        raise TypeError(differ)
    both_dicts = isinstance(nest1, dict) and isinstance(nest2, dict)
    if len(nest1) != len(nest2) or (both_dicts and nest1.keys() != nest2.keys()):
        raise ValueError(differ)
    for first, second in zip(_children(nest1), _children(nest2), strict=True):
        assert_same_structure(first, second, check_types)


@export("layers.utils")
def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """An argument that is one number for all of `n` axes, or a number for each."""
    values = list(value) if isinstance(value, Iterable) else [value] * n
    try:
        if len([dtype(each) for each in values]) == n:
            return values
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be one {dtype.__name__} or {n} of them, not {value!r}.")
