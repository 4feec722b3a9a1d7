"""Ops that hand values to Python."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from feedline.program.errors import Foreign
from feedline.program.ops.base import Array, Context, Op
from feedline.program.ops.values import Value, WithLoD, array_of, lod_of, with_lod

# As in Paddle, a program knows a function by its number, and so can be copied and serialised.
CALLABLES: list[Callable[[list[WithLoD]], list[Value]]] = []


class HostOp(Op):
    takes_values: ClassVar[bool] = True
    has_effect: ClassVar[bool] = True


class Print(HostOp, type="print", inputs="In"):
    first_n: int = -1
    summarize: int = 20
    message: str = ""
    print_tensor_name: bool = True
    print_tensor_type: bool = True
    print_tensor_shape: bool = True
    print_tensor_lod: bool = True
    print_phase: str = "BOTH"
    tensor_name: str = ""
    needs_host: ClassVar[str] = "it prints"

    def compute(self, ctx: Context, x: Value) -> Value:
        self._show(ctx, "FORWARD", self.tensor_name, x)
        return x

    def grad(self, ctx: Context, dy: Array, y: Value, x: Value) -> Array:
        self._show(ctx, "BACKWARD", f"{self.tensor_name}@GRAD", dy)
        return dy

    def _show(self, ctx: Context, phase: str, name: str, value: Value) -> None:
        shown = vars(self)[phase] = vars(self).get(phase, 0) + 1
        if self.print_phase not in (phase, "BOTH") or 0 < self.first_n < shown:
            return
        values = ctx.machine.read(array_of(ctx.machine, value))
        first = values.ravel()[: None if self.summarize < 0 else self.summarize]
        lines = [
            (self.print_tensor_name, f"Variable: {name}"),
            (self.message, f"  - message: {self.message}"),
            (self.print_tensor_lod, f"  - lod: {[level.tolist() for level in lod_of(value)]}"),
            (self.print_tensor_shape, f"  - shape: {list(values.shape)}"),
            (self.print_tensor_type, f"  - dtype: {values.dtype}"),
            (True, f"  - data: [{' '.join(map(str, first))}]"),
        ]
        print(*(line for wanted, line in lines if wanted), sep="\n", flush=True)


class PyFunc(HostOp, type="py_func", inputs="X*?", outputs="Out*?"):
    forward_callable_id: int = 0
    backward_callable_id: int = -1
    skipped: Sequence[bool] = ()  # the inputs and outputs that the gradient's function goes without
    outputs_are_declared: ClassVar[bool] = True
    needs_host: ClassVar[str] = "it calls a Python function"

    @property
    def has_grad(self) -> bool:
        return self.backward_callable_id >= 0

    def compute(self, ctx: Context, xs: list[Value]) -> list[Value]:
        return _call(ctx, self.forward_callable_id, xs)

    def grad(self, ctx: Context, dys: list[Array], ys: list[Value], xs: list[Value]) -> Any:
        seen = [v for v, skip in zip([*xs, *ys], self.skipped, strict=True) if not skip]
        found = _call(ctx, self.backward_callable_id, seen + dys)
        if len(found) != len(xs):
            raise ValueError(f"backward_func gave {len(found)} gradients for {len(xs)} inputs")
        return [None if each is None else array_of(ctx.machine, each) for each in found]


def _call(ctx: Context, number: int, values: list[Value]) -> list[Value]:
    if not 0 <= number < len(CALLABLES):
        raise ValueError("its function is of another process. Build the program again here.")
    machine = ctx.machine
    given = [WithLoD(machine.read(array_of(machine, value)), lod_of(value)) for value in values]
    try:
        results = CALLABLES[number](given)
    except Exception as error:
        raise Foreign from error
    return [
        None if r is None else with_lod(machine.constant(array_of(machine, r)), lod_of(r))
        for r in results
    ]
