"""Ops on tensor arrays."""

from typing import Any, ClassVar

import numpy as np

from feedline.program.dtypes import VarType
from feedline.program.ops.base import Array, Context, Op, Spec, normal_axis, require_integers
from feedline.program.ops.shapes import pieces
from feedline.program.ops.values import Known, TensorArray, Value, array_of, table_of

_COUNT = Spec((1,), np.dtype("int64"))


class ArrayOp(Op):
    takes_values: ClassVar[bool] = True
    needs_host: ClassVar[str] = "it works on a tensor array"


def as_array(item: Spec) -> Spec:
    return item._replace(type=VarType.LOD_TENSOR_ARRAY)


def item_of(array: Spec) -> Spec:
    if array.type != VarType.LOD_TENSOR_ARRAY:
        raise ValueError("the input must be a tensor array, as from create_array or array_write")
    return array._replace(type=VarType.LOD_TENSOR)


def filled_items(array: TensorArray | None) -> list[Value]:
    items = array.items if array else []
    if not items:
        raise ValueError("the tensor array is empty")
    for position, item in enumerate(items):
        if item is None:
            raise ValueError(f"nothing was written to position {position} of the tensor array")
    return items


def position(ctx: Context, i: Value) -> int:
    values = table_of(ctx.machine, i)
    if values.size != 1 or values.item() < 0:
        raise ValueError(f"the position must be one number from 0, not {values.tolist()}")
    return int(values.item())


class WriteToArray(ArrayOp, type="write_to_array", inputs="X I Array"):
    """Paddle's op changes its output. Here that is an input too, which files leave out."""

    implied_inputs: ClassVar[dict[str, str]] = {"Array": "Out"}

    def infer(self, x: Spec, i: Spec, array: Spec) -> Spec:
        require_integers(i, "positions")
        return as_array(x)

    def compute(self, ctx: Context, x: Value, i: Value, array: TensorArray | None) -> TensorArray:
        ctx.saved = position(ctx, i)
        return (array or TensorArray([])).with_item(ctx.saved, x)

    def grad(self, ctx: Context, dy: dict[int, Array], *_: Value) -> Any:
        others = dict(dy)
        return others.pop(ctx.saved, None), None, others


class ReadFromArray(ArrayOp, type="read_from_array", inputs="X I"):
    def infer(self, array: Spec, i: Spec) -> Spec:
        require_integers(i, "positions")
        return item_of(array)

    def compute(self, ctx: Context, array: TensorArray | None, i: Value) -> Value:
        ctx.saved = at = position(ctx, i)
        array = array or TensorArray([])
        if (item := array.item(at)) is None:
            raise ValueError(f"nothing was written to position {at} of {array.length}")
        return item

    def grad(self, ctx: Context, dy: Array, *_: Value) -> dict[int, Array]:
        return {ctx.saved: dy}


class ArrayLength(ArrayOp, type="lod_array_length"):
    def infer(self, array: Spec) -> Spec:
        item_of(array)
        return _COUNT

    def compute(self, ctx: Context, array: TensorArray | None) -> Value:
        return Known(np.array([array.length if array else 0], np.int64))


class ArrayToTensor(ArrayOp, type="tensor_array_to_tensor", outputs="Out OutIndex"):
    """The items joined or stacked along an axis, and their sizes on it."""

    axis: int = 0
    use_stack: bool = False

    def infer(self, array: Spec) -> tuple[Spec, Spec]:
        shape = list(item_of(array).shape)
        axis = normal_axis(self.axis, len(shape) + self.use_stack) if shape else 0
        shape[axis : axis + (not self.use_stack)] = [-1]
        return Spec(tuple(shape), array.dtype), Spec((-1,), np.dtype("int32"))

    def compute(self, ctx: Context, array: TensorArray | None) -> Any:
        xs = [array_of(ctx.machine, item) for item in filled_items(array)]
        sizes = [x.shape[self.axis] if self.axis < x.ndim else 1 for x in xs]
        ctx.saved = [1] * len(xs) if self.use_stack else sizes, [x.shape for x in xs]
        join = ctx.xp.stack if self.use_stack else ctx.xp.concatenate
        return join(xs, self.axis), ctx.machine.constant(np.array(sizes, np.int32))

    def grad(self, ctx: Context, dy: Array, *_: Value) -> dict[int, Array]:
        sizes, shapes = ctx.saved
        return {
            at: part.reshape(shapes[at]) for at, part in enumerate(pieces(dy, sizes, self.axis))
        }


class IsEmpty(Op, type="is_empty"):
    takes_values: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        return Spec((1,), np.dtype(bool))

    def compute(self, ctx: Context, x: Value) -> Value:
        size = x.length if type(x) is TensorArray else array_of(ctx.machine, x).size
        return Known(ctx.machine.derive(_is_zero, size, fixed=True))


def _is_zero(size: int) -> Any:
    return np.array([size == 0])
