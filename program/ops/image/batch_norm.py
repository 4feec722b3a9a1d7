"""Batch normalisation."""

from collections.abc import Sequence

from feedline.program.ops.base import Array, Context, Op, Spec


class BatchNorm(
    Op, type="batch_norm", inputs="X Scale Bias Mean Variance", outputs="Y MeanOut VarianceOut"
):
    momentum: float = 0.9
    epsilon: float = 1e-5
    is_test: bool = False
    use_global_stats: bool = False
    data_layout: str = "NCHW"
    scratch_outputs = "SavedMean", "SavedVariance"

    def channel_axis(self, rank: int) -> int:
        if not 2 <= rank <= 5:
            raise ValueError(f"the input must have 2 to 5 dimensions, not {rank}")
        return rank - 1 if self.data_layout == "NHWC" else 1

    @property
    def _learns(self) -> bool:
        return not (self.is_test or self.use_global_stats)

    @property
    def changes_state(self) -> bool:
        return self._learns

    def _passes_through(self, x: Array, scale: Array) -> bool:
        """One value per channel has no spread, so Paddle leaves it and the statistics alone."""
        return self._learns and bool(x.size == scale.size)

    def infer(
        self, x: Spec, scale: Spec, bias: Spec, mean: Spec, variance: Spec
    ) -> tuple[Spec, ...]:
        if (channels := x.shape[self.channel_axis(len(x.shape))]) not in (-1, *scale.shape):
            raise ValueError(
                f"the input has {channels} channels, but the layer has {scale.shape[0]}"
            )
        return x, mean, variance

    def compute(
        self, ctx: Context, x: Array, scale: Array, bias: Array, mean: Array, variance: Array
    ) -> Array:
        if self._passes_through(x, scale):
            return x, mean, variance
        channel = self.channel_axis(x.ndim)
        others = tuple(axis for axis in range(x.ndim) if axis != channel)
        wide = [size if axis == channel else 1 for axis, size in enumerate(x.shape)]
        centre, spread = _moments(ctx, x, others, wide) if self._learns else (mean, variance)
        inverse_std = 1 / ctx.xp.sqrt(spread + self.epsilon)
        factor = scale * inverse_std
        ctx.saved = centre.reshape(wide).copy(), inverse_std, others, wide
        if not self._learns:  # in this form a convolution can take it into its filters
            return x * factor.reshape(wide) + (bias - mean * factor).reshape(wide), mean, variance
        for moving, current in ((mean, centre), (variance, spread)):
            moving *= self.momentum
            moving += current * (1 - self.momentum)
        y = (x - centre.reshape(wide)) * factor.reshape(wide) + bias.reshape(wide)
        return y, mean, variance

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, scale: Array, *_: Array) -> Array:
        """Each pass centres `x` again, which costs less than keeping a centred copy."""
        if self._passes_through(x, scale):
            return dy, ctx.xp.zeros_like(scale), ctx.xp.zeros_like(scale)
        centre, inverse_std, others, wide = ctx.saved
        dbias = dy.sum(others)
        dscale = (dy * (x - centre)).sum(others) * inverse_std
        factor = scale * inverse_std
        if self._learns:  # the batch's own mean and variance depend on x too
            count = x.size // scale.size
            slope, level = dscale * inverse_std / count, dbias / count
            dy = dy - (x - centre) * slope.reshape(wide) - level.reshape(wide)
        return dy * factor.reshape(wide), dscale, dbias

    def grad_slots(self) -> Sequence[int]:
        return 0, 1, 2


def _moments(ctx: Context, x: Array, others: tuple[int, ...], wide: list[int]) -> Array:
    """Mean and variance in one pass. Little cancels, as both start from one sample's mean."""
    near = x[:1].mean(others)
    moved = x - near.reshape(wide)
    rest = moved.mean(others)
    return near + rest, ctx.xp.maximum((moved * moved).mean(others) - rest * rest, 0)
