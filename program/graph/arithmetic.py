"""Python's operators on variables. Layers depend on the graph, so they are imported late."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from feedline.program.dtypes import DTypeLike

if TYPE_CHECKING:
    from feedline.program.graph.variable import Variable


def _operator(op_type: str, swapped: bool = False) -> Callable[[Any, Any], "Variable"]:
    def method(self: "Variable", other: Any) -> "Variable":
        from feedline.program.layers.operators import binary

        result: Variable = binary(op_type, self, other, swapped)
        return result

    return method


class Arithmetic:
    """As in Paddle, `==` adds an op too. Compare variables themselves with `is`, or by name."""

    __add__ = __radd__ = _operator("elementwise_add")
    __sub__ = _operator("elementwise_sub")
    __rsub__ = _operator("elementwise_sub", swapped=True)
    __mul__ = __rmul__ = _operator("elementwise_mul")
    __truediv__ = _operator("elementwise_div")
    __rtruediv__ = _operator("elementwise_div", swapped=True)
    __pow__ = _operator("elementwise_pow")
    __rpow__ = _operator("elementwise_pow", swapped=True)
    __floordiv__ = _operator("elementwise_floordiv")
    __mod__ = _operator("elementwise_mod")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __lt__ = _operator("less_than")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater_than")
    __ge__ = _operator("greater_equal")

    __hash__ = object.__hash__
    __iter__ = None  # or Python would subscript an axis of unknown size for ever
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these methods

    def __neg__(self) -> "Variable":
        return self * -1

    def __getitem__(self: Any, item: Any) -> "Variable":
        from feedline.program.layers.operators import subscript

        return subscript(self, item)

    def astype(self: Any, dtype: DTypeLike) -> "Variable":
        from feedline.program.layers.operators import astype

        return astype(self, dtype)
