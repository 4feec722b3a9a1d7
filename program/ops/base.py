"""What an op is: attributes, a shape rule, one kernel for NumPy and CuPy, and its gradient.

    class Square(Op, type="square"):
        def compute(self, ctx, x):
            return x * x

        def grad(self, ctx, dy, y, x):
            return 2 * x * dy

Kernels are plain array code over `ctx.xp`. The executor may run them on stand-in arrays to
record them once and replay them, so a kernel

- never writes to an input, unless that is state which the op also outputs;
- may return an input, or a view of one;
- accepts any memory layout, and keeps to one dtype by using Python scalars;
- reaches host values, host arrays and randomness only through its Context;
- does arithmetic on sizes freely, but avoids `int(size)`, `len(array)` and `range(size)` on an axis
  that may vary, since these tie a recording to one size.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self, dataclass_transform

from feedline.program.dtypes import DType, VarType
from feedline.program.ops.machine import Array as Array
from feedline.program.ops.machine import Context as Context
from feedline.program.ops.machine import LoD as LoD
from feedline.program.ops.machine import Machine as Machine
from feedline.program.ops.machine import Shape as Shape
from feedline.program.ops.machine import Table as Table

Int64 = Annotated[int, "int64"]  # an attribute that model files store in 64 bits


class Spec(NamedTuple):
    """What is known of a value before the program runs. An unknown size is -1."""

    shape: Shape
    dtype: DType
    lod_level: int = 0
    type: VarType = VarType.LOD_TENSOR

    def like(self, shape: Sequence[int]) -> "Spec":
        return self._replace(shape=tuple(shape))


def product(sizes: Sequence[int]) -> int:
    return -1 if -1 in sizes else math.prod(sizes)


def agree(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes can be equal once their unknown sizes are known."""
    return len(first) == len(second) and all(map(_may_be_equal, first, second))


def _may_be_equal(first: int, second: int) -> bool:
    return first == second or first == -1 or second == -1


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for an input with {rank} dimensions")
    return axis % rank


def require_floats(*specs: Spec) -> None:
    for spec in specs:
        if spec.dtype.kind != "f":
            raise ValueError(
                f"the input is {spec.dtype}. Convert it with layers.cast(x, 'float32')."
            )


def require_integers(spec: Spec, what: str) -> None:
    if spec.dtype.kind not in "iu":
        raise ValueError(f"{what} must be integers, not {spec.dtype}. Declare them as 'int64'.")


class Slot(NamedTuple):
    """An argument of an op, declared as "X", "X?" (may be None), "X*" (a list) or "X*?"."""

    name: str
    optional: bool
    variadic: bool

    @classmethod
    def parse(cls, words: str) -> tuple["Slot", ...]:
        return tuple(cls(w.rstrip("?*"), "?" in w, "*" in w) for w in words.split())


class IndexRange(NamedTuple):
    """The values of input slot `slot` must lie in [0, size), or equal `ignored`."""

    slot: int
    size: int
    ignored: int | None = None


OPS: dict[str, type["Op"]] = {}


@dataclass_transform(kw_only_default=True)
class Op:
    """Subclassing with `type=` registers an op. Its annotated fields are its attributes.

    Types, slots and attributes have Paddle's names, so a saved model loads as it is. The methods
    take one argument per input slot and return one result per output slot, or the bare result
    if there is only one. `compute` leaves out trailing outputs that hold no values (XShape).
    """

    type: ClassVar[str]
    inputs: ClassVar[tuple[Slot, ...]] = Slot.parse("X")
    outputs: ClassVar[tuple[Slot, ...]] = Slot.parse("Out")
    attr_names: ClassVar[tuple[str, ...]] = ()
    takes_sparse: ClassVar[bool] = False  # otherwise SparseRows inputs are made dense first
    takes_none: ClassVar[bool] = False  # for a zero gradient, or an array that is still empty
    keeps_values: ClassVar[bool] = False  # the output holds the first input's values, rearranged
    differentiable: ClassVar[int] = 1  # leading output slots whose gradients `grad` takes
    takes_values: ClassVar[bool] = False  # inputs come as they are in `values`, LoD and all
    has_effect: ClassVar[bool] = False  # it runs even if nothing uses its outputs
    needs_host: ClassVar[str] = ""  # why it is never recorded, for the profile
    outputs_are_declared: ClassVar[bool] = False  # by its caller, so `infer` is not asked
    implied_inputs: ClassVar[dict[str, str]] = {}  # outputs that it reads too, unlike Paddle's

    # What model files have of this op beyond the above.
    former_type: ClassVar[str] = ""  # the type that older versions wrote
    scratch_outputs: ClassVar[tuple[str, ...]] = ()  # more slots, which only Paddle fills
    cache_inputs: ClassVar[tuple[str, ...]] = ()  # where Paddle's kernel keeps objects of its own
    neutral_attrs: ClassVar[Mapping[str, tuple[Any, ...]]] = {}  # with the values that do nothing

    def __init_subclass__(
        cls, type: str | None = None, inputs: str | None = None, outputs: str | None = None
    ) -> None:
        own = [name for name, hint in cls.__annotations__.items() if "ClassVar" not in str(hint)]
        cls.attr_names = tuple(dict.fromkeys([*cls.attr_names, *own]))
        if inputs is not None:
            cls.inputs = Slot.parse(inputs)
        if outputs is not None:
            cls.outputs = Slot.parse(outputs)
        if type is not None:
            cls.type = type
            OPS[type] = cls

    def __init__(self, **attrs: Any) -> None:
        if unknown := attrs.keys() - self.attr_names:
            raise TypeError(f"{self.type} has no attribute {', '.join(sorted(unknown))}")
        vars(self).update(attrs)

    @property
    def attrs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.attr_names}

    @property
    def changes_state(self) -> bool:
        """False if the state among its outputs is only what it was given."""
        return True

    def for_test(self) -> Self:
        """This op as it runs in `clone(for_test=True)`."""
        return type(self)(**self.attrs | {"is_test": True}) if "is_test" in self.attrs else self

    @property
    def has_grad(self) -> bool:
        return type(self).grad is not Op.grad

    def infer(self, *inputs: Any, **_: Any) -> Any:
        """The outputs' Specs; by default the first input's. Raises ValueError for a misfit.

        This also says where LoDs come from: an output that takes its LoD level from an input gets
        that input's LoD, unless the kernel sets `ctx.out_lod`.
        """
        return inputs[0]

    def compute(self, ctx: Context, *inputs: Any, **_: Any) -> Any:
        raise NotImplementedError

    def grad(self, ctx: Context, *dy_y_inputs: Any, **_: Any) -> Any:
        """Given the first output's gradient, that output and the inputs: the inputs' gradients.

        With several `differentiable` outputs, the first two arguments are tuples, and an output
        that nothing used has zeros for a gradient. A gradient that reaches any other is an error.

        Return None, or end the tuple early, for slots that have none or that `ctx.needs` skips.
        """
        raise NotImplementedError

    def grad_slots(self) -> Sequence[int]:
        """The input slots that `grad` covers. Inputs that are not floats never get a gradient."""
        return range(len(self.inputs))

    def index_range(self, *inputs: Any, **_: Any) -> IndexRange | None:
        """Given the inputs' Specs: the bounds of labels or ids, which CuPy would silently wrap."""
        return None
