"""Long short-term memory, over sequences and for one step."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from feedline.program.ops.base import Array, Context, Op, Spec
from feedline.program.ops.recurrent.gates import (
    SQUASHES,
    blocks,
    require_activations,
    require_shapes,
    store,
)
from feedline.program.ops.sequence.timeline import Timeline
from feedline.program.ops.spans import Spans


class Weights(NamedTuple):
    """An LSTM's parameters, or their gradients."""

    recurrent: Array
    bias: Array  # [4 * size], and then the peepholes of the input, forget and output gates
    projection: Array = None


class Run(NamedTuple):
    """What a pass over a batch leaves: states, and the gates in step order."""

    time: Timeline
    hidden: Array
    cells: Array
    gates: Array


class LSTM(Op, type="lstm", inputs="Input H0? C0? Weight Bias", outputs="Hidden Cell"):
    """Input is already projected, to the candidate and the input, forget and output gates."""

    use_peepholes: bool = True
    is_reverse: bool = False
    gate_activation: str = "sigmoid"
    cell_activation: str = "tanh"
    candidate_activation: str = "tanh"
    scratch_outputs: ClassVar[tuple[str, ...]] = "BatchGate", "BatchCellPreAct"
    differentiable: ClassVar[int] = 2

    def infer(self, x: Spec, h0: Spec | None, c0: Spec | None, weight: Spec, *rest: Spec) -> Any:
        require_activations(self.gate_activation, self.cell_activation, self.candidate_activation)
        width, size = weight.shape[0], weight.shape[-1] // 4
        require_shapes(
            input=(x, (-1, 4 * size)),
            h_0=(h0, (-1, width)),
            c_0=(c0, (-1, size)),
            weight=(weight, (width if rest[1:] else size, 4 * size)),
            projection=(rest[0] if rest[1:] else None, (size, width)),
            bias=(rest[-1], (1, (7 if self.use_peepholes else 4) * size)),
        )
        return x.like((x.shape[0], width)), x.like((x.shape[0], size))

    def compute(
        self, ctx: Context, x: Array, h0: Array, c0: Array, weight: Array, *rest: Array
    ) -> Any:
        time = Timeline(Spans(ctx, ctx.lods[0], x.shape[0]), self.is_reverse)
        ctx.saved = run = self.run(time, x, h0, c0, Weights(weight, rest[-1][0], *rest[:-1]))
        ctx.out_lod = ctx.lods[0]
        return time.restored(run.hidden), time.restored(run.cells)

    def grad(
        self,
        ctx: Context,
        dys: Any,
        ys: Any,
        x: Array,
        h0: Array,
        c0: Array,
        weight: Array,
        *rest: Array,
    ) -> Any:
        weights = Weights(weight, rest[-1][0], *rest[:-1])
        dx, dh0, dc0, d = self.run_back(ctx.saved, dys, (None, None), weights)
        return dx, dh0, dc0, d.recurrent, *[d.projection] * len(rest[:-1]), d.bias[None]

    def run(self, time: Timeline, x: Array, h0: Array, c0: Array, weights: Weights) -> Run:
        xp, size = time.xp, x.shape[1] // 4
        gate = SQUASHES[self.gate_activation].of
        hidden, cells = time.states(weights.recurrent.T, h0), time.states(x[:, :size], c0)
        # Reading a carry, and not the earlier states, lets all that follows the product fuse.
        carried, gates = time.carry(cells, c0), xp.empty(x.shape, x.dtype)
        biases, peeps = blocks(weights.bias[: 4 * size], 4), blocks(weights.bias[4 * size :], 3)
        for now, earlier, live in time.steps():
            # The product hides the wait for these rows' memory, which the gates then take over.
            xp.matmul(hidden[earlier], weights.recurrent, out=gates[now])
            terms = zip(blocks(gates[now], 4), blocks(x, 4), biases, strict=True)
            new, admit, keep, show = (a + time.step_of(b, now) + bias for a, b, bias in terms)
            old = carried[live]
            new = SQUASHES[self.candidate_activation].of(xp, new)
            admit = gate(xp, self._peeping(admit, old, peeps[0]))
            keep = gate(xp, self._peeping(keep, old, peeps[1]))
            cell = self.limit(xp, new * admit + old * keep)
            show = gate(xp, self._peeping(show, cell, peeps[2]))
            shown = show * SQUASHES[self.cell_activation].of(xp, cell)
            store([*blocks(gates[now], 4), cells[now], old], new, admit, keep, show, cell, cell)
            if weights.projection is not None:
                shown = self.projected(xp, shown @ weights.projection)
            hidden[now] = shown
        return Run(time, hidden, cells, gates)

    def run_back(
        self, run: Run, dsteps: Sequence[Array], dfinal: Sequence[Array], weights: Weights
    ) -> tuple[Array, Array, Array, Weights]:
        """The gradients of x, the initial states and the weights.

        They follow from those of the hidden state and the cell: at each step, and if not None, at
        the end of each sequence.
        """
        time, hidden, cells, gates = run
        xp, slope = time.xp, SQUASHES[self.gate_activation].slope
        squash, peeps = SQUASHES[self.cell_activation], blocks(weights.bias[gates.shape[1] :], 3)
        dhidden, dcells = time.carry(hidden, dfinal[0]), time.carry(cells, dfinal[1])
        dgates, back = xp.empty_like(gates), xp.ascontiguousarray(weights.recurrent.T)
        dprojected = xp.empty_like(hidden[: time.rows])
        for now, earlier, live in time.steps(backward=True):
            new, admit, keep, show = blocks(gates[now], 4)
            dshown = dhidden[live] + time.step_of(dsteps[0], now)
            if weights.projection is not None:
                dprojected[now] = self.projected_back(dshown, hidden[now])
                dshown = dprojected[now] @ weights.projection.T
            squashed = squash.of(xp, cells[now])
            dshow = dshown * squashed * slope(show)
            dcell = dcells[live] + dshown * show * squash.slope(squashed)
            if dsteps[1] is not None:
                dcell = dcell + time.step_of(dsteps[1], now)
            dcell = self.limit_back(self._peeping(dcell, dshow, peeps[2]), cells[now])
            dnew = dcell * admit * SQUASHES[self.candidate_activation].slope(new)
            dadmit, dkeep = dcell * new * slope(admit), dcell * cells[earlier] * slope(keep)
            dold = self._peeping(self._peeping(dcell * keep, dadmit, peeps[0]), dkeep, peeps[1])
            store([*blocks(dgates[now], 4), dcells[live]], dnew, dadmit, dkeep, dshow, dold)
            xp.matmul(dgates[now], back, out=dhidden[live])
        dx = time.restored(dgates)
        dbias, dprojection = [dx.sum(0)], None  # in the pass that writes dx
        if self.use_peepholes:
            seen = *[time.earlier(cells)] * 2, cells[: time.rows]
            dbias += [
                (d * cell).sum(0) for d, cell in zip(blocks(dgates, 4)[1:], seen, strict=True)
            ]
        if weights.projection is not None:
            shown = blocks(gates, 4)[3] * squash.of(xp, cells[: time.rows])
            dprojection = shown.T @ dprojected
        dweights = Weights(time.earlier(hidden).T @ dgates, xp.concatenate(dbias), dprojection)
        return dx, time.unranked(dhidden), time.unranked(dcells), dweights

    def _peeping(self, total: Array, value: Array, peephole: Array) -> Array:
        return total + value * peephole if self.use_peepholes else total

    def limit(self, xp: Any, cell: Array) -> Array:
        return cell

    def limit_back(self, dcell: Array, cell: Array) -> Array:
        return dcell

    def projected(self, xp: Any, product: Array) -> Array:
        return product

    def projected_back(self, dhidden: Array, hidden: Array) -> Array:
        return dhidden


class ProjectedLSTM(
    LSTM, type="lstmp", inputs="Input H0? C0? Weight ProjWeight Bias", outputs="Projection Cell"
):
    """An LSTM whose hidden state is projected to another width. A clip of 0 is none."""

    cell_clip: float = 0.0
    proj_clip: float = 0.0
    proj_activation: str = "tanh"
    scratch_outputs = *LSTM.scratch_outputs, "BatchHidden"

    def infer(self, *inputs: Any, **_: Any) -> Any:
        require_activations(self.proj_activation)
        if min(self.cell_clip, self.proj_clip) < 0:
            raise ValueError("cell_clip and proj_clip cannot be negative")
        return super().infer(*inputs)

    @property
    def _activation(self) -> str:
        """Paddle applies the cell's activation in place of any but the identity."""
        return "identity" if self.proj_activation == "identity" else self.cell_activation

    def limit(self, xp: Any, cell: Array) -> Array:
        return _clipped(xp, cell, self.cell_clip)

    def limit_back(self, dcell: Array, cell: Array) -> Array:
        return _clipped_back(dcell, cell, self.cell_clip)

    def projected(self, xp: Any, product: Array) -> Array:
        return _clipped(xp, SQUASHES[self._activation].of(xp, product), self.proj_clip)

    def projected_back(self, dhidden: Array, hidden: Array) -> Array:
        slope = SQUASHES[self._activation].slope(hidden)
        return _clipped_back(dhidden, hidden, self.proj_clip) * slope


def _clipped(xp: Any, x: Array, bound: float) -> Array:
    return xp.clip(x, -bound, bound) if bound else x


def _clipped_back(dy: Array, y: Array, bound: float) -> Array:
    return dy * (abs(y) < bound) if bound else dy


class LSTMUnit(Op, type="lstm_unit", inputs="X C_prev", outputs="C H"):
    """One step. The blocks of X are the input, forget and output gates and the candidate."""

    forget_bias: float = 0.0
    differentiable: ClassVar[int] = 2

    def infer(self, x: Spec, old: Spec) -> tuple[Spec, Spec]:
        require_shapes(cell_t_prev=(old, (-1, -1)), gates=(x, (old.shape[0], 4 * old.shape[-1])))
        return Spec(old.shape, old.dtype), Spec(old.shape, old.dtype)

    def compute(self, ctx: Context, x: Array, old: Array) -> Any:
        admit, keep, show, new = blocks(x, 4)
        admit, keep, show = (
            SQUASHES["sigmoid"].of(ctx.xp, g) for g in (admit, keep + self.forget_bias, show)
        )
        new = ctx.xp.tanh(new)
        squashed = ctx.xp.tanh(cell := keep * old + admit * new)
        ctx.saved = admit, keep, show, new, squashed
        return cell, show * squashed

    def grad(self, ctx: Context, dys: Any, ys: Any, x: Array, old: Array) -> Any:
        admit, keep, show, new, squashed = ctx.saved
        slope, tanh_slope = SQUASHES["sigmoid"].slope, SQUASHES["tanh"].slope
        dcell = dys[0] + dys[1] * show * tanh_slope(squashed)
        dgates = (
            dcell * new * slope(admit),
            dcell * old * slope(keep),
            dys[1] * squashed * slope(show),
        )
        return ctx.xp.concatenate([*dgates, dcell * admit * tanh_slope(new)], 1), dcell * keep
