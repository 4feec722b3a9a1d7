"""A linear-chain conditional random field.

Row 0 of the transitions scores a sequence's first tag, row 1 its last, and row 2 + i each step from
tag i. With Length, the other inputs are padded to [N, steps, ...].
"""

from typing import Any

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
    agree,
    require_floats,
    require_integers,
)
from feedline.program.ops.math import same_dtype
from feedline.program.ops.sequence.padding import as_sequences, padded
from feedline.program.ops.sequence.tags import check_tags, tags_of
from feedline.program.ops.sequence.timeline import Timeline
from feedline.program.ops.spans import take_or
from feedline.program.ops.sparse import sum_rows


def _check(x: Spec, weight: Spec, label: Spec | None, length: Spec | None) -> None:
    require_floats(x)
    same_dtype(x, weight)
    if label is not None:
        require_integers(label, "labels")
    if len(x.shape) != (2 if length is None else 3):
        raise ValueError(
            f"the input must be [rows, tags], or [N, steps, tags] with length, not {list(x.shape)}"
        )
    if not agree(weight.shape, (x.shape[-1] + 2, x.shape[-1])):
        raise ValueError(f"transitions {list(weight.shape)} do not fit {x.shape[-1]} tags")


class LinearChainCRF(
    Op, type="linear_chain_crf", inputs="Emission Transition Label Length?", outputs="LogLikelihood"
):
    """The negative log-likelihood of each sequence's labels, which is 0 for an empty one.

    The forward-backward algorithm runs on probabilities, rescaled at each step, so that a step is
    one product.
    """

    scratch_outputs = "Alpha", "EmissionExps", "TransitionExps"

    def infer(self, x: Spec, weight: Spec, label: Spec, length: Spec | None) -> Spec:
        _check(x, weight, label, length)
        return Spec((-1 if length is None else x.shape[0], 1), x.dtype)

    def compute(self, ctx: Context, x: Array, weight: Array, label: Array, length: Array) -> Array:
        xp, size = ctx.xp, x.shape[-1]
        parts, x = as_sequences(ctx, x, ctx.lods[0] or ctx.lods[2], length)
        check_tags(ctx, tags := tags_of(parts, label, ctx.lods[2], length is not None), size)
        time = Timeline(parts)
        x, tags = time.ordered(x), time.ordered(tags)
        # Every path takes as many scores from each, so these shifts cancel.
        x, weight = x - x.max(1, keepdims=True), weight - weight.max()
        emitted, factors = xp.exp(x), xp.exp(weight)
        priors, beliefs, scales = time.carry(x), time.states(x), xp.empty_like(x[:, :1])
        priors[...] = factors[0]
        for now, _, live in time.steps():
            joint = priors[live] * emitted[now]
            scales[now] = joint.sum(1, keepdims=True)
            beliefs[now] = joint / scales[now]
            priors[live] = beliefs[now] @ factors[2:]
        sources = time.states(tags)  # the row of the transitions that leads on from each state
        sources[: time.rows] = tags + 2
        moves = time.earlier(sources) * size + tags
        scores = xp.take_along_axis(x, tags[:, None], 1)[:, 0] + weight.reshape(-1).take(moves)
        costs = parts.sum(time.restored(xp.log(scales[:, 0]) - scores))
        last_tags = xp.maximum(time.final(sources) - 2, 0)
        ends = xp.log((time.final(beliefs) * factors[1]).sum(1)) - weight[1].take(last_tags)
        ctx.out_lod, ctx.saved = (), (time, tags, moves, emitted / scales, factors, beliefs)
        return xp.where(parts.lengths > 0, costs + ends, 0).reshape(parts.count, 1)

    def grad(
        self, ctx: Context, dy: Array, y: Array, x: Array, weight: Array, *given: Array
    ) -> Any:
        time, tags, moves, emitted, factors, beliefs = ctx.saved
        xp, rows, back = ctx.xp, time.rows, ctx.xp.ascontiguousarray(factors[2:].T)
        futures = time.states(emitted)  # as if each element were last, until the loop corrects it
        futures[:rows] = factors[1] / (beliefs[:rows] * factors[1]).sum(1, keepdims=True)
        for now, earlier, _ in time.steps(backward=True):
            futures[earlier] = (futures[now] * emitted[now]) @ back
        shares = time.ordered(time.spans.spread(dy))
        chances = beliefs[:rows] * futures[:rows]
        dx = time.restored((chances - (tags[:, None] == xp.arange(x.shape[-1]))) * shares)
        pairs = time.earlier(beliefs).T @ (futures[:rows] * emitted * shares)
        taken = sum_rows(xp, weight.size, moves, shares[:, 0]).reshape(weight.shape)
        ends = [take_or(xp, dx, time.spans.end_rows(last)).sum(0) for last in (False, True)]
        dweight = xp.concatenate([xp.stack(ends), pairs * factors[2:] - taken[2:]])
        return dx if given[1] is None else padded(time.spans, dx, x.shape[1]), dweight


class CRFDecoding(
    Op, type="crf_decoding", inputs="Emission Transition Label? Length?", outputs="ViterbiPath"
):
    """The likeliest tags; or with Label, 1 where they are right and 0 where they are wrong."""

    def infer(self, x: Spec, weight: Spec, label: Spec | None, length: Spec | None) -> Spec:
        _check(x, weight, label, length)
        shape = (x.shape[0], 1) if length is None else x.shape[:2]
        return Spec(shape, np.dtype("int64"), x.lod_level)

    def compute(self, ctx: Context, x: Array, weight: Array, label: Array, length: Array) -> Array:
        parts, rows = as_sequences(ctx, x, ctx.lods[0], length)
        time, xp = Timeline(parts), ctx.xp
        best, priors, onward = time.ordered(rows), time.carry(rows), time.carry(rows)
        priors[...], onward[...] = weight[0], weight[1]
        for now, _, live in time.steps():
            best[now] += priors[live]
            priors[live] = (best[now][:, :, None] + weight[2:]).max(1)
        path, into = xp.empty(time.rows, "int64"), xp.ascontiguousarray(weight[2:].T)
        for now, _, live in time.steps(backward=True):
            path[now] = (best[now] + onward[live]).argmax(1)
            onward[live] = into.take(path[now], 0)
        path = time.restored(path)
        if label is not None:
            path = (path == tags_of(parts, label, ctx.lods[2], length is not None)).astype("int64")
        return path[:, None] if length is None else padded(parts, path, x.shape[1])
