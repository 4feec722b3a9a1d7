"""Arithmetic on two arrays, with Paddle's rule for broadcasting."""

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, require_integers
from feedline.program.ops.math import same_dtype


def aligned(x: Shape, y: Shape, axis: int) -> tuple[Shape, Shape]:
    """Both shapes at one rank: the shorter one starts at `axis` of the longer, or ends with it."""
    if len(x) < len(y):
        return aligned(y, x, axis)[::-1]
    start = len(x) - len(y) if axis == -1 else axis
    while start + len(y) > len(x) and y[-1:] == (1,):
        y = y[:-1]
    if not 0 <= start <= len(x) - len(y):
        raise ValueError(f"{list(y)} does not fit into {list(x)} at axis {axis}")
    return x, (1,) * start + y + (1,) * (len(x) - start - len(y))


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """Sum a gradient over the axes along which an operand of `shape` was repeated."""
    # A run-time size is summed over even where it happens to be 1, so that one recording serves.
    pairs = enumerate(zip(shape, gradient.shape, strict=True))
    axes = tuple(
        axis
        for axis, (size, full) in pairs
        if (type(size) is int and size == 1 and type(full) is not int) or size != full
    )
    return gradient.sum(axes, keepdims=True) if axes else gradient


class Broadcasting(Op, inputs="X Y"):
    """Subclasses give `apply`, on operands of one rank."""

    axis: int = -1

    def infer(self, x: Spec, y: Spec) -> Spec:
        same_dtype(x, y)
        shape = []
        for a, b in zip(*aligned(x.shape, y.shape, self.axis), strict=True):
            if a != b and min(a, b) > 1:
                raise ValueError(
                    f"cannot broadcast {list(x.shape)} with {list(y.shape)} at axis {self.axis}"
                )
            shape.append(max(a, b) if max(a, b) > 1 else min(a, b))
        return x.like(shape)

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        x_shape, y_shape = aligned(x.shape, y.shape, self.axis)
        ctx.saved = x.reshape(x_shape), y.reshape(y_shape)
        return self.apply(ctx, *ctx.saved)

    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        raise NotImplementedError


class Elementwise(Broadcasting):
    """Subclasses also give `dx` and `dy`, at the output's shape."""

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return tuple(
            unbroadcast(rule(ctx, dout, out, *ctx.saved), wide.shape).reshape(operand.shape)
            if needed
            else None
            for rule, operand, wide, needed in zip(
                (self.dx, self.dy), (x, y), ctx.saved, ctx.needs, strict=True
            )
        )

    def dx(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout

    def dy(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout


class Add(Elementwise, type="elementwise_add"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return x + y


class Subtract(Elementwise, type="elementwise_sub"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return x - y

    def dy(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return -dout


class Multiply(Elementwise, type="elementwise_mul"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return x * y

    def dx(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout * y

    def dy(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout * x


def _quotient(ctx: Context, x: Array, y: Array) -> Array:
    """Division as in C++, where a quotient of integers is rounded towards zero."""
    return x / y if x.dtype.kind == "f" else x // y + ((x % y != 0) & ((x < 0) != (y < 0)))


class Divide(Elementwise, type="elementwise_div"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return _quotient(ctx, x, y)

    def dx(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout / y

    def dy(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return -dout * out / y


class FloorDivide(Broadcasting, type="elementwise_floordiv"):
    def infer(self, x: Spec, y: Spec) -> Spec:
        require_integers(x, "the inputs")
        return super().infer(x, y)

    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return _quotient(ctx, x, y)  # despite its name


class Modulo(Broadcasting, type="elementwise_mod"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        """Integers keep the sign of x, and floats take that of y.

        CuPy is exact only in `%` of integers and `fmod` of floats, so each is made of those.
        """
        xp = ctx.xp
        if x.dtype.kind != "f":
            rest = x % y
            return xp.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)
        rest = xp.fmod(x, y)
        return xp.where((rest != 0) & ((x < 0) != (y < 0)), rest + y, rest)


class Power(Elementwise, type="elementwise_pow"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return x**y

    def dx(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout * y * x ** (y - 1)

    def dy(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout * out * ctx.xp.log(x)


class Maximum(Elementwise, type="elementwise_max"):
    """In a tie the gradient goes to y."""

    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return ctx.xp.maximum(x, y)

    def dx(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout * (out != y)

    def dy(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout * (out == y)


class Minimum(Maximum, type="elementwise_min"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return ctx.xp.minimum(x, y)
