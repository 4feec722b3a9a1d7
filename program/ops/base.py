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
- reaches host values, host arrays and randomness only through its Context.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from feedline.program.dtypes import DType

Array = Any  # a NumPy array, a CuPy array or a stand-in for either
Shape = tuple[int, ...]
LoD = tuple[tuple[int, ...], ...]  # offsets, outermost level first


class Spec(NamedTuple):
    """What is known of a value before the program runs. An unknown size is -1."""

    shape: Shape
    dtype: DType
    lod_level: int = 0

    def like(self, shape: Sequence[int]) -> "Spec":
        return self._replace(shape=tuple(shape))


def product(sizes: Sequence[int]) -> int:
    return -1 if -1 in sizes else math.prod(sizes)


def agree(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes can be equal once their unknown sizes are known."""
    return len(first) == len(second) and all(
        a == b or -1 in (a, b) for a, b in zip(first, second, strict=True)
    )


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


class Machine(Protocol):
    """What a kernel can ask of the place that it runs on."""

    xp: Any
    on_host: bool

    def constant(self, host: NDArray[Any]) -> Array:
        """A host array as an operand. It may depend on attributes, shapes and LoD only."""

    def uniform(self, shape: Shape) -> Array:
        """Fresh float32 draws from [0, 1) on every run."""

    def generator(self, seed: int) -> "np.random.Generator":
        """A host generator, unpredictable for seed 0. A plan that uses one is never recorded."""

    def read(self, array: Array) -> NDArray[Any]:
        """An array's values on the host. This waits for the device and prevents recording."""

    def inspect(self, check: Callable[[Array], None], array: Array) -> None:
        """Call `check` with the array's values on every run."""


class Context:
    """One run of one op. Its gradient gets the same object."""

    __slots__ = ("lods", "machine", "needs", "out_lod", "saved", "xp")

    def __init__(self, machine: Machine, lods: Sequence[Any]) -> None:
        self.machine = machine
        self.xp = machine.xp
        self.lods = lods  # one LoD per input slot, or a list of them for a variadic slot
        self.out_lod: LoD | None = None  # set by a kernel that does not just keep its input's
        self.saved: Any = None  # whatever `compute` leaves for `grad`
        self.needs: Sequence[bool] = ()  # in `grad`: whether each input slot's gradient is used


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
    keeps_values: ClassVar[bool] = False  # the output holds the first input's values, rearranged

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

    def for_test(self) -> Self:
        """This op as it runs in `clone(for_test=True)`."""
        return type(self)(**self.attrs | {"is_test": True}) if "is_test" in self.attrs else self

    @property
    def has_grad(self) -> bool:
        return type(self).grad is not Op.grad

    def infer(self, *inputs: Any, **_: Any) -> Any:
        """The outputs' Specs; by default the first input's. Raises ValueError for a misfit.

        An output with a LoD level inherits the LoD of the first input that has as many rows.
        """
        return inputs[0]

    def compute(self, ctx: Context, *inputs: Any, **_: Any) -> Any:
        raise NotImplementedError

    def grad(self, ctx: Context, *dy_y_inputs: Any, **_: Any) -> Any:
        """Given the first output's gradient, that output and the inputs: the inputs' gradients.

        Return None, or end the tuple early, for slots that have none or that `ctx.needs` skips.
        """
        raise NotImplementedError

    def grad_slots(self) -> Sequence[int]:
        """The input slots that `grad` covers. Inputs that are not floats never get a gradient."""
        return range(len(self.inputs))

    def index_range(self, *inputs: Any, **_: Any) -> IndexRange | None:
        """Given the inputs' Specs: the bounds of labels or ids, which CuPy would silently wrap."""
        return None
