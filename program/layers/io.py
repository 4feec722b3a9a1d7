"""A program's inputs: variables that are fed, or filled by a reader."""

from collections.abc import Iterable, Sequence

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, VarType
from feedline.program.exports import export
from feedline.program.graph import Variable, default_main_program
from feedline.program.ops.read import Read

Sizes = Sequence[int | None]


def data(name: str, shape: Sizes, dtype: DTypeLike = "float32", lod_level: int = 0) -> Variable:
    """`fluid.data`: an input of this shape, in which None or -1 is any size."""
    var = layers_data(name, shape, False, dtype, lod_level)
    var.need_check_feed = True
    return var


@export("layers.io", "data")
def layers_data(
    name: str,
    shape: Sizes,
    append_batch_size: bool = True,
    dtype: DTypeLike = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """`fluid.layers.data`: `shape` is one sample's, unless it already has an unknown size."""
    if not isinstance(name, str) or not isinstance(shape, list | tuple):
        raise TypeError(f"data takes a name and a list of sizes, not {name!r} and {shape!r}.")
    if type != VarType.LOD_TENSOR:
        raise NotImplementedError(f"layers.data(type={type!r}) is not supported.")
    if append_batch_size and all(size is not None and size >= 0 for size in shape):
        shape = [-1, *shape]
    block = default_main_program().global_block()
    return block.create_var(
        name, shape, dtype, lod_level, stop_gradient=stop_gradient, is_data=True
    )


def reader_outputs(prefix: str, specs: Iterable[tuple[Sizes, DTypeLike, int]]) -> list[Variable]:
    """New variables for a reader to fill, one for each (shape, dtype, LoD level)."""
    block = default_main_program().global_block()
    return [
        block.create_var(unique_name.generate(prefix), *spec, stop_gradient=True) for spec in specs
    ]


def append_read(reader: object, outputs: list[Variable], first: bool = False) -> None:
    """Have every run of the main program fill `outputs` with the reader's next batch."""
    default_main_program().global_block().append(Read(reader=reader), (), outputs, first)
