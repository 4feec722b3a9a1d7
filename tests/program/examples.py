"""Small programs that between them use every op. Adding an op means adding one here.

`build(name)` gives one with its feed and gradients. Every example is deterministic.
"""

from typing import NamedTuple

import numpy as np

from feedline import fluid
from feedline.program.graph import Role
from feedline.program.layers.layer import apply
from feedline.program.ops.compare import Where
from feedline.program.ops.losses import CrossEntropy

L = fluid.layers


class Inputs:
    """Declares a program's inputs, and keeps the values to feed them."""

    def __init__(self, dtype):
        self.dtype, self.feed, self.rng = dtype, {}, np.random.default_rng(0)

    def given(self, values, lengths=(), gradient=True):
        array = np.array(values)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        var = fluid.data(f"x{len(self.feed)}", array.shape, array.dtype, len(lengths))
        var.stop_gradient = not gradient
        self.feed[var.name] = (
            fluid.create_lod_tensor(array, lengths, fluid.CPUPlace()) if lengths else array
        )
        return var

    def __call__(self, *shape):
        return self.given(self.rng.standard_normal(shape))

    def positive(self, *shape):
        return self.given(self.rng.uniform(0.1, 0.9, shape))

    def distribution(self, rows, classes):
        return self.given(self.rng.dirichlet([1] * classes, rows), gradient=False)

    def sequences(self, *shape, lengths=((0, 3, 1, 0, 2),)):
        return self.given(self.rng.standard_normal((6, *shape)), lengths)

    def sizes(self, *values):
        return self.given(np.array(values, "int32"))


def _differentiable_topk(x):
    values, indices = L.topk(x(3, 5), 2)
    values.stop_gradient = False
    return values, indices


def _label_smooth(x):
    label = x.positive(2, 4)
    smooth = L.label_smooth(label, x.distribution(1, 4), 0.2)
    label.stop_gradient = False
    return smooth


def _shared_table(x, **options):
    ids = [x.given([1, 4, 1]), x.given([[0], [1], [4]])]
    rows = [
        layer(part, [6, 3], param_attr="table", dtype=x.dtype, **options)
        for layer, part in zip((fluid.embedding, L.embedding), ids, strict=True)
    ]
    return L.concat(rows, 1)


def _trained(make_optimizer, **options):
    def example(x):
        loss = L.mean(L.square(L.fc(_shared_table(x, **options), 2)))
        make_optimizer().minimize(loss)
        return loss

    return example


def _initialized(initializer):
    return lambda x: L.create_parameter([3, 4], x.dtype, default_initializer=initializer) * x(4)


ACTIVATIONS = """abs ceil cos elu exp floor hard_sigmoid hard_swish leaky_relu logsigmoid relu relu6
    round sigmoid sign sin softmax softplus softsign square swish tanh thresholded_relu"""

MATH = {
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

TENSORS = {
    "reshape": lambda x: L.reshape(x(2, 6), [0, -1, 2]),
    "reshape_by_tensors": lambda x: L.reshape(x(2, 6), [L.shape(x(3))[0], -1]),
    "flatten": lambda x: L.flatten(x(2, 3, 2), 2),
    "squeeze": lambda x: L.squeeze(x(2, 1, 3), [1]),
    "unsqueeze": lambda x: L.unsqueeze(x(2, 3), [0, -1]),
    "transpose": lambda x: L.transpose(x(2, 3, 4), [1, 2, 0]),
    "expand": lambda x: L.expand(x(2, 3), [2, 3]),
    "concat": lambda x: L.concat([x(2, 1), x(2, 3)], -1),
    "stack": lambda x: L.stack([x(2, 3), x(2, 3)], -2),
    "unstack": lambda x: L.unstack(x(2, 3, 2), 1)[1:],
    "split": lambda x: L.split(x(2, 6), [1, -1, 2])[1:],
    "slice": lambda x: x(3, 4, 5)[1, :, -3:],
    "slice_by_tensors": lambda x: L.slice(x(3, 4), [0, 1], x.sizes(1, 0), [x.sizes(3), 2]),
    "strided_slice": lambda x: x(3, 7)[:, 5:0:-2],
    "reverse": lambda x: L.reverse(x(2, 3), [0, 1]),
    "pad": lambda x: L.pad(x(2, 3), [1, 0, 2, 1], 0.5),
    "gather": lambda x: L.gather(x(4, 2), x.given([3, 0, 1])),
    "gather_repeats": lambda x: L.gather(x(4, 2), x.given([[3], [0], [3]]), overwrite=False),
    "top_k": _differentiable_topk,
    "arg_extremes": lambda x: [L.argmax(x(3, 4), 1), L.argmin(x(4))],
    "assign": lambda x: L.assign(x(2, 3)),
    "constants": lambda x: [
        L.assign(np.arange(4).reshape(2, 2)),
        L.fill_constant([x.sizes(2), 3], "int32", 7),
        L.fill_constant_batch_size_like(x(5, 2), [-1, 3], x.dtype, 1.5),
        L.zeros_like(x(2)),
        L.ones_like(x(2)),
    ],
    "embedding": lambda x: _shared_table(x, padding_idx=4),
    "embedding_many_ids": lambda x: fluid.embedding(
        x.given(x.rng.integers(9, size=100)), [9, 400], dtype=x.dtype
    ),
    "one_hot": lambda x: [L.one_hot(x.given([[2], [0]]), 3), fluid.one_hot(x.given([1, 2]), 3)],
    "normal": _initialized(fluid.initializer.Normal()),
    "truncated_normal": _initialized(fluid.initializer.TruncatedNormal()),
}

LOSSES = {
    "cross_entropy": lambda x: L.cross_entropy(x.positive(3, 4), x.given([[1], [-100], [3]])),
    "cross_entropy_ignores_a_class": lambda x: apply(
        CrossEntropy(ignore_index=2), x.positive(2, 2, 4), x.given([[1, 2], [0, 3]])
    ),
    "cross_entropy_soft": lambda x: L.cross_entropy(x.positive(3, 4), x.distribution(3, 4), True),
    "softmax_loss": lambda x: L.softmax_with_cross_entropy(
        x(3, 4), x.given([[1], [255], [3]]), ignore_index=255, return_softmax=True
    )[0],
    "softmax_loss_axis": lambda x: L.softmax_with_cross_entropy(
        x(2, 3, 2), x.given([[[1, 0]], [[2, 2]]]), axis=1
    ),
    "softmax_loss_soft": lambda x: L.softmax_with_cross_entropy(
        x(3, 4), x.distribution(3, 4), True
    ),
    "sigmoid_loss": lambda x: L.sigmoid_cross_entropy_with_logits(
        x(4), x.given([1, -1, 0, 0.5], gradient=False), -1, normalize=True
    ),
    "log_loss": lambda x: L.log_loss(x.positive(2, 1), x.given([[1.0], [0]], gradient=False)),
    "label_smooth": _label_smooth,
    "accuracy": lambda x: [L.accuracy(x(4, 3), x.given([[0], [1], [2], [1]]), k) for k in (1, 2)],
    "auc": lambda x: L.auc(x.positive(4, 2), x.given([[0], [1], [1], [0]]), "ROC", 7, 1, 2)[:2],
}

SEQUENCES = {
    **{
        f"sequence_pool_{kind}": lambda x, kind=kind: L.sequence_pool(x.sequences(2, 2), kind)
        for kind in ("average", "sum", "sqrt", "max", "first", "last")
    },
    **{
        f"sequence_pool_{kind}_long": lambda x, kind=kind: L.sequence_pool(x.sequences(1000), kind)
        for kind in ("sum", "max")
    },
    "sequence_pool_nested": lambda x: L.sequence_pool(
        L.sequence_pool(x.sequences(2, lengths=[[2, 1], [1, 2, 3]]), "max"), "average"
    ),
    "sequence_conv": lambda x: L.sequence_conv(x.sequences(2), 3, 4),
    "sequence_conv_ahead": lambda x: L.sequence_conv(x.sequences(2), 3, 2, padding_start=1),
    "sequence_softmax": lambda x: L.sequence_softmax(x.sequences(1)),
    "sequence_reverse": lambda x: L.sequence_reverse(x.sequences(2)),
    "sequence_expand_as": lambda x: L.sequence_expand_as(x(5, 2), x.sequences(1)),
    "sequence_pad": lambda x: L.sequence_pad(x.sequences(2), x.given([9.0], gradient=False), 4),
    "sequence_unpad": lambda x: L.sequence_unpad(x(3, 4, 2), x.given([2, 0, 4])),
    "sequence_mask": lambda x: L.sequence_mask(x.given([2, 0, 3])),
    "lod_reset": lambda x: L.lod_reset(x(6, 2), target_lod=[0, 4, 6]),
}

# Convolution changes its method when image width times batch size reaches 256.
IMAGE_SIZES = {"narrow": (2, 7), "wide": (24, 25)}
WINDOWS = {
    "plain": {},
    "strided": {"stride": [2, 1], "padding": 1},
    "strided_across": {"stride": 2, "padding": "SAME"},
    "dilated": {"dilation": 2, "padding": [1, 0, 2, 1]},
    "grouped": {"groups": 2},
    "depthwise": {"groups": 4, "use_cudnn": False, "padding": 1},
    "nhwc": {"data_format": "NHWC", "stride": [1, 2]},
}
POOLS = {
    "tiled": {"pool_size": 2, "pool_stride": 2},
    "overlapping": {"pool_size": 3, "pool_stride": 2, "pool_padding": 1},
    "ceil": {"pool_size": [2, 3], "pool_stride": 2, "ceil_mode": True, "exclusive": False},
    "global": {"global_pooling": True},
    "nhwc": {"pool_size": 2, "pool_padding": "SAME", "data_format": "NHWC"},
}


def _on_images(layer, size, **options):
    batch, width = IMAGE_SIZES[size]
    shape = (batch, 6, width, 4) if "NHWC" in options.values() else (batch, 4, 6, width)
    return lambda x: getattr(L, layer)(x(*shape), **options)


IMAGES = {
    **{
        f"{layer}_{case}_{size}": _on_images(layer, size, num_filters=4, filter_size=(3, 2), **o)
        for layer in ("conv2d", "conv2d_transpose")
        for case, o in WINDOWS.items()
        for size in IMAGE_SIZES
    },
    **{
        f"pool2d_{kind}_{case}": _on_images("pool2d", "narrow", pool_type=kind, **options)
        for kind in ("max", "avg")
        for case, options in POOLS.items()
    },
    **{
        f"conv2d_pointwise_{size}": _on_images("conv2d", size, num_filters=3, filter_size=1)
        for size in IMAGE_SIZES
    },
    "conv2d_then_pool": lambda x: fluid.nets.simple_img_conv_pool(x(40, 2, 6, 10), 3, 3, 2, 2),
    "batch_norm": _on_images("batch_norm", "narrow"),
    "batch_norm_nhwc": _on_images("batch_norm", "wide", data_layout="NHWC"),
    "batch_norm_frozen": _on_images("batch_norm", "narrow", use_global_stats=True),
    "batch_norm_of_rows": lambda x: L.batch_norm(x(5, 3)),
}

optimizer, clip = fluid.optimizer, fluid.clip
TRAINING = {
    "sgd": _trained(lambda: optimizer.SGD(0.1, grad_clip=clip.GradientClipByValue(0.1))),
    "momentum": _trained(lambda: optimizer.Momentum(L.piecewise_decay([1], [0.1, 0.01]), 0.9)),
    "adagrad": _trained(lambda: optimizer.Adagrad(0.1, grad_clip=clip.GradientClipByNorm(0.1))),
    "rmsprop": _trained(lambda: optimizer.RMSProp(0.01, momentum=0.5, centered=True)),
    "adam": _trained(lambda: optimizer.Adam(regularization=fluid.regularizer.L1Decay(0.1))),
    "adam_lazy": _trained(
        lambda: optimizer.Adam(lazy_mode=True, grad_clip=clip.GradientClipByGlobalNorm(0.1)),
        is_sparse=True,
    ),
}

EXAMPLES = MATH | TENSORS | LOSSES | SEQUENCES | IMAGES | TRAINING


class Example(NamedTuple):
    main: fluid.Program
    startup: fluid.Program
    feed: dict
    outputs: list
    loss: fluid.Variable | None  # None where there is nothing to differentiate, or an optimizer
    gradients: dict  # of the loss, by the name of an input or a parameter

    @property
    def fetches(self):
        return [*self.outputs, *self.gradients.values()]


def build(name, dtype="float32"):
    main, startup, inputs = fluid.Program(), fluid.Program(), Inputs(dtype)
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        made = EXAMPLES[name](inputs)
        outputs = list(made) if isinstance(made, list | tuple) else [made]
        return Example(main, startup, inputs.feed, outputs, *_differentiate(main, outputs))


def _differentiate(main, outputs):
    block = main.global_block()
    floats = [v for v in outputs if v.numpy_dtype.kind == "f" and not v.stop_gradient]
    if not floats or any(op.role is Role.OPTIMIZE for op in block.ops):
        return None, {}
    loss = L.sums([L.reduce_sum(L.sin(v)) for v in floats])  # sin weights each element differently
    leaves = [v for v in block.vars.values() if v.is_data or v.persistable]
    pairs = zip(leaves, fluid.gradients(loss, leaves), strict=True)
    return loss, {leaf.name: gradient for leaf, gradient in pairs if gradient is not None}
