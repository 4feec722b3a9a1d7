"""Losses and measures of labelled sequences, and losses for many classes."""

from feedline import fluid

L = fluid.layers
LENGTHS = [[0, 3, 1, 0, 2]]


def tags(x, values=(2, 0, 0, 1, 1, 2), lengths=LENGTHS):
    return x.given([[value] for value in values], lengths)


def crf(x, emissions, label, length=None):
    cost = L.linear_chain_crf(emissions, label, "transitions", length)
    best = (L.crf_decoding(emissions, "transitions", given, length) for given in (None, label))
    return cost, *best


def padded_labels(x):
    return x.given([[2, 2], [0, 9], [1, 9]]), x.given([2, 0, 1])


def padded_ctc(x):
    label, lengths = padded_labels(x)
    return L.warpctc(x(4, 3, 3), label, 0, False, x.given([4, 2, 1]), lengths)


def padded_edit_distance(x):
    found, lengths = L.ctc_greedy_decoder(x(3, 4, 3), 0, x.given([4, 0, 3]))
    label, label_lengths = padded_labels(x)
    return found, *L.edit_distance(found, label, False, None, lengths, label_lengths)


def nce(sampler):
    options = {"sampler": sampler, "custom_dist": [0.1, 0.5, 0.15, 0.25], "seed": 3}
    return lambda x: L.nce(
        x(2, 3), x.given([[1], [3]]), 4, x.given([[0.5], [2]], gradient=False), **options
    )


def own_tree(x):
    paths = {"path_table": x.given([[0, 2, -1], [0, 1, 3]]), "path_code": x.given([[1, 0, 0]] * 2)}
    return L.hsigmoid(x(2, 3), x.given([[1], [3]]), 4, is_custom=True, **paths)


EXAMPLES = {
    "crf": lambda x: crf(x, x.sequences(3), tags(x)),
    "crf_padded": lambda x: crf(x, x(3, 2, 3), *padded_labels(x)),
    "chunk_eval": lambda x: L.chunk_eval(tags(x), tags(x, (2, 0, 1, 1, 1, 2)), "IOB", 1),
    "ctc": lambda x: L.warpctc(x.sequences(3), tags(x, (1, 1, 0, 1), [[0, 2, 0, 0, 2]]), 2),
    "ctc_padded": padded_ctc,
    "edit_distance": lambda x: L.edit_distance(
        L.ctc_greedy_decoder(x.sequences(3), 0), tags(x), False, [1]
    ),
    "edit_distance_padded": padded_edit_distance,
    **{f"nce_{sampler}": nce(sampler) for sampler in ("uniform", "log_uniform", "custom_dist")},
    "hsigmoid": lambda x: L.hsigmoid(x(3, 2), x.given([[0], [4], [2]]), 5),
    "hsigmoid_own_tree": own_tree,
    "sampled_softmax": lambda x: L.sampled_softmax_with_cross_entropy(
        x(2, 9), x.given([[0], [7]]), 4, seed=5
    ),
    "bpr_loss": lambda x: L.bpr_loss(x(2, 4), x.given([[0], [3]])),
    "sampling_id": lambda x: L.sampling_id(x.distribution(5, 4), seed=2),
}

READS_VALUES = {"crf_padded", "ctc_padded"}
