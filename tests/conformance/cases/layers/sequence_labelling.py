"""CRF, CTC and the measures of their results, on sequences with a LoD and on padded ones."""

import numpy as np
import paddle.fluid as fluid
from observing import L, given, normal, report, rng

LENGTHS = [[3, 1, 0, 5]]


def tags(count, lengths=LENGTHS):
    return given(rng.randint(count, size=(sum(lengths[0]), 1)), lengths)


def crf(x, label, length=None):
    shared = fluid.ParamAttr("transitions")
    cost = L.linear_chain_crf(x, label, shared, length)
    return [cost] + [L.crf_decoding(x, shared, each, length) for each in (None, label)]


def padded(count, steps, *rest):
    return given(rng.randint(count, size=(3, steps) + rest))


def chunks(scheme, count, excluded=None, lengths=None):
    labels = rng.randint(count, size=(60, 1))
    found = labels.copy()
    found[::7] = rng.randint(count, size=(9, 1))
    if lengths:
        pair = [given(each.reshape(3, 20)) for each in (found, labels)]
    else:
        pair = [given(each, [[25, 0, 1, 34]]) for each in (found, labels)]
    return L.chunk_eval(pair[0], pair[1], scheme, 2, excluded, lengths and given(lengths))


def ctc(**options):
    label = given(np.array([[1], [1], [3], [1], [3], [3], [1]], "int32"), [[2, 1, 4]])
    return L.warpctc(normal(12, 4, lengths=[[3, 2, 7]]), label, **options)


LAYERS = {
    "crf": lambda: crf(normal(9, 3, lengths=LENGTHS), tags(3)),
    "crf_padded": lambda: crf(normal(3, 4, 3), padded(3, 4, 1), given([[2], [4], [1]])),
    "chunks_iob": lambda: chunks("IOB", 5),
    "chunks_ioe": lambda: chunks("IOE", 5),
    "chunks_iobes": lambda: chunks("IOBES", 9),
    "chunks_plain": lambda: chunks("plain", 3),
    "chunks_excluded_and_padded": lambda: chunks("IOB", 5, [1], [20, 3, 11]),
    "ctc": ctc,
    "ctc_by_times": lambda: ctc(blank=2, norm_by_times=True),
    "ctc_padded": lambda: L.warpctc(
        normal(6, 3, 4), padded(3, 3).astype("int32"), 3, False, given([4, 6, 2]), given([2, 3, 1])
    ),
    "greedy": lambda: L.ctc_greedy_decoder(normal(20, 3, lengths=[[9, 1, 10]]), 1),
    "greedy_all_blank": lambda: L.ctc_greedy_decoder(given([[1.0, 0]] * 3, [[2, 1]]), 0),
    "greedy_padded": lambda: L.ctc_greedy_decoder(normal(3, 6, 3), 0, given([[6], [0], [4]]), 7),
    "distance": lambda: L.edit_distance(tags(3, [[9, 0, 70, 2]]), tags(3, [[6, 2, 80, 5]])),
    "distance_ignoring": lambda: L.edit_distance(tags(4), tags(4, [[0, 4, 2, 6]]), False, [0, 2]),
    "distance_padded": lambda: L.edit_distance(
        padded(3, 5), padded(3, 4), False, None, given([5, 0, 3]), given([2, 4, 4])
    ),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS, misdeclared=("distance_padded",))
