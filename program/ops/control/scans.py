"""Ops that run a block once for each step of a sequence. Such a loop is recorded whole."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from feedline.program.ops.base import Array, Context, Table
from feedline.program.ops.control.blocks import BlockOp, Body, Names
from feedline.program.ops.spans import Offsets, Ranking, Spans
from feedline.program.ops.sparse import SparseRows, sum_rows
from feedline.program.ops.values import Value, WithLoD, array_of, lod_of


class Scanned(NamedTuple):
    """What a scan leaves for its gradient."""

    table: Table
    frames: list[Any]
    sequences: list[Array]
    states: list[Array]


class Scan(BlockOp):
    """Each step gets a part of the sequences and the states, and gives new states and outputs."""

    ex_states: Sequence[str] = ()
    states: Sequence[str] = ()
    scopes_slot: ClassVar[str] = "step_scopes"

    def parts(self, row: tuple[int, ...]) -> tuple[Any, Any]:
        """For one row of the loop's table: its index into sequences, and into states."""
        raise NotImplementedError

    def stacked_shape(self, first: Array, step: Array) -> tuple[int, ...]:
        """The shape of all steps of an output, given the first sequence and one of the steps."""
        raise NotImplementedError

    def scan(
        self,
        ctx: Context,
        table: Table,
        sequences: list[Array],
        initial: list[Array],
        captured: list[Value],
    ) -> tuple[list[Array], list[Value], Scanned]:
        """The stacked outputs and the captured variables that the block wrote."""
        body: Body = ctx.body
        machine, frames, stacks = ctx.machine, [], list[Array]()
        states = [state.copy() for state in initial]
        for row in machine.steps(table):
            step, live = self.parts(row)
            given = [*(x[step] for x in sequences), *(state[live].copy() for state in states)]
            results, frame = body.run(given + captured)
            frames += [frame] * body.differentiated
            own = len(results) - body.writes
            captured = results[own:] + captured[body.writes :]
            made = [array_of(machine, result) for result in results[:own]]
            new_states, outputs = made[: len(states)], made[len(states) :]
            if not stacks:
                shapes = [self.stacked_shape(sequences[0], y) for y in outputs]
                stacks = [machine.lasting(s, y.dtype) for s, y in zip(shapes, outputs, strict=True)]
            for stack, y in zip(stacks, outputs, strict=True):
                _store(stack[step], y, "an output")
            for state, y in zip(states, new_states, strict=True):
                _store(state[live], y, "a memory")
        return stacks, captured[: body.writes], Scanned(table, frames, sequences, initial)

    def unscan(
        self, ctx: Context, scanned: Scanned, dys: list[Array], captured: list[Value]
    ) -> tuple[list[Array], list[Array], list[Array]]:
        """The gradients of the sequences, the initial states and the captured variables."""
        body: Body = ctx.body
        machine, frames = ctx.machine, list(scanned.frames)
        dxs, dstates, totals = (
            [_zeros(ctx, value) for value in values]
            for values in (scanned.sequences, scanned.states, captured)
        )
        for row in machine.steps(scanned.table, reverse=True):
            step, live = self.parts(row)
            given = [None if d is None else d[live].copy() for d in dstates]
            given += [dy[step] if dy.dtype.kind == "f" else None for dy in dys]
            found = iter(body.pull_back(frames.pop(), given + [None] * body.writes))
            for gradients, part in (dxs, step), (dstates, live):
                for gradient, share in zip(gradients, found, strict=False):
                    if gradient is not None:
                        gradient[part] = 0 if share is None else array_of(machine, share)
            for gradient, share in zip(totals, found, strict=True):
                if type(share) is SparseRows:
                    ctx.xp.add.at(gradient, share.rows, share.values)
                elif share is not None and gradient is not None:
                    gradient += share
        return dxs, dstates, totals


def _zeros(ctx: Context, value: Value) -> Array:
    x = value.array if type(value) is WithLoD else value
    is_float = hasattr(x, "dtype") and x.dtype.kind == "f"
    return ctx.xp.zeros(x.shape, x.dtype) if is_float else None


def _store(target: Array, value: Array, what: str) -> None:
    if target.shape != value.shape:
        raise ValueError(
            f"{what} must have shape {list(target.shape)} at this step, not {list(value.shape)}"
        )
    target[...] = value


class Recurrent(
    Scan,
    type="recurrent",
    inputs="inputs* initial_states*? parameters*?",
    outputs="outputs*? Out*?",
):
    """StaticRNN. Its block knows a step of an input or an output by the name of the whole."""

    has_states: bool = False
    reverse: bool = False
    is_train: bool = True

    def inner_names(self, inputs: Names, outputs: Names) -> tuple[list[str], list[str]]:
        return [*inputs[0], *self.ex_states], [*self.states, *outputs[0]]

    def parts(self, row: tuple[int, ...]) -> tuple[Any, Any]:
        return (row[0], ...), ...

    def stacked_shape(self, first: Array, step: Array) -> tuple[int, ...]:
        return first.shape[0], *step.shape

    def _times(self, length: int, *others: int) -> Table:
        if not length or set(others) - {length}:
            raise ValueError(f"the inputs need one number of steps, from 1: {[length, *others]}")
        return np.arange(length)[:: -1 if self.reverse else 1, None]

    def compute(self, ctx: Context, *groups: Any) -> Any:
        xs, initial = ([array_of(ctx.machine, x) for x in group] for group in groups[:2])
        table = ctx.machine.derive(self._times, *(x.shape[0] for x in xs))
        outputs, written, ctx.saved = self.scan(ctx, table, xs, initial, groups[2])
        return outputs, written

    def grad(self, ctx: Context, dys: list[Array], ys: list[Array], *groups: Any) -> Any:
        return self.unscan(ctx, ctx.saved, dys, groups[2])


class DynamicRecurrent(
    Scan,
    type="dynamic_recurrent",
    inputs="inputs* initial_states*? parameters*?",
    outputs="outputs*? Out*?",
):
    """DynamicRNN over plain sequences. Paddle has no such op, so files get it as a `while`.

    A static input is a state that never changes. Sequences run longest first, and the states that
    are marked in `reordered` are brought into that order.
    """

    step_inputs: Sequence[str] = ()
    step_outputs: Sequence[str] = ()
    reordered: Sequence[bool] = ()

    def inner_names(self, inputs: Names, outputs: Names) -> tuple[list[str], list[str]]:
        return [*self.step_inputs, *self.ex_states], [*self.states, *self.step_outputs]

    def parts(self, row: tuple[int, ...]) -> tuple[Any, Any]:
        start, running = row
        return slice(start, start + running), slice(0, running)

    def stacked_shape(self, first: Array, step: Array) -> tuple[int, ...]:
        return first.shape[0], *step.shape[1:]

    def compute(self, ctx: Context, inputs: list[Value], boots: list[Value], captured: Any) -> Any:
        machine, lod = ctx.machine, lod_of(inputs[0])
        if len(lod) > 1 or any(map(lod_of, boots)):
            raise ValueError(
                "an input has more LoD levels than were declared. Declare the lod_level of the "
                "data that it comes from."
            )
        xs, initial = ([array_of(machine, x) for x in group] for group in (inputs, boots))
        spans, *others = (
            Spans(ctx, lod_of(v), x.shape[0]) for v, x in zip(inputs, xs, strict=True)
        )
        table, *indices = spans.derive(
            _schedule,
            tuple(other.offsets for other in others),
            tuple(state.shape[0] for state in initial),
            tuple(self.reordered),
        )
        shapes = spans.rows, spans.rows, spans.count
        elements, places, order = (
            machine.constant(index).reshape(size)
            for index, size in zip(indices, shapes, strict=True)
        )
        pairs = zip(initial, self.reordered, strict=True)
        ranked = [state.take(order, 0) if reorder else state for state, reorder in pairs]
        stacks, written, scanned = self.scan(
            ctx, table, [x.take(elements, 0) for x in xs], ranked, captured
        )
        ctx.saved = scanned, elements, places, order, [state.shape[0] for state in initial]
        return [WithLoD(stack.take(places, 0), lod) for stack in stacks], written

    def grad(self, ctx: Context, dys: list[Array], ys: list[Value], *groups: Any) -> Any:
        scanned, elements, places, order, heights = ctx.saved
        ranked = [dy.take(elements, 0) for dy in dys]
        dxs, dstates, totals = self.unscan(ctx, scanned, ranked, groups[2])
        dstates = [
            sum_rows(ctx.xp, height, order, d) if reorder and d is not None else d
            for d, reorder, height in zip(dstates, self.reordered, heights, strict=True)
        ]
        return [None if dx is None else dx.take(places, 0) for dx in dxs], dstates, totals


def _schedule(
    offsets: Offsets, others: Sequence[Table], heights: Sequence[int], reordered: Sequence[bool]
) -> tuple[Table, ...]:
    """The loop's table; the rows in step order; the reverse of that; and the sequences by rank."""
    if any(not np.array_equal(other[1:], offsets.ends) for other in others):
        raise ValueError("all step inputs must have sequences of the same lengths")
    ranking = Ranking(offsets)
    table = np.stack([ranking.before[:-1], ranking.running], 1)
    for height, reorder in zip(heights, reordered, strict=True):
        if height < (offsets.count if reorder else ranking.running.max(initial=0)):
            raise ValueError(
                f"a memory or static input has {height} rows for {offsets.count} sequences"
            )
    places = np.empty_like(ranking.elements)
    places[ranking.elements] = np.arange(offsets.rows)
    # With nothing but empty sequences, one step of no rows gives the outputs their shapes.
    return (
        table if len(table) else np.zeros((1, 2), np.int64),
        ranking.elements,
        places,
        ranking.order,
    )
