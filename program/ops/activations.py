"""Functions of one array."""

from feedline.program.ops.base import Array, Context, Op, Spec, normal_axis


class Relu(Op, type="relu"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.maximum(x, 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (y > 0)


class Tanh(Op, type="tanh"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.tanh(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (1 - y * y)


class Softmax(Op, type="softmax"):
    axis: int = -1

    def infer(self, x: Spec) -> Spec:
        normal_axis(self.axis, len(x.shape))
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        # Shifted so that exp cannot overflow, and cut at -64, as in Paddle, so that no
        # probability is zero and its logarithm stays finite.
        e = ctx.xp.exp(ctx.xp.maximum(x - x.max(self.axis, keepdims=True), -64))
        return e / e.sum(self.axis, keepdims=True)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return y * (dy - (dy * y).sum(self.axis, keepdims=True))
