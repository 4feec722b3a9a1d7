"""Gathers, scatters, sorts, ranges, crops and draws."""

import numpy as np

from feedline import fluid

L = fluid.layers


def _differentiable_argsort(x):
    values, indices = L.argsort(x(3, 4), 0, descending=True)
    values.stop_gradient = False
    return values, indices


def _table(rows):
    return fluid.initializer.NumpyArrayInitializer(np.array(rows))


def _tree_samples(x):
    paths, nodes = _table([[1, 3], [1, 4], [2, 5], [2, 0]]), _table([[1], [2], [3], [4], [5]])
    leaves = x.given([[0], [3], [2]])
    return fluid.contrib.layers.tdm_sampler(leaves, [1, 1], [2, 3], 4, paths, nodes, True, False, 1)


def _axis(value):
    return L.fill_constant([1], "int32", value)


EXAMPLES = {
    "gather_nd": lambda x: L.gather_nd(x(2, 3, 2), x.given([[[1, 2], [0, 0], [1, 2]]])),
    "index_sample": lambda x: L.index_sample(x(2, 3), x.given([[2, 0], [1, 1]])),
    "scatter": lambda x: L.scatter(x(4, 2), x.given([2, 0]), x(2, 2)),
    "scatter_sums": lambda x: L.scatter(x(4, 2), x.given([2, 0, 2]), x(3, 2), overwrite=False),
    "scatter_nd_add": lambda x: L.scatter_nd_add(x(2, 2, 3), x.given([[1, 0], [1, 0]]), x(2, 3)),
    "multiplex": lambda x: L.multiplex([x(3, 2), x(3, 2)], x.given([[1], [0], [1]])),
    "where_index": lambda x: L.where(x(3, 3) > 0),
    "unique": lambda x: [*L.unique(ids := x.given([5, 3, 5, 9])), *L.unique_with_counts(ids)],
    "argsort": _differentiable_argsort,
    "cumsum": lambda x: [L.cumsum(x(2, 3)), L.cumsum(x(3, 2), 0, exclusive=True, reverse=True)],
    "any_and_all": lambda x: [L.reduce_any(x(4, 2) > 0, 1), L.reduce_all(x(4, 2) > 0, 1)],
    "finite": lambda x: [f(x.given([1, np.inf])) for f in (L.isfinite, L.has_inf, L.has_nan)],
    "ranges": lambda x: [L.range(1, L.shape(x(7))[0], 2, "int64"), L.linspace(0, 1, 4, x.dtype)],
    "diagonals": lambda x: [L.eye(2, 3), L.diag(x(3)), L.size(x(2, 3))],
    "triangles": lambda x: [L.tril(x(2, 3, 4), 1), L.triu(x(3, 3))],
    "expand_as": lambda x: L.expand_as(x(1, 3), x(2, 6)),
    "crop": lambda x: [L.crop(x(3, 4), x(2, 2), [1, 1]), L.crop_tensor(x(3, 4), [-1, 2], [1, 1])],
    "pad_constant_like": lambda x: L.pad_constant_like(x(3, 4), x(2, 2), 0.5),
    "axes_as_tensors": lambda x: [
        L.concat(L.split(x(2, 4), [_axis(1), -1], _axis(1))[::-1], _axis(1)),
        L.unsqueeze(x(2, 3), [_axis(1)]),
        L.strided_slice(x(5), [0], [0], [5], [_axis(2)]),
        fluid.one_hot(x.given([1, 2]), _axis(3)),
    ],
    "draws_for_a_batch": lambda x: [
        L.uniform_random_batch_size_like(x(3, 1), [-1, 2], seed=1),
        L.gaussian_random_batch_size_like(x(3, 1), [-1, 2], seed=1),
    ],
    "tdm_child": lambda x: fluid.contrib.layers.tdm_child(
        x.given([[1], [2], [0]]), 3, 1, _table([[0, 0, 0, 1], [0, 1, 0, 2], [7, 2, 1, 0]])
    ),
    "tdm_sampler": _tree_samples,
    "shuffle_batch": lambda x: fluid.contrib.layers.shuffle_batch(x(3, 2, 2), x.given([5])),
}
