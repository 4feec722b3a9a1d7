"""Named values of a program."""

from collections.abc import Sequence
from typing import Any

from feedline.program.dtypes import DTypeLike, VarType, numpy_dtype, var_type
from feedline.program.errors import user_origin
from feedline.program.graph.arithmetic import Arithmetic
from feedline.program.ops.base import Spec
from feedline.program.unsupported import NamesWhatItLacks


def grad_name(name: str) -> str:
    return f"{name}@GRAD"


class Variable(Arithmetic, NamesWhatItLacks):
    """A name with a shape and a dtype. A persistable one keeps its value in a scope."""

    has_iterable_loader = False  # whose arrays, even as copies, are fitted as they are fed

    def __init__(
        self,
        block: Any,
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike,
        lod_level: int = 0,
        type: VarType = VarType.LOD_TENSOR,
        *,
        persistable: bool = False,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
        belong_to_optimizer: bool = False,
    ) -> None:
        self.block = block  # the Block that declares it
        self.type = type
        self.name = name
        self.shape = _sizes(shape)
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
        return Spec(self.shape, self.numpy_dtype, self.lod_level, self.type)

    @spec.setter
    def spec(self, spec: Spec) -> None:
        self.shape, self.numpy_dtype, self.lod_level, self.type = spec

    @property
    def desc(self) -> "VariableDesc":
        return VariableDesc(self)

    @property
    def grad_name(self) -> str:
        return grad_name(self.name)

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        lod = f" lod_level={self.lod_level}" if self.lod_level else ""
        kind = "array of " if self.type == VarType.LOD_TENSOR_ARRAY else ""
        return f"{self.name}: {kind}{self.numpy_dtype}{list(self.shape)}{lod}"

    def __repr__(self) -> str:
        return self.to_string()


class VariableDesc:
    """Fluid's handle on a declaration, through which scripts correct an inferred one."""

    def __init__(self, var: Variable) -> None:
        self._var = var

    def name(self) -> str:
        return self._var.name

    def shape(self) -> list[int]:
        return list(self._var.shape)

    def dtype(self) -> VarType:
        return self._var.dtype

    def type(self) -> VarType:
        return self._var.type

    def lod_level(self) -> int:
        return self._var.lod_level

    def persistable(self) -> bool:
        return self._var.persistable

    def need_check_feed(self) -> bool:
        return self._var.need_check_feed

    def set_shape(self, shape: Sequence[int | None]) -> None:
        self._var.shape = _sizes(shape)

    def set_dtype(self, dtype: DTypeLike) -> None:
        self._var.numpy_dtype = numpy_dtype(dtype)

    def set_lod_level(self, lod_level: int) -> None:
        self._var.lod_level = lod_level

    def set_persistable(self, persistable: bool) -> None:
        self._var.persistable = persistable


def _sizes(shape: Sequence[int | None]) -> tuple[int, ...]:
    return tuple(-1 if size is None or size < 0 else int(size) for size in shape)


class Parameter(Variable):
    """A persistable variable that an optimizer updates, if it is trainable."""

    def __init__(
        self,
        block: Any,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        optimize_attr: dict[str, Any] | None = None,
        gradient_clip_attr: Any = None,
        stop_gradient: bool = False,
        **hints: object,
    ) -> None:
        refuse_unknown("Parameter", hints, "type", "lod_level", "persistable", "do_model_average")
        super().__init__(block, name, shape, dtype, persistable=True, stop_gradient=stop_gradient)
        if not self.shape or min(self.shape) < 1:
            raise ValueError(
                f"Parameter {name!r} would have shape {list(self.shape)}, but every size must be "
                "known and positive. Declare all sizes of the layer's input but the first."
            )
        self.trainable = trainable
        self.optimize_attr: dict[str, Any] = optimize_attr or {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.gradient_clip_attr = gradient_clip_attr
        self.do_model_average = hints.get("do_model_average")


def refuse_unknown(caller: str, keywords: dict[str, object], *harmless: str) -> None:
    """Paddle's other keywords pass only while they ask for nothing."""
    for name, value in keywords.items():
        if value is not None and value is not False and name not in harmless:
            raise NotImplementedError(f"{caller}({name}={value!r}) is not supported.")
