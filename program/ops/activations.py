"""Functions of one array. Any of them can be a layer's `act`."""

from typing import ClassVar

from feedline.program.ops.base import Array, Context, Op, Spec, normal_axis, require_floats


class Activation(Op):
    takes_integers: ClassVar[bool] = False

    def infer(self, x: Spec, *_: Spec | None) -> Spec:
        if not self.takes_integers:
            require_floats(x)
        return x


class Softmax(Activation, type="softmax"):
    axis: int = -1

    def infer(self, x: Spec, *_: Spec | None) -> Spec:
        normal_axis(self.axis, len(x.shape))
        return super().infer(x)

    def compute(self, ctx: Context, x: Array) -> Array:
        # Shifted so that exp cannot overflow, and cut at -64, as in Paddle, so that no
        # probability is zero and its logarithm stays finite.
        e = ctx.xp.exp(ctx.xp.maximum(x - x.max(self.axis, keepdims=True), -64))
        return e / e.sum(self.axis, keepdims=True)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return y * (dy - (dy * y).sum(self.axis, keepdims=True))


def sigmoid(ctx: Context, x: Array) -> Array:
    return 1 / (1 + ctx.xp.exp(-x))


def softplus(ctx: Context, x: Array) -> Array:
    return ctx.xp.maximum(x, 0) + ctx.xp.log1p(ctx.xp.exp(-ctx.xp.abs(x)))


class Relu(Activation, type="relu"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.maximum(x, 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (y > 0)


class Relu6(Activation, type="relu6"):
    threshold: float = 6.0

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.clip(x, 0, self.threshold)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ((y > 0) & (y < self.threshold))


class LeakyRelu(Activation, type="leaky_relu"):
    alpha: float = 0.02

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.maximum(x, x * self.alpha)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return ctx.xp.where(y > 0, dy, dy * self.alpha)


class ThresholdedRelu(Activation, type="thresholded_relu"):
    threshold: float = 1.0

    def compute(self, ctx: Context, x: Array) -> Array:
        return x * (x > self.threshold)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (x > self.threshold)


class Elu(Activation, type="elu"):
    alpha: float = 1.0

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.maximum(x, 0) + ctx.xp.expm1(ctx.xp.minimum(x, 0)) * self.alpha

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return ctx.xp.where(x > 0, dy, dy * (y + self.alpha))


class Tanh(Activation, type="tanh"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.tanh(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (1 - y * y)


class Sigmoid(Activation, type="sigmoid"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return sigmoid(ctx, x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * y * (1 - y)


class HardSigmoid(Activation, type="hard_sigmoid"):
    slope: float = 0.2
    offset: float = 0.5

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.clip(x * self.slope + self.offset, 0, 1)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * self.slope * ((y > 0) & (y < 1))


class LogSigmoid(Activation, type="logsigmoid"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return -softplus(ctx, -x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * sigmoid(ctx, -x)


class Softplus(Activation, type="softplus"):
    # From that threshold on, log(1 + exp(x)) is x in float32.
    neutral_attrs: ClassVar = {"beta": (1.0,), "threshold": (20.0,)}

    def compute(self, ctx: Context, x: Array) -> Array:
        return softplus(ctx, x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * sigmoid(ctx, x)


class Softsign(Activation, type="softsign"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return x / (1 + ctx.xp.abs(x))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy / ctx.xp.square(1 + ctx.xp.abs(x))


class Swish(Activation, type="swish"):
    beta: float = 1.0

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = sigmoid(ctx, x * self.beta)
        return x * ctx.saved

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * (ctx.saved + y * self.beta * (1 - ctx.saved))


class HardSwish(Activation, type="hard_swish"):
    threshold: float = 6.0
    scale: float = 6.0
    offset: float = 3.0

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = ctx.xp.clip(x + self.offset, 0, self.threshold)
        return x * ctx.saved / self.scale

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        gate = ctx.saved
        return dy * (gate + x * ((gate > 0) & (gate < self.threshold))) / self.scale


class Exp(Activation, type="exp"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.exp(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * y


class Log(Activation, type="log"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.log(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy / x


class Sqrt(Activation, type="sqrt"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.sqrt(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * 0.5 / y


class Rsqrt(Activation, type="rsqrt"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return 1 / ctx.xp.sqrt(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * -0.5 * y / x


class Reciprocal(Activation, type="reciprocal"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return 1 / x

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return -dy * y * y


class Square(Activation, type="square"):
    takes_integers: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array) -> Array:
        return x * x

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * 2 * x


class Pow(Activation, type="pow", inputs="X FactorTensor?"):
    factor: float = 1.0
    takes_integers: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array, tensor: Array = None) -> Array:
        ctx.saved = self.factor if tensor is None else tensor.astype(x.dtype, copy=False)
        return (x**ctx.saved).astype(x.dtype, copy=False)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        return dy * ctx.saved * x ** (ctx.saved - 1)


class Abs(Activation, type="abs"):
    takes_integers: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.abs(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ctx.xp.sign(x)


class Sin(Activation, type="sin"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.sin(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ctx.xp.cos(x)


class Cos(Activation, type="cos"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.cos(x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return -dy * ctx.xp.sin(x)


class Staircase(Activation):
    """Flat wherever it has a slope at all."""

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return ctx.xp.zeros_like(x)


class Sign(Staircase, type="sign"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.sign(x)


class Floor(Staircase, type="floor"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.floor(x)


class Ceil(Staircase, type="ceil"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.ceil(x)


class Round(Staircase, type="round"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.rint(x)
