"""Making, rearranging and selecting."""

import numpy as np

from feedline import fluid

L = fluid.layers


def _differentiable_topk(x):
    values, indices = L.topk(x(3, 5), 2)
    values.stop_gradient = False
    return values, indices


def shared_table(x, **options):
    ids = [x.given([1, 4, 1]), x.given([[0], [1], [4]])]
    rows = [
        layer(part, [6, 3], param_attr="table", dtype=x.dtype, **options)
        for layer, part in zip((fluid.embedding, L.embedding), ids, strict=True)
    ]
    return L.concat(rows, 1)


def _initialized(initializer):
    return lambda x: L.create_parameter([3, 4], x.dtype, default_initializer=initializer) * x(4)


EXAMPLES = {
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
    "embedding": lambda x: shared_table(x, padding_idx=4),
    "embedding_many_ids": lambda x: fluid.embedding(
        x.given(x.rng.integers(9, size=100)), [9, 400], dtype=x.dtype
    ),
    "one_hot": lambda x: [L.one_hot(x.given([[2], [0]]), 3), fluid.one_hot(x.given([1, 2]), 3)],
    "weight_norm": lambda x: L.fc(x(2, 3), 2, param_attr=fluid.WeightNormParamAttr(1)),
    "normal": _initialized(fluid.initializer.Normal()),
    "truncated_normal": _initialized(fluid.initializer.TruncatedNormal()),
}

READS_VALUES = {"constants", "slice_by_tensors"}
