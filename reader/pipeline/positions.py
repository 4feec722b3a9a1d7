"""Checks on the parts of a saved position."""

import reprlib
from collections.abc import Sequence
from typing import Any

LARGEST = (1 << 62) - 1  # sums of two still fit NumPy's indices


def damaged(reason: str) -> ValueError:
    return ValueError(
        f"This state is damaged: {reason}.\n"
        "  Fix: pass what the pipeline's get_state() returned, unchanged."
    )


def expect(holds: object, what: str, found: Any) -> None:
    if not holds:
        raise damaged(f"expected {what}, not {reprlib.repr(found)}")


def fields(position: Any, count: int | None = None) -> Sequence[Any]:
    fits = type(position) in (list, tuple) and count in (None, len(position))
    expect(fits, "a list" if count is None else f"a list of {count}", position)
    return tuple(position)


def number(position: Any, least: int = 0, most: int | float | None = None) -> int:
    most = LARGEST if most is None else min(most, LARGEST)
    fits = type(position) is int and least <= position <= most
    expect(fits, f"a whole number from {least}{f' to {most}' * (most < LARGEST)}", position)
    return int(position)


def flag(position: Any) -> None:
    expect(type(position) is bool, "true or false", position)


def numbered(count: Any, before: Any) -> None:
    """`before` is an input's position after `count` elements, so only none go with None."""
    expect((number(count) == 0) == (before is None), f"a position after {count} elements", before)
