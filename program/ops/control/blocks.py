"""Ops that run a block: once, not at all, or for as long as a condition holds."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from feedline.program.ops.base import Context, Op, Spec
from feedline.program.ops.values import Value, WithLoD, table_of, total, zeros_like

Names = Sequence[Sequence[str]]


class Body(Protocol):
    """A block as the executor hands it to a kernel, in `ctx.body`.

    It takes the op's own inner names and then the captured ones, and returns likewise.
    """

    writes: int  # how many of the captured variables, from the first, it writes
    differentiated: bool

    def run(self, inputs: Sequence[Value]) -> tuple[list[Value], Any]:
        """The results, and the frame that their gradients need."""

    def pull_back(self, frame: Any, gradients: Sequence[Value]) -> list[Value]:
        """The inputs' gradients, given the results'. None stands for zero."""


class BlockOp(Op):
    """Its last input lists all that its block uses from outside, and its last output what of that
    the block writes. So a variable that is written only sometimes is read too, and keeps its value.
    """

    sub_block: int = -1
    takes_values: ClassVar[bool] = True
    scopes_slot: ClassVar[str]  # an output that only Paddle's gradients read
    outputs_are_declared: ClassVar[bool] = True

    def inner_names(self, inputs: Names, outputs: Names) -> tuple[list[str], list[str]]:
        """What the op itself gives to its block, and takes from it."""
        return [], []


def is_true(ctx: Context, condition: Value) -> bool:
    values = table_of(ctx.machine, condition)
    if values.size != 1:
        raise ValueError(f"the condition must be one value, but has shape {list(values.shape)}")
    return bool(values.item())


def _is_empty(value: Value) -> bool:
    """A batch of empty sequences is not: the merge needs their LoD."""
    return len(value.lod[0]) == 1 if type(value) is WithLoD else not getattr(value, "size", 1)


class ConditionalBlock(BlockOp, type="conditional_block", inputs="Cond* Input*?", outputs="Out*?"):
    """Runs if its condition holds or, unless `is_scalar_condition`, if no input is empty."""

    is_scalar_condition: bool = False
    scopes_slot: ClassVar[str] = "Scope"
    needs_host: ClassVar[str] = "it chooses whether to run its block"

    def compute(self, ctx: Context, conditions: list[Value], captured: list[Value]) -> list[Value]:
        body: Body = ctx.body
        if self.is_scalar_condition:
            runs = is_true(ctx, conditions[0])
        else:
            runs = not any(map(_is_empty, captured[body.writes :]))
        results, ctx.saved = body.run(captured) if runs else (captured[: body.writes], None)
        return results

    def grad(self, ctx: Context, dys: list[Value], ys: object, _: object, xs: list[Value]) -> Any:
        if ctx.saved is None:
            return None, [*dys, *[None] * (len(xs) - len(dys))]
        return None, ctx.body.pull_back(ctx.saved, dys)


class While(BlockOp, type="while", inputs="Condition X*?", outputs="Out*?"):
    is_test: bool = False
    scopes_slot: ClassVar[str] = "StepScopes"
    needs_host: ClassVar[str] = "it reads its condition before each iteration"

    def inner_names(self, inputs: Names, outputs: Names) -> tuple[list[str], list[str]]:
        return list(inputs[0]), list(inputs[0])

    def compute(self, ctx: Context, condition: Value, captured: list[Value]) -> list[Value]:
        body: Body = ctx.body
        carried, fixed = [condition, *captured[: body.writes]], captured[body.writes :]
        ctx.saved = frames = []
        while is_true(ctx, carried[0]):
            carried, frame = body.run(carried + fixed)
            if body.differentiated:
                frames.append(frame)
        return carried[1:]

    def grad(self, ctx: Context, dys: list[Value], ys: object, _: object, xs: list[Value]) -> Any:
        carried, fixed = [None, *dys], [None] * (len(xs) - len(dys))
        for frame in reversed(ctx.saved):
            found = ctx.body.pull_back(frame, carried)
            carried, shares = found[: len(carried)], found[len(carried) :]
            fixed = [total(ctx.machine, pair) for pair in zip(fixed, shares, strict=True)]
        return None, carried[1:] + fixed


class SelectInput(Op, type="select_input", inputs="X* Mask"):
    """The input that Mask numbers. The others need have no value."""

    takes_values: ClassVar[bool] = True
    needs_host: ClassVar[str] = "it chooses between the results of branches"

    def infer(self, xs: list[Spec], mask: Spec) -> Spec:
        if len({len(x.shape) for x in xs}) > 1:
            return xs[0]
        sizes = zip(*(x.shape for x in xs), strict=True)
        return xs[0].like([each[0] if len(set(each)) == 1 else -1 for each in sizes])

    def compute(self, ctx: Context, xs: list[Value], mask: Value) -> Value:
        ctx.saved = chosen = int(table_of(ctx.machine, mask).item())
        if not 0 <= chosen < len(xs):
            raise ValueError(f"there is no branch {chosen} among {len(xs)}")
        return xs[chosen]

    def grad(self, ctx: Context, dy: Value, y: Value, xs: list[Value], mask: Value) -> list[Value]:
        return [dy if at == ctx.saved else zeros_like(ctx.machine, x) for at, x in enumerate(xs)]
