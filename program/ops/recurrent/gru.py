"""Gated recurrent units, over sequences and for one step."""

from collections.abc import Sequence
from typing import Any

from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
)
from feedline.program.ops.recurrent.gates import (
    SQUASHES,
    blocks,
    require_activations,
    require_shapes,
    store,
)
from feedline.program.ops.sequence.timeline import Timeline
from feedline.program.ops.spans import (
    Spans,
)


class Gated(Op):
    """Input is already projected. Its blocks are the update gate, the reset gate and the candidate.

    The weight's memory holds a [size, 2 * size] matrix for the gates, then the candidate's.
    """

    origin_mode: bool = False  # the update gate weighs the old state, not the candidate

    @property
    def activations(self) -> tuple[str, str]:
        """Of the gates, and of the candidate."""
        raise NotImplementedError

    def hidden_spec(self, x: Spec, old: Spec | None, weight: Spec, bias: Spec | None) -> Spec:
        require_activations(*self.activations)
        size = weight.shape[0]
        require_shapes(
            input=(x, (-1, 3 * size)),
            hidden=(old, (-1, size)),
            weight=(weight, (size, 3 * size)),
            bias=(bias, (1, 3 * size)),
        )
        return x.like((x.shape[0], size))

    def step(self, xp: Any, x: Array, old: Array, matrices: Sequence[Array], gates: Array) -> Array:
        """The new state. This fills `gates`."""
        gate, squash = (SQUASHES[name].of for name in self.activations)
        both, (update, reset, new) = 2 * old.shape[1], blocks(gates, 3)
        gates[:, :both] = gate(xp, x[:, :both] + old @ matrices[0])
        new[...] = squash(xp, x[:, both:] + (reset * old) @ matrices[1])
        return new + update * (old - new) if self.origin_mode else old + update * (new - old)

    def step_back(
        self, dy: Array, old: Array, transposed: Sequence[Array], gates: Array, dx: Array
    ) -> Array:
        """The old state's gradient. This fills `dx`."""
        gate_slope, slope = (SQUASHES[name].slope for name in self.activations)
        (update, reset, new), (dupdate, dreset, dnew) = blocks(gates, 3), blocks(dx, 3)
        share, change = (1 - update, old - new) if self.origin_mode else (update, new - old)
        store([dupdate, dnew], dy * change * gate_slope(update), dy * share * slope(new))
        dkept = dnew @ transposed[1]
        dreset[...] = dkept * old * gate_slope(reset)
        return dy * (1 - share) + dkept * reset + dx[:, : 2 * old.shape[1]] @ transposed[0]


def _matrices(weight: Array) -> tuple[Array, Array]:
    size, flat = weight.shape[0], weight.reshape(-1)
    return flat[: 2 * size * size].reshape(size, 2 * size), flat[2 * size * size :].reshape(
        size, size
    )


def _parameter_gradients(xp: Any, old: Array, gates: Array, dx: Array) -> tuple[Array, Array]:
    size = old.shape[1]
    parts = old.T @ dx[:, : 2 * size], (blocks(gates, 3)[1] * old).T @ dx[:, 2 * size :]
    dweight = xp.concatenate([part.reshape(-1) for part in parts]).reshape(size, 3 * size)
    return dweight, dx.sum(0, keepdims=True)


class GRU(Gated, type="gru", inputs="Input H0? Weight Bias?", outputs="Hidden"):
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    is_reverse: bool = False
    scratch_outputs = "BatchGate", "BatchResetHiddenPrev", "BatchHidden"

    @property
    def activations(self) -> tuple[str, str]:
        return self.gate_activation, self.activation

    def infer(self, x: Spec, h0: Spec | None, weight: Spec, bias: Spec | None) -> Spec:
        return self.hidden_spec(x, h0, weight, bias)

    def compute(self, ctx: Context, x: Array, h0: Array, weight: Array, bias: Array) -> Array:
        time, matrices = (
            Timeline(Spans(ctx, ctx.lods[0], x.shape[0]), self.is_reverse),
            _matrices(weight),
        )
        hidden, gates = time.states(matrices[1], h0), ctx.xp.empty(x.shape, x.dtype)
        for now, earlier, _ in time.steps():
            step = time.step_of(x, now)
            step = step if bias is None else step + bias
            hidden[now] = self.step(ctx.xp, step, hidden[earlier], matrices, gates[now])
        ctx.out_lod, ctx.saved = ctx.lods[0], (time, hidden, gates)
        return time.restored(hidden)

    def grad(
        self, ctx: Context, dy: Array, y: Array, x: Array, h0: Array, weight: Array, bias: Array
    ) -> Any:
        time, hidden, gates = ctx.saved
        back = [ctx.xp.ascontiguousarray(matrix.T) for matrix in _matrices(weight)]
        dhidden, dx = time.carry(hidden), ctx.xp.empty_like(gates)
        for now, earlier, live in time.steps(backward=True):
            total = dhidden[live] + time.step_of(dy, now)
            dhidden[live] = self.step_back(total, hidden[earlier], back, gates[now], dx[now])
        dweight, dbias = _parameter_gradients(ctx.xp, time.earlier(hidden), gates, dx)
        dh0 = None if h0 is None else time.unranked(dhidden)
        return time.restored(dx), dh0, dweight, None if bias is None else dbias


class GRUUnit(
    Gated,
    type="gru_unit",
    inputs="Input HiddenPrev Weight Bias?",
    outputs="Hidden ResetHiddenPrev Gate",
):
    activation: int = 2
    gate_activation: int = 1

    @property
    def activations(self) -> tuple[str, str]:
        names = dict(enumerate(SQUASHES))
        gate, candidate = (names.get(n, str(n)) for n in (self.gate_activation, self.activation))
        return gate, candidate

    def infer(self, x: Spec, old: Spec, weight: Spec, bias: Spec | None) -> Any:
        hidden = self.hidden_spec(x, old, weight, bias)._replace(lod_level=0)
        return hidden, hidden, Spec(x.shape, x.dtype)

    def compute(self, ctx: Context, x: Array, old: Array, weight: Array, bias: Array) -> Any:
        if old.shape[0] != x.shape[0]:
            raise ValueError(f"the input has {x.shape[0]} rows, but hidden has {old.shape[0]}")
        ctx.saved = gates = ctx.xp.empty(x.shape, x.dtype)
        hidden = self.step(ctx.xp, x if bias is None else x + bias, old, _matrices(weight), gates)
        return hidden, blocks(gates, 3)[1] * old, gates

    def grad(
        self, ctx: Context, dy: Array, y: Array, x: Array, old: Array, weight: Array, bias: Array
    ) -> Any:
        dx = ctx.xp.empty_like(gates := ctx.saved)
        dold = self.step_back(dy, old, [matrix.T for matrix in _matrices(weight)], gates, dx)
        dweight, dbias = _parameter_gradients(ctx.xp, old, gates, dx)
        return dx, dold, dweight, None if bias is None else dbias
