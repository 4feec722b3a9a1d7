"""Gathers, scatters, sorts, ranges, crops and seeded draws; and axes and depths as Variables."""

import numpy as np
import paddle.fluid as fluid
from observing import L, given, normal, report, rng, sequences, sizes


def flags(*shape):
    return normal(*shape) > 0


def shifted(*shape):
    return normal(*shape, gradient=False)


LAYERS = {
    "gather_nd": lambda: L.gather_nd(normal(2, 3, 2), given([[[1, 2], [0, 0]], [[1, 2], [1, 0]]])),
    "gather_nd_elements": lambda: L.gather_nd(normal(2, 3), given(np.array([[1, 2], [0, 1]], "int32"))),
    "index_sample": lambda: L.index_sample(normal(2, 3), given([[2, 0], [1, 1]])),
    "scatter": lambda: L.scatter(shifted(4, 2), given([2, 0, 2]), normal(3, 2)),
    "scatter_sums": lambda: L.scatter(shifted(4, 2), given([2, 0, 2]), normal(3, 2), overwrite=False),
    "scatter_nd_add": lambda: L.scatter_nd_add(normal(2, 2, 2), given([[1, 0], [1, 0], [0, 1]]), normal(3, 2)),
    "scatter_nd": lambda: L.scatter_nd(given([[1], [1], [3]]), normal(3, 2), [4, 2]),
    "multiplex": lambda: L.multiplex([normal(3, 2), normal(3, 2)], given(np.array([[1], [0], [1]], "int32"))),
    "shard_index": lambda: L.shard_index(given([[0], [3], [4], [7], [8], [9]]), 10, 3, 1, -2),
    "where": lambda: L.where(flags(3, 3)),
    "unique": lambda: L.unique(given([5, 3, 5, 9, 3])),
    "unique_with_counts": lambda: L.unique_with_counts(given([5, 3, 5, 9, 5]), "int64"),
    "argsort": lambda: L.argsort(sequences(3)),
    "argsort_descending": lambda: L.argsort(normal(3, 2), 0, True),
    "cumsum": lambda: L.cumsum(sequences(3)),
    "cumsum_backwards": lambda: L.cumsum(normal(3, 2), 0, True, True),
    "cumsum_of_integers": lambda: L.cumsum(sizes(1, 2, 3), exclusive=True),
    "reduce_all": lambda: [L.reduce_all(flags(4, 2), 1), L.reduce_all(flags(2, 2))],
    "reduce_any": lambda: L.reduce_any(flags(2, 4), [0], True),
    "finite": lambda: [f(given([1.0, v])) for f in (L.isfinite, L.has_inf, L.has_nan) for v in (0, np.inf, np.nan)],
    "range": lambda: [L.range(1, 8, 3, "int32"), L.range(1, 0, -0.3, "float32"), L.range(0, sizes(3), 1, "int64")],
    "linspace": lambda: [L.linspace(-1, 2, 5, "float32"), L.linspace(3, 4, sizes(1), "float64")],
    "eye": lambda: [L.eye(2), L.eye(2, 3, [2, 1], "int64")],
    "diag": lambda: [L.diag(normal(2, fixed=True)), L.diag(np.array([1, 2], "int32"))],
    "tril": lambda: L.tril(normal(2, 2, 3), -1),
    "triu": lambda: L.triu(normal(3, 3), 1),
    "rank_and_size": lambda: [L.reshape(L.rank(normal(2, 3)), [1]), L.size(normal(2, 3))],
    "expand_as": lambda: L.expand_as(normal(1, 2, fixed=True), shifted(3, 4)),
    "crop": lambda: L.crop(normal(2, 4), [-1, 2], [0, 1]),
    "crop_like": lambda: L.crop(normal(3, 4), shifted(2, 2), sizes(1, 2)),
    "crop_tensor": lambda: L.crop_tensor(normal(2, 4), [2, -1], [0, 1]),
    "crop_by_tensors": lambda: L.crop_tensor(normal(3, 4), [sizes(2), 3], [1, sizes(0)]),
    "pad_constant_like": lambda: L.pad_constant_like(shifted(3, 3), normal(2, 1), 1.5),
    "uniform_like": lambda: L.uniform_random_batch_size_like(sequences(1), [2, -1], output_dim_idx=1, seed=3),
    "gaussian_like": lambda: L.gaussian_random_batch_size_like(normal(3, 1), [-1, 2], mean=1.0, seed=3),
    "uniform_by_tensors": lambda: L.uniform_random([sizes(2), 2], seed=5),
    "gaussian_by_tensor": lambda: L.gaussian_random(sizes(2, 2), seed=5),
    "sampling_id": lambda: L.sampling_id(given(rng.dirichlet([1] * 4, 9), gradient=False), seed=12345, dtype="int64"),
    "concat_on_tensor": lambda: L.concat([normal(2, 1), normal(2, 2)], sizes(1)),
    "split_on_tensor": lambda: L.split(normal(2, 4), 2, sizes(1)),
    "split_by_tensors": lambda: L.split(normal(2, 5), [sizes(2), -1, 1], 1),
    "unsqueeze_by_tensor": lambda: L.unsqueeze(normal(2, 3), sizes(0, 2)),
    "unsqueeze_by_tensors": lambda: L.unsqueeze(normal(2, 3), [sizes(2), 0]),
    "strides_as_tensors": lambda: L.strided_slice(normal(3, 5), [0, 1], [0, 1], [3, 5], [2, sizes(3)]),
    "strided_to_the_start": lambda: L.strided_slice(normal(2, 5), [1], [3], [-1], [-1]),
    "strides_as_tensor": lambda: L.strided_slice(normal(2, 5), [1], [0], [5], sizes(2)),
    "one_hot_of_depth": lambda: [L.one_hot(given([[2], [0]]), sizes(3)), fluid.one_hot(given([1, 0]), sizes(2))],
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS, ("expand_as", "uniform_by_tensors"))
