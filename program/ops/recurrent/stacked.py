"""Layers of LSTMs over a padded batch, with all parameters in one vector as cuDNN has them."""

from typing import Any, ClassVar

from feedline.program.ops.base import Array, Context, Op, Spec
from feedline.program.ops.recurrent.gates import blocks, require_shapes, store
from feedline.program.ops.recurrent.lstm import LSTM, Weights
from feedline.program.ops.sequence.timeline import Timeline
from feedline.program.ops.shapes import pieces
from feedline.program.ops.spans import Spans

_PLAIN = LSTM(use_peepholes=False)
_OUR_ORDER, _THEIR_ORDER = (2, 0, 1, 3), (1, 2, 0, 3)  # cuDNN has the candidate third


class StackedLSTM(Op, type="cudnn_lstm", inputs="Input InitH InitC W", outputs="Out last_h last_c"):
    """Input is [steps, N, width], and the states are [layers * directions, N, hidden_size].

    W holds, for each layer and direction, its input and recurrent matrices, [4 * hidden_size,
    width]; and after all those, two biases for each.
    """

    max_len: int = 20  # cuDNN's bound on the steps, which is not needed here
    dropout_prob: float = 0.0
    is_bidirec: bool = False
    input_size: int = 10
    hidden_size: int = 100
    num_layers: int = 1
    is_test: bool = False
    seed: int = -1
    cache_inputs = ("Cache",)
    differentiable: ClassVar[int] = 3

    @property
    def directions(self) -> int:
        return 1 + self.is_bidirec

    @property
    def weight_size(self) -> int:
        size, directions = self.hidden_size, self.directions
        widths = self.input_size + (self.num_layers - 1) * directions * size
        return 4 * size * directions * (widths + self.num_layers * (size + 2))

    def infer(self, x: Spec, h0: Spec, c0: Spec, weight: Spec) -> Any:
        if min(self.num_layers, self.hidden_size) < 1 or not 0 <= self.dropout_prob < 1:
            raise ValueError("needs num_layers and hidden_size from 1, and dropout_prob below 1")
        state = self.num_layers * self.directions, -1, self.hidden_size
        require_shapes(
            input=(x, (-1, -1, self.input_size)),
            init_h=(h0, state),
            init_c=(c0, state),
            weight=(weight, (self.weight_size,)),
        )
        return Spec((*x.shape[:2], self.directions * self.hidden_size), x.dtype), h0, c0

    def _parameters(self, weight: Array) -> list[list[Array]]:
        """For each layer and direction, views of its two matrices and two biases: [4, size, -1]."""
        size, count = self.hidden_size, self.num_layers * self.directions
        inputs = [
            self.input_size if at < self.directions else self.directions * size
            for at in range(count)
        ]
        widths = [*(width for each in inputs for width in (each, size)), *[1] * 2 * count]
        parts = [
            part.reshape(4, size, -1) for part in pieces(weight, [4 * size * w for w in widths], 0)
        ]
        return [parts[2 * at :][:2] + parts[2 * (count + at) :][:2] for at in range(count)]

    def compute(self, ctx: Context, x: Array, h0: Array, c0: Array, weight: Array) -> Any:
        xp, (steps, count, width) = ctx.xp, x.shape
        parts, rows = Spans.even(ctx, count, steps), x.swapaxes(0, 1).reshape(count * steps, width)
        times = [Timeline(parts, reverse) for reverse in (False, True)[: self.directions]]
        ctx.saved, runs, kept = [], [], None
        for at, views in enumerate(self._parameters(weight)):
            matrix, recurrent, *biases = (
                xp.concatenate([view[block] for block in _OUR_ORDER]) for view in views
            )
            weights = Weights(xp.ascontiguousarray(recurrent.T), (biases[0] + biases[1])[:, 0])
            runs.append(
                _PLAIN.run(times[at % self.directions], rows @ matrix.T, h0[at], c0[at], weights)
            )
            ctx.saved.append((runs[-1], rows, matrix, weights, kept))
            if len(runs) % self.directions == 0:
                rows = xp.concatenate(
                    [run.time.restored(run.hidden) for run in runs[-self.directions :]], 1
                )
                if self.dropout_prob and not self.is_test and len(runs) < h0.shape[0]:
                    kept = (ctx.machine.uniform(rows.shape) >= self.dropout_prob).astype(x.dtype)
                    rows = rows * (kept := kept / (1 - self.dropout_prob))
        return (
            rows.reshape(count, steps, rows.shape[1]).swapaxes(0, 1),
            xp.stack([run.time.final(run.hidden) for run in runs]),
            xp.stack([run.time.final(run.cells) for run in runs]),
        )

    def grad(
        self, ctx: Context, dys: Any, ys: Any, x: Array, h0: Array, c0: Array, weight: Array
    ) -> Any:
        xp, (steps, count, width) = ctx.xp, x.shape
        dh0, dc0, dweight = (xp.empty(like.shape, x.dtype) for like in (h0, c0, weight))
        drows, shares = dys[0].swapaxes(0, 1).reshape(count * steps, dys[0].shape[2]), []
        for at, views in reversed(list(enumerate(self._parameters(dweight)))):
            run, rows, matrix, weights, kept = ctx.saved[at]
            dsteps = blocks(drows, self.directions)[at % self.directions], None
            dfinal = dys[1][at], dys[2][at]
            dgates, dh0[at], dc0[at], d = _PLAIN.run_back(run, dsteps, dfinal, weights)
            for view, ours in zip(
                views, (dgates.T @ rows, d.recurrent.T, d.bias, d.bias), strict=True
            ):
                store(list(view), *(ours.reshape(view.shape)[block] for block in _THEIR_ORDER))
            shares.append(dgates @ matrix)
            if len(shares) == self.directions:
                drows, shares = sum(shares[1:], shares[0]), []
                drows = drows if kept is None else drows * kept
        return drows.reshape(count, steps, width).swapaxes(0, 1), dh0, dc0, dweight
