"""The rarer functions of one array. Any of them can be a layer's `act` too."""

from feedline.program.ops.activations import Activation, sigmoid, softplus
from feedline.program.ops.base import Array, Context


class BRelu(Activation, type="brelu"):
    t_min: float = 0.0
    t_max: float = 24.0

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.clip(x, self.t_min, self.t_max)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ((x > self.t_min) & (x < self.t_max))


class SoftRelu(Activation, type="soft_relu"):
    threshold: float = 40.0

    def compute(self, ctx: Context, x: Array) -> Array:
        return softplus(ctx, ctx.xp.clip(x, -self.threshold, self.threshold))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * sigmoid(ctx, x) * (ctx.xp.abs(x) < self.threshold)


class Selu(Activation, type="selu"):
    scale: float = 1.0507009873554805
    alpha: float = 1.6732632423543772

    def compute(self, ctx: Context, x: Array) -> Array:
        return (ctx.xp.maximum(x, 0) + ctx.xp.expm1(ctx.xp.minimum(x, 0)) * self.alpha) * self.scale

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ctx.xp.where(x > 0, self.scale, y + self.alpha * self.scale)


class Mish(Activation, type="mish"):
    threshold: float = 20.0  # where Paddle's softplus turns to its asymptotes; ours needs none

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = ctx.xp.tanh(softplus(ctx, x))
        return x * ctx.saved

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (ctx.saved + x * (1 - ctx.saved * ctx.saved) * sigmoid(ctx, x))


class STanh(Activation, type="stanh"):
    scale_a: float = 0.67
    scale_b: float = 1.7159

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = ctx.xp.tanh(x * self.scale_a)
        return ctx.saved * self.scale_b

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (1 - ctx.saved * ctx.saved) * (self.scale_a * self.scale_b)


class TanhShrink(Activation, type="tanh_shrink"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return x - ctx.xp.tanh(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ctx.xp.square(ctx.xp.tanh(x))


class Shrink(Activation):
    """Zero near zero, and of slope one elsewhere."""

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (y != 0)


class HardShrink(Shrink, type="hard_shrink"):
    threshold: float = 0.5

    def compute(self, ctx: Context, x: Array) -> Array:
        return x * (ctx.xp.abs(x) > self.threshold)


class SoftShrink(Shrink, type="softshrink"):
    __annotations__ = {"lambda": float}  # Paddle's name for it is a keyword

    def compute(self, ctx: Context, x: Array) -> Array:
        return x - ctx.xp.clip(x, -self.attrs["lambda"], self.attrs["lambda"])


setattr(SoftShrink, "lambda", 0.5)


class Log1p(Activation, type="log1p"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.log1p(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy / (1 + x)


class Atan(Activation, type="atan"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.arctan(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy / (1 + x * x)


class Asin(Activation, type="asin"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.arcsin(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy / ctx.xp.sqrt(1 - x * x)


class Acos(Activation, type="acos"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.arccos(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return -dy / ctx.xp.sqrt(1 - x * x)
