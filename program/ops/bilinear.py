"""Bilinear forms of two inputs."""

from feedline.program.ops.base import Array, Context, Op, Spec, agree
from feedline.program.ops.math import same_dtype


class BilinearTensorProduct(Op, type="bilinear_tensor_product", inputs="X Y Weight Bias?"):
    """Column k is x @ Weight[k] @ y, for each pair of rows."""

    def infer(self, x: Spec, y: Spec, weight: Spec, bias: Spec | None) -> Spec:
        same_dtype(x, y, weight)
        size, left, right = weight.shape
        if not (agree(x.shape, (-1, left)) and agree(y.shape, (x.shape[0], right))):
            raise ValueError(f"needs matrices of as many rows: {list(x.shape)}, {list(y.shape)}")
        return x.like((x.shape[0], size))

    def compute(self, ctx: Context, x: Array, y: Array, weight: Array, bias: Array) -> Array:
        ctx.saved = (y @ weight.reshape(-1, y.shape[1]).T).reshape(y.shape[0], *weight.shape[:2])
        out = (ctx.saved * x[:, None]).sum(2)
        return out if bias is None else out + bias

    def grad(
        self, ctx: Context, dout: Array, out: Array, x: Array, y: Array, weight: Array, bias: Array
    ) -> Array:
        spread = (dout[:, :, None] * x[:, None]).reshape(x.shape[0], -1)
        return (
            (dout[:, :, None] * ctx.saved).sum(1),
            spread @ weight.reshape(-1, y.shape[1]),
            (spread.T @ y).reshape(weight.shape),
            None if bias is None else dout.sum(0, keepdims=True),
        )
