"""The Machine that runs nothing: kernels get stand-in arrays, and their calls become a tape."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from feedline.executor.devices import Array, Device
from feedline.executor.tape.ir import (
    Call,
    Instruction,
    Map,
    Matmul,
    NotTraceable,
    Operand,
    Reduce,
    Shape,
    View,
)
from feedline.executor.tape.namespace import Namespace
from feedline.executor.tape.traced import Traced

_TAKE_OUT = {"take", "argmax", "argmin", "cumsum", "any", "all", "prod"}  # as methods, in CuPy too


class Recorder:
    def __init__(self, device: Device) -> None:
        self.device, self.on_host = device, device.xp is np
        self.xp = Namespace(self)
        self.instructions: list[Instruction] = []
        self.label: object = None
        self._zeros = np.zeros(0, np.uint8)

    def existing(self, array: Array) -> Traced:
        """The stand-in for a C-contiguous array on the device."""
        return Traced(self, View.of(array))

    def constant(self, host: NDArray[Any]) -> Traced:
        return self.existing(self.device.upload(host))

    def uniform(self, shape: Shape) -> Traced:
        draws, fill = self.empty(shape, np.float32), self.device.uniform
        self._emit(Call, "uniform", draws.view, (), lambda xp, out: partial(fill, out))
        return draws

    def derive(self, function: Callable[..., Any], *args: Any, fixed: bool = False) -> Any:
        return function(*args)

    def steps(self, table: Any, reverse: bool = False) -> NoReturn:
        raise NotTraceable("a kernel loops")

    def windowed(self, work: Any, *arrays: Array) -> Array:
        return work.expand(self, *arrays)

    def generator(self, seed: int) -> NoReturn:
        raise NotTraceable("a kernel draws random numbers on the host")

    def read(self, array: Array) -> NoReturn:
        raise NotTraceable("a kernel reads an array's values")

    def inspect(self, check: Callable[[Array], None], array: Traced) -> None:
        self._emit(Call, "check", None, (array.view,), lambda xp, _, real: partial(check, real))

    def empty(self, shape: Shape, dtype: Any, order: Sequence[int] | None = None) -> Traced:
        return Traced(self, View.new(shape, dtype, order))

    def shadow(self, view: View) -> NDArray[Any]:
        """Zeros with a view's layout, for NumPy to work out shapes and strides on."""
        if len(self._zeros) < view.buffer.nbytes:
            # So large that no page is mapped until it is read.
            self._zeros = np.zeros(max(2 * view.buffer.nbytes, 1 << 26), np.uint8)
            self._zeros.flags.writeable = False
        if not view.size:
            return np.zeros(view.shape, view.dtype)
        return np.ndarray(view.shape, view.dtype, self._zeros, view.offset, view.strides)

    def viewed(self, array: Traced, take_view: Callable[[NDArray[Any]], NDArray[Any]]) -> Traced:
        before = self.shadow(array.view)
        after = take_view(before)
        moved = after.__array_interface__["data"][0] - before.__array_interface__["data"][0]
        offset = array.view.offset + moved if after.size else 0
        return Traced(
            self, View(array.view.buffer, offset, after.shape, after.strides, after.dtype)
        )

    def copyto(self, target: Traced, source: Any, casting: str = "unsafe") -> None:
        if not (isinstance(source, Traced) and source.view == target.view):
            self.map("copy", target.dtype, [self._operand(source, target.dtype)], target)

    def ufunc(self, ufunc: np.ufunc, *args: Any, out: Traced | None = None) -> Traced:
        if ufunc.nout != 1 or ufunc.signature:
            raise NotTraceable(ufunc.__name__)
        kinds = [
            type(a) if type(a) in (int, float) else getattr(a, "dtype", np.dtype(bool))
            for a in args
        ]
        *dtypes, result = ufunc.resolve_dtypes((*kinds, None))
        return self.map(ufunc.__name__, result, list(map(self._operand, args, dtypes)), out)

    def where(self, condition: Traced, yes: Any, no: Any) -> Traced:
        dtype = np.result_type(*(getattr(value, "dtype", value) for value in (yes, no)))
        return self.map("where", dtype, [condition, *(self._operand(v, dtype) for v in (yes, no))])

    def map(
        self, name: str, dtype: Any, args: list[Traced | np.generic], out: Traced | None = None
    ) -> Traced:
        arrays = [arg.view for arg in args if isinstance(arg, Traced)]
        if out is None:
            shape = np.broadcast_shapes(*(view.shape for view in arrays))
            out = self.empty(shape, dtype, _inherited_order(arrays, shape))
        operands: list[Operand] = []
        for arg in args:
            operand = arg.view.broadcast(out.shape) if isinstance(arg, Traced) else arg
            if isinstance(arg, Traced) and _collides(arg.view.broadcast(out.shape), out.view):
                operand = arg.copy("K").view.broadcast(out.shape)
            operands.append(operand)
        self._emit(Map, name, out.view, tuple(operands))
        return out

    def reduce(
        self, name: str, array: Traced, axis: Any, keepdims: bool = False, out: Traced | None = None
    ) -> Traced:
        if not array.size:
            raise NotTraceable("a reduction of nothing")
        axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
        shape = tuple(1 if a in axes else size for a, size in enumerate(array.shape))
        result = self.empty(shape, array.dtype, array.view.order)
        if shape == array.shape:
            self.copyto(result, array)
        else:
            self._emit(Reduce, name, result.view, (array.view,))
        return self._into(out, result if keepdims else result.squeeze(axes))

    def matmul(self, a: Traced, b: Traced, out: Traced | None = None) -> Traced:
        if a.ndim == 1 or b.ndim == 1:
            product = self.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
            return self._into(out, product.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)))
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
        dtype = np.result_type(a.dtype, b.dtype)
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        views = [m.astype(dtype, copy=False).view.broadcast(stack + m.shape[-2:]) for m in (a, b)]
        if out is None:
            out = self.empty((*stack, a.shape[-2], b.shape[-1]), dtype)
        self._emit(Matmul, "matmul", out.view, tuple(views))
        return out

    def call(self, name: str, *args: Any, out: Traced | None = None, **options: Any) -> Traced:
        """Record a function whose result's shape follows from its arguments' shapes."""
        views, fill_in = _template(args, options)
        shadows, named = fill_in([self.shadow(view) for view in views])
        example = _function(np, name)(*shadows, **named)
        result = self.empty(example.shape, example.dtype)

        def bind(xp: Any, target: Array, *arrays: Array) -> Callable[[], object]:
            real, named = fill_in(arrays)
            if name in _TAKE_OUT and "a" not in named:
                return partial(getattr(real[0], name), *real[1:], **named, out=target)
            compute = partial(_function(xp, name), *real, **named)
            return lambda: xp.copyto(target, compute())

        picks = (
            name == "take" and len(args) == len(views) == 2 and not options and args[0].ndim == 1
        )
        self._emit(Call, "pick" if picks else name, result.view, views, bind)
        return self._into(out, result)

    def mutate(self, name: str, target: Traced, *args: Any) -> None:
        """Record a function that updates its first argument."""
        views, fill_in = _template(args, {})

        def bind(xp: Any, real_target: Array, *arrays: Array) -> Callable[[], object]:
            return partial(_function(xp, name), real_target, *fill_in(arrays)[0])

        self._emit(Call, name, target.view, views, bind)

    def _into(self, out: Traced | None, result: Traced) -> Traced:
        if out is None:
            return result
        self.copyto(out, result)
        return out

    def _operand(self, value: Any, dtype: np.dtype[Any]) -> Traced | np.generic:
        if isinstance(value, Traced):
            return value
        if np.ndim(value):
            raise TypeError("a kernel used a host array without Machine.constant")
        try:
            scalar: np.generic = dtype.type(value)
        except OverflowError:
            raise NotTraceable(f"{value} is beyond {dtype}") from None
        return scalar

    def _emit(self, kind: type[Instruction], name: str, out: View | None, *rest: Any) -> None:
        if out is None or out.size:
            self.instructions.append(kind(name, out, *rest, label=self.label))


def _inherited_order(views: Sequence[View], shape: Shape) -> Sequence[int] | None:
    """A kernel that left C order did so on purpose, so results keep to its choice."""
    for view in views:
        axes = [axis for axis in view.order if view.shape[axis] > 1]
        if view.shape == shape and axes != sorted(axes) and all(view.strides[a] for a in axes):
            return view.order
    return None


def _collides(source: View, target: View) -> bool:
    """Whether writing one element of `target` could spoil another that is still to be read."""
    if source.buffer is not target.buffer or source.same_layout(target):
        return False
    (low, high), (other_low, other_high) = source.extent, target.extent
    return low < other_high and other_low < high  # type: ignore[no-any-return]


def _function(xp: Any, name: str) -> Any:
    return getattr(operator, name) if name.startswith("__") else operator.attrgetter(name)(xp)


def _template(
    args: tuple[Any, ...], options: dict[str, Any]
) -> tuple[tuple[View, ...], Callable[[Sequence[Array]], tuple[Any, dict[str, Any]]]]:
    """The views among some arguments, and a function that puts arrays in their places."""
    views: list[View] = []

    def swap(value: Any, kind: type, other: Callable[[Any], Any]) -> Any:
        if isinstance(value, kind):
            return other(value)
        if isinstance(value, dict):
            return {key: swap(part, kind, other) for key, part in value.items()}
        if type(value) in (tuple, list):
            return type(value)(swap(part, kind, other) for part in value)
        return value

    def note(array: Traced) -> View:
        views.append(array.view)
        return array.view

    def fill_in(arrays: Sequence[Array]) -> Any:
        supply = iter(arrays)
        return swap(hollow, View, lambda _: next(supply))

    hollow = swap((args, options), Traced, note)
    return tuple(views), fill_in
