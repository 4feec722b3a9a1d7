"""Draws of classes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Op,
    Spec,
    agree,
    require_floats,
    require_integers,
)
from feedline.program.ops.draws import SeededDraws
from feedline.program.ops.sampled.twister import seeded_fractions
from feedline.program.ops.sparse import sum_rows


def fractions(ctx: Context, seed: int, count: int, seeded: Any = seeded_fractions) -> Array:
    """Draws from [0, 1) in float64: fresh ones for seed 0, and otherwise the same on every run."""
    if seed:
        return ctx.machine.constant(ctx.machine.derive(seeded, seed, count)).reshape(count)
    # One float32 draw would favour some of a million classes by a sixteenth.
    coarse, fine = (ctx.machine.uniform((count,)).astype("float64") for _ in range(2))
    return coarse + fine * 2.0**-24


def log_uniform(xp: Any, draws: Array, count: int) -> Array:
    """Classes below `count`, of which the early ones are likelier, as in Zipf's law."""
    return (xp.exp(draws * math.log(count + 1)).astype("int64") - 1) % count


def log_uniform_chance(xp: Any, classes: Array, count: int) -> Array:
    return xp.log1p(1 / (classes + 1.0)) / math.log(count + 1)


class SamplingId(Op, type="sampling_id"):
    """For each row of probabilities, a column drawn by them."""

    min: float = 0.0
    max: float = 1.0
    seed: int = 0

    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        if len(x.shape) != 2 or self.min >= self.max:
            raise ValueError(
                f"needs a matrix and min < max, not {list(x.shape)}, {self.min}, {self.max}"
            )
        return Spec(x.shape[:1], np.dtype("int64"))

    def compute(self, ctx: Context, x: Array) -> Array:
        machine, rows = ctx.machine, x.shape[0]
        if self.seed:
            draws = machine.constant(machine.derive(SeededDraws(self.seed).random, rows))
        else:
            draws = machine.uniform((rows,))
        marks = draws.reshape(rows, 1) * (self.max - self.min) + self.min
        return (ctx.xp.cumsum(x[:, :-1], 1) <= marks).sum(1)


class SampleLogits(
    Op,
    type="sample_logits",
    inputs="Logits Labels CustomizedSamples? CustomizedProbabilities?",
    outputs="SampledLogits SampledLabels Samples Probabilities",
):
    """The logits of the labels, then of distinct drawn classes, less the logs of their chances."""

    use_customized_samples: bool = False
    uniq: bool = True  # Paddle's CPU kernel does not read it either
    remove_accidental_hits: bool = True
    num_samples: int = 1
    seed: int = 0
    scratch_outputs = "LogitsDim", "LabelsDim"

    def infer(self, x: Spec, labels: Spec, *custom: Spec | None) -> tuple[Spec, ...]:
        require_floats(x)
        require_integers(labels, "labels")
        if len(x.shape) != 2 or not agree(labels.shape, (x.shape[0], -1)):
            raise ValueError(f"labels {list(labels.shape)} do not fit logits {list(x.shape)}")
        shape = x.shape[0], labels.shape[1] + self.num_samples
        if self.use_customized_samples and not all(c and agree(c.shape, shape) for c in custom):
            raise ValueError(f"customized samples and probabilities must have shape {list(shape)}")
        floats, ints = Spec(shape, x.dtype), Spec(shape, np.dtype("int64"))
        return floats, ints.like(labels.shape), ints, floats

    def compute(self, ctx: Context, x: Array, labels: Array, classes: Array, chances: Array) -> Any:
        xp, (rows, true) = ctx.xp, labels.shape
        if not self.use_customized_samples:
            classes, chances = self._drawn(ctx, labels, x.shape[1])
        ctx.saved = xp.arange(rows)[:, None] * x.shape[1] + classes
        logits = x.reshape(x.size).take(ctx.saved) - xp.clip(xp.log(chances), -1e20, 1e20).astype(
            x.dtype
        )
        if self.remove_accidental_hits:
            hits = (classes[:, true:, None] == classes[:, None, :true]).any(2)
            logits[:, true:] -= hits.astype(x.dtype) * 1e20
        return (
            logits,
            xp.broadcast_to(xp.arange(true), labels.shape),
            classes.astype("int64"),
            chances.astype(x.dtype),
        )

    def _drawn(self, ctx: Context, labels: Array, count: int) -> tuple[Array, Array]:
        if not 0 < self.num_samples <= count:
            raise ValueError(f"cannot draw {self.num_samples} distinct classes of {count}")
        size, firsts = self.num_samples, np.empty(0, int)
        while len(firsts) < self.num_samples:
            size *= 2
            draws = (
                seeded_fractions(self.seed, size)
                if self.seed
                else ctx.machine.generator(0).random(size)
            )
            drawn = log_uniform(np, draws, count)
            firsts = np.sort(np.unique(drawn, return_index=True)[1])[: self.num_samples]
        xp, tries = ctx.xp, int(firsts[-1]) + 1
        shared = xp.broadcast_to(
            ctx.machine.constant(drawn[firsts]), (labels.shape[0], len(firsts))
        )
        classes = xp.concatenate([labels, shared], 1)
        each = log_uniform_chance(xp, classes, count)
        return classes, each * tries if tries == len(firsts) else -xp.expm1(tries * xp.log1p(-each))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        return sum_rows(ctx.xp, x.size, ctx.saved, dy.reshape(dy.size)).reshape(x.shape)

    def grad_slots(self) -> Sequence[int]:
        return (0,)

    def index_range(self, x: Spec, *_: Spec) -> IndexRange:
        return IndexRange(2 if self.use_customized_samples else 1, x.shape[1])
