"""The rarer activations, and losses that are made of other layers."""

from feedline import fluid

L = fluid.layers

ACTIVATIONS = "atan brelu erf gelu hard_shrink mish selu soft_relu softshrink stanh tanh_shrink"

EXAMPLES = {
    **{n: lambda x, n=n: getattr(L, n)(x(4, 5) * 2) for n in ACTIVATIONS.split()},
    **{n: lambda x, n=n: getattr(L, n)(x.positive(2, 3)) for n in ("acos", "asin", "log1p")},
    "gelu_approximate": lambda x: L.gelu(x(4, 5), approximate=True),
    "pow_by_tensor": lambda x: L.pow(x.positive(3), x.given([1.5])),
    "prelu": lambda x: [L.prelu(x(2, 3, 2), mode) for mode in ("all", "channel", "element")],
    "maxout": lambda x: L.maxout(x(2, 6, 2, 2), 3),
    "bilinear_tensor_product": lambda x: L.bilinear_tensor_product(x(3, 2), x(3, 4), 5),
    "smooth_l1": lambda x: L.smooth_l1(x(2, 3, 2), x(2, 3, 2), sigma=1.5),
    "sigmoid_focal_loss": lambda x: L.sigmoid_focal_loss(
        x(4, 2), x.given([[1], [0], [-1], [2]]), x.sizes(2)
    ),
    "mean_iou": lambda x: L.mean_iou(x.sizes(0, 1, 1, 3), x.sizes(0, 1, 3, 3), 4),
}
