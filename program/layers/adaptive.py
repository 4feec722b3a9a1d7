"""Pooling to a given size."""

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply
from feedline.program.layers.windows import PerAxis, pooling
from feedline.program.ops.image.adaptive import AdaptiveMaxPool2d, AdaptiveMaxPool3d
from feedline.program.ops.image.pool import Pool2d
from feedline.program.ops.image.volumes import Pool3d

Pooled = Variable | tuple[Variable, Variable]


@export("layers.nn")
def adaptive_pool2d(
    input: Variable,
    pool_size: PerAxis,
    pool_type: str = "max",
    require_index: bool = False,
    name: str | None = None,
) -> Pooled:
    """`pool_size` is that of the result. The index is each maximum's place in its image."""
    return _pool(2, input, pool_size, pool_type, require_index, name)


@export("layers.nn")
def adaptive_pool3d(
    input: Variable,
    pool_size: PerAxis,
    pool_type: str = "max",
    require_index: bool = False,
    name: str | None = None,
) -> Pooled:
    return _pool(3, input, pool_size, pool_type, require_index, name)


def _pool(
    rank: int, x: Variable, size: PerAxis, kind: str, indexed: bool, name: str | None
) -> Pooled:
    attrs = pooling(kind, size, False, False, 0, rank)
    if kind == "avg":
        if indexed:
            raise ValueError("require_index needs pool_type='max'.")
        return apply((Pool2d if rank == 2 else Pool3d)(adaptive=True, **attrs), x, name=name)
    op = (AdaptiveMaxPool2d if rank == 2 else AdaptiveMaxPool3d)(ksize=attrs["ksize"])
    pooled: tuple[Variable, Variable] = Layer(op.type, name).apply(op, x)
    return pooled if indexed else pooled[0]
