"""Named values of a program."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from feedline.program.dtypes import DTypeLike, VarType, numpy_dtype, var_type
from feedline.program.errors import user_origin
from feedline.program.graph.arithmetic import Arithmetic
from feedline.program.ops.base import Spec

if TYPE_CHECKING:
    from feedline.program.graph.program import Block


def grad_name(name: str) -> str:
    return f"{name}@GRAD"


class Variable(Arithmetic):
    """A name with a shape and a dtype. A persistable one keeps its value in a scope."""

    type = VarType.LOD_TENSOR

    def __init__(
        self,
        block: "Block",
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike,
        lod_level: int = 0,
        *,
        persistable: bool = False,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
        belong_to_optimizer: bool = False,
    ) -> None:
        self.block = block
        self.name = name
        self.shape = tuple(-1 if size is None or size < 0 else int(size) for size in shape)
        self.numpy_dtype = numpy_dtype(dtype)
        self.lod_level = lod_level
        self._persistable = persistable
        self.stop_gradient = stop_gradient
        self.is_data = is_data
        self.need_check_feed = need_check_feed  # fluid.data checks what is fed; layers.data doesn't
        self.belong_to_optimizer = belong_to_optimizer
        self.origin = user_origin()

    @property
    def persistable(self) -> bool:
        return self._persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        if persistable != self._persistable:
            self._persistable = persistable
            self.block.program.version += 1

    @property
    def dtype(self) -> VarType:
        return var_type(self.numpy_dtype)

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.numpy_dtype, self.lod_level)

    @property
    def grad_name(self) -> str:
        return grad_name(self.name)

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        lod = f" lod_level={self.lod_level}" if self.lod_level else ""
        return f"{self.name}: {self.numpy_dtype}{list(self.shape)}{lod}"

    def __repr__(self) -> str:
        return self.to_string()


class Parameter(Variable):
    """A persistable variable that an optimizer updates, if it is trainable."""

    def __init__(
        self,
        block: "Block",
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
    ) -> None:
        super().__init__(block, name, shape, dtype, persistable=True)
        if not self.shape or min(self.shape) < 1:
            raise ValueError(
                f"Parameter {name!r} would have shape {list(self.shape)}, but every size must be "
                "known and positive. Declare all sizes of the layer's input but the first."
            )
        self.trainable = trainable
        self.optimize_attr: dict[str, Any] = {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.gradient_clip_attr: Any = None
