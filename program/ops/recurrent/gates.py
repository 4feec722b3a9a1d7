"""What the gated ops share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from feedline.program.ops.base import Array, Spec, agree, require_floats
from feedline.program.ops.math import same_dtype


class Squash(NamedTuple):
    """An activation, and its slope in terms of its result."""

    of: Callable[[Any, Array], Array]
    slope: Callable[[Array], Array]


SQUASHES = {  # in the order of the numbers that gru_unit knows them by
    "identity": Squash(lambda xp, x: x, lambda y: 1),
    "sigmoid": Squash(lambda xp, x: 1 / (1 + xp.exp(-x)), lambda y: y * (1 - y)),
    "tanh": Squash(lambda xp, x: xp.tanh(x), lambda y: 1 - y * y),
    "relu": Squash(lambda xp, x: xp.maximum(x, 0), lambda y: y > 0),
}


def require_activations(*names: str) -> None:
    for name in names:
        if name not in SQUASHES:
            raise ValueError(f"an activation is one of {list(SQUASHES)}, not {name!r}")


def require_shapes(**wanted: tuple[Spec | None, Sequence[int]]) -> None:
    """Check that the inputs which are given are floats of one dtype, and have these shapes."""
    given = {name: (spec, shape) for name, (spec, shape) in wanted.items() if spec is not None}
    require_floats(*(spec for spec, _ in given.values()))
    same_dtype(*(spec for spec, _ in given.values()))
    for name, (spec, shape) in given.items():
        if not agree(spec.shape, shape):
            raise ValueError(f"{name} must have shape {list(shape)}, not {list(spec.shape)}")


def blocks(x: Array, count: int) -> list[Array]:
    """Views of equal runs of the last axis."""
    size = x.shape[-1] // count
    return [x[..., at * size : (at + 1) * size] for at in range(count)]


def store(targets: Sequence[Array], *values: Array) -> None:
    for target, value in zip(targets, values, strict=True):
        target[...] = value
