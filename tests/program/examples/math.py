"""Activations, arithmetic, reductions and products."""

from feedline import fluid
from feedline.program.layers.layer import apply
from feedline.program.ops.compare import Where

L = fluid.layers


ACTIVATIONS = """abs ceil cos elu exp floor hard_sigmoid hard_swish leaky_relu logsigmoid relu relu6
    round sigmoid sign sin softmax softplus softsign square swish tanh thresholded_relu"""

EXAMPLES = {
    "bmm": lambda x: L.bmm(x(2, 1, 3), x(2, 3, 2)),
    **{n: lambda x, n=n: getattr(L, n)(x(4, 5) * 3) for n in ACTIVATIONS.split()},
    **{
        n: lambda x, n=n: getattr(L, n)(x.positive(2, 3))
        for n in ("log", "sqrt", "rsqrt", "reciprocal")
    },
    **{
        f"elementwise_{n}_{case}": lambda x, n=n, a=a, b=b, axis=axis: getattr(
            L, f"elementwise_{n}"
        )(x.positive(*a), x.positive(*b), axis)
        for n in ("add", "sub", "mul", "div", "pow", "max", "min")
        for case, a, b, axis in [("inner", (2, 3, 4), (3, 1), 1), ("both", (3,), (2, 1), -1)]
    },
    **{
        f"reduce_{n}_{case}": lambda x, n=n, a=a: getattr(L, f"reduce_{n}")(x(2, 3, 4), *a)
        for n in ("sum", "mean", "max", "min", "prod")
        for case, a in {"all": (), "one": (1,), "kept": ([0, -1], True)}.items()
    },
    "softmax_axis": lambda x: L.softmax(x(2, 3, 4), axis=1),
    "pow": lambda x: L.pow(x.positive(3), 1.5),
    "integer_division": lambda x: [
        layer(x.given([7, -7, 5]), x.given([2, 2, -3]))
        for layer in (L.elementwise_div, L.elementwise_floordiv, L.elementwise_mod)
    ],
    "mean": lambda x: L.mean(x(2, 3)),
    "scale": lambda x: L.scale(x(3), 2, 1, bias_after_scale=False),
    "scale_by_tensor": lambda x: L.scale(x(3), x.given([1.5], gradient=False), 1),
    "cast": lambda x: L.cast(x(3), "float64"),
    "sum": lambda x: L.sums([x(2, 3), x(2, 3), x(2, 3)]),
    "clip": lambda x: L.clip(x(3, 4), -0.5, 0.5),
    "fc": lambda x: L.fc([x(2, 3, 4), x(2, 3, 2)], 5, num_flatten_dims=2, act="tanh"),
    "matmul": lambda x: L.matmul(x(2, 3), x(3, 4)),
    "matmul_stacks": lambda x: L.matmul(x(2, 2, 4, 3), x(2, 2, 5, 4), True, True, 0.5),
    "matmul_stack_by_matrix": lambda x: L.matmul(x(2, 3, 4), x(5, 4), False, True),
    "matmul_matrix_by_stack": lambda x: L.matmul(x(4, 3), x(2, 4, 5), True),
    "matmul_vectors": lambda x: L.matmul(x(3), x(3)),
    "matmul_stack_by_vector": lambda x: L.matmul(x(2, 4, 3), x(3)),
    "l2_normalize": lambda x: L.l2_normalize(x(2, 3, 2), 1, 0.1),
    "cos_sim": lambda x: L.cos_sim(x(3, 4), x(3, 4)),
    "cos_sim_one_row": lambda x: L.cos_sim(x(3, 2, 2), x(1, 2, 2)),
    "layer_norm": lambda x: L.layer_norm(x(2, 3, 4)),
    "dropout": lambda x: L.dropout(x(4, 5), 0.3, seed=1),
    "dropout_upscaled": lambda x: L.dropout(x(4, 5), 0.3, False, 1, None, "upscale_in_train"),
    "dropout_test": lambda x: L.dropout(x(4, 5), 0.3, is_test=True),
    "comparisons": lambda x: [(a := x(4)) < 0, a <= 0, a > 0, a >= 0, a == 0, a != 0],
    "logic": lambda x: [
        L.logical_not(layer(x(6) > 0, x(6) > 0))
        for layer in (L.logical_and, L.logical_or, L.logical_xor)
    ],
    "where": lambda x: apply(Where(), x(5) > 0, x(5), x(5)),
    "one_input_used_twice": lambda x: (a := x.positive(2, 3)) * a + 2 / a,
}
