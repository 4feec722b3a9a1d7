"""Long short-term memory, over sequences and for one step."""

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
        time = ctx.saved.time
        dhidden, dcells = map(time.gradients, dys)
        dx, d = self.run_back(ctx.saved, dhidden, dcells, Weights(weight, rest[-1][0], *rest[:-1]))
        dh0 = None if h0 is None else time.initial(dhidden)
        dc0 = None if c0 is None else time.initial(dcells)
        return dx, dh0, dc0, d.recurrent, *[d.projection] * len(rest[:-1]), d.bias[None]

    def run(self, time: Timeline, x: Array, h0: Array, c0: Array, weights: Weights) -> Run:
        xp, size = time.xp, x.shape[1] // 4
        gate = SQUASHES[self.gate_activation].of
        hidden = time.states(weights.recurrent.T, h0)
        cells, gates = time.states(x[:, :size], c0), xp.empty(x.shape, x.dtype)
        peeps = blocks(weights.bias[4 * size :], 3)
        for now, earlier in time.steps():
            sums = (
                hidden[earlier] @ weights.recurrent,
                x.take(time.elements[now], 0),
                weights.bias[: 4 * size],
            )
            new, admit, keep, show = (
                a + b + c for a, b, c in zip(*(blocks(s, 4) for s in sums), strict=True)
            )
            old = cells[earlier]
            new = SQUASHES[self.candidate_activation].of(xp, new)
            admit = gate(xp, self._peeping(admit, old, peeps[0]))
            keep = gate(xp, self._peeping(keep, old, peeps[1]))
            cell = self.limit(xp, new * admit + old * keep)
            show = gate(xp, self._peeping(show, cell, peeps[2]))
            shown = show * SQUASHES[self.cell_activation].of(xp, cell)
            store([*blocks(gates[now], 4), cells[now]], new, admit, keep, show, cell)
            hidden[now] = self.project(xp, shown, weights)
        return Run(time, hidden, cells, gates)

    def run_back(
        self, run: Run, dhidden: Array, dcells: Array, weights: Weights
    ) -> tuple[Array, Weights]:
        """The gradients of x and the weights. Those of the states are completed in place."""
        time, hidden, cells, gates = run
        xp, squash, slope = (
            time.xp,
            SQUASHES[self.cell_activation],
            SQUASHES[self.gate_activation].slope,
        )
        dgates, back = xp.empty_like(gates), xp.ascontiguousarray(weights.recurrent.T)
        peeps = blocks(weights.bias[gates.shape[1] :], 3)
        for now, earlier in time.steps(backward=True):
            new, admit, keep, show = blocks(gates[now], 4)
            dshown = self.project_back(dhidden[now], hidden[now], weights)
            squashed = squash.of(xp, cells[now])
            dshow = dshown * squashed * slope(show)
            dcell = dcells[now] + dshown * show * squash.slope(squashed)
            dcell = self.limit_back(self._peeping(dcell, dshow, peeps[2]), cells[now])
            dnew = dcell * admit * SQUASHES[self.candidate_activation].slope(new)
            dadmit, dkeep = dcell * new * slope(admit), dcell * cells[earlier] * slope(keep)
            dold = self._peeping(self._peeping(dcell * keep, dadmit, peeps[0]), dkeep, peeps[1])
            store(blocks(dgates[now], 4), dnew, dadmit, dkeep, dshow)
            dcells[earlier] += dold
            dhidden[earlier] += dgates[now] @ back
        dbias, dprojection = [dgates.sum(0)], None
        if self.use_peepholes:
            seen = *[time.earlier(cells)] * 2, cells[: time.rows]
            dbias += [
                (d * cell).sum(0) for d, cell in zip(blocks(dgates, 4)[1:], seen, strict=True)
            ]
        if weights.projection is not None:
            shown = blocks(gates, 4)[3] * squash.of(xp, cells[: time.rows])
            dprojection = shown.T @ dhidden[: time.rows]
        dweights = Weights(time.earlier(hidden).T @ dgates, xp.concatenate(dbias), dprojection)
        return time.restored(dgates), dweights

    def _peeping(self, total: Array, value: Array, peephole: Array) -> Array:
        return total + value * peephole if self.use_peepholes else total

    def limit(self, xp: Any, cell: Array) -> Array:
        return cell

    def limit_back(self, dcell: Array, cell: Array) -> Array:
        return dcell

    def project(self, xp: Any, shown: Array, weights: Weights) -> Array:
        return shown

    def project_back(self, dhidden: Array, hidden: Array, weights: Weights) -> Array:
        """The gradient of what was projected. `dhidden` becomes that of the bare product."""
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

    def project(self, xp: Any, shown: Array, weights: Weights) -> Array:
        projected = SQUASHES[self._activation].of(xp, shown @ weights.projection)
        return _clipped(xp, projected, self.proj_clip)

    def project_back(self, dhidden: Array, hidden: Array, weights: Weights) -> Array:
        slope = SQUASHES[self._activation].slope(hidden)
        dhidden[...] = _clipped_back(dhidden, hidden, self.proj_clip) * slope
        return dhidden @ weights.projection.T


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
