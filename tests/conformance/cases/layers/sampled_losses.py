"""Losses for many classes. Seeds draw the same classes as in Paddle."""

import paddle.fluid as fluid
from observing import L, given, normal, report, rng, sequences, shares


def labels(count, *shape):
    return given(rng.randint(count, size=shape))


def nce(true=1, **options):
    return L.nce(normal(4, 3), labels(7, 4, true), 7, seed=11, **options)


def own_tree():
    table, code = given([[0, 2, -1], [0, 1, 3]]), given([[1, 0, 0], [0, 1, 1]])
    return L.hsigmoid(normal(2, 3), labels(4, 2, 1), 4, path_table=table, path_code=code, is_custom=True)


def sampled(count, **options):
    return L.sampled_softmax_with_cross_entropy(normal(5, 9), labels(9, 5, 1), count, **options)


LAYERS = {
    "nce": lambda: nce(num_neg_samples=200),
    "nce_weighted": lambda: nce(2, sample_weight=shares(4, 1, gradient=False), bias_attr=False),
    "nce_log_uniform": lambda: nce(sampler="log_uniform"),
    "nce_custom": lambda: nce(sampler="custom_dist", custom_dist=[0.3, 0.05, 0.1, 0.25, 0.02, 0.2, 0.08]),
    "nce_of_sequences": lambda: L.nce(sequences(3), labels(7, 3, 1), 7, seed=11),
    "hsigmoid": lambda: L.hsigmoid(normal(6, 3), labels(6, 6, 1), 6),
    "hsigmoid_full": lambda: L.hsigmoid(normal(6, 3), labels(4, 6, 1), 4, bias_attr=False),
    "hsigmoid_own_tree": own_tree,
    "sampled_softmax": lambda: sampled(6, seed=3),
    "sampled_softmax_with_hits": lambda: sampled(2, seed=8, remove_accidental_hits=False),
    "sampled_softmax_customized": lambda: sampled(
        2,
        use_customized_samples=True,
        customized_samples=labels(9, 5, 3),
        customized_probabilities=shares(5, 3, gradient=False),
    ),
    "bpr": lambda: L.bpr_loss(normal(3, 5), labels(5, 3, 1)),
    "bpr_by_step": lambda: L.bpr_loss(normal(2, 3, 4, gradient=False), labels(4, 2, 3, 1)),
    "sampling_id": lambda: L.sampling_id(given(rng.dirichlet([1] * 5, 12), gradient=False), seed=4, dtype="int64"),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS)
