"""The layers of `fluid.contrib`, and the functions of Paddle 2 that 1.8 has."""

import numpy as np
import paddle.fluid as fluid
from observing import L, given, normal, report

C = fluid.contrib.layers


def table(rows):
    return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(np.array(rows, "int32")))


def children():
    tree = table([[0, 0, 0, 1, 2], [0, 1, 0, 3, 4], [0, 1, 0, 5, 0], [0, 2, 1, 0, 0], [7, 2, 1, 0, 0], [8, 2, 2, 0, 0]])
    return C.tdm_child(given(np.array([[1], [2], [0], [4]], "int32")), 6, 2, tree)


def samples(**options):
    """With two nodes on each level, there is only one other to draw."""
    leaves = given(np.array([[0], [2], [1]], "int32"))
    return C.tdm_sampler(leaves, [1, 1], [2, 2], 3, table([[1, 3], [1, 4], [2, 0]]), table([[1], [2], [3], [4]]), **options)


LAYERS = {
    "fused_inner": lambda: C.fused_elemwise_activation(normal(2, 2), normal(2, 2), ["elementwise_mul", "sigmoid"]),
    "fused_outer": lambda: C.fused_elemwise_activation(normal(2, 2), normal(2, 2), "scale,elementwise_add", scale=0.5),
    "partial_concat": lambda: C.partial_concat([normal(2, 3), normal(2, 3)], 1, 2),
    "partial_sum": lambda: C.partial_sum([normal(2, 3), normal(2, 3)], 0, 2),
    "tdm_child": children,
    "tdm_sampler": lambda: samples(output_list=False),
    "tdm_sampler_by_level": lambda: sum(samples(output_positive=False), []),
    "arange": lambda: L.arange(1, 4),
    "full": lambda: [L.full([2, 1], 3, dtype="int64"), L.full_like(normal(2, 3), 1.5, dtype="float32")],
    "clamp": lambda: L.clamp(normal(6), -0.5, 0.4),
    "log_softmax": lambda: L.log_softmax(normal(2, 3), 0),
    "logsumexp": lambda: L.logsumexp(normal(2, 3), 1),
    "logsumexp_of_all": lambda: L.logsumexp(normal(2, 3)),
    "bmm": lambda: L.bmm(normal(2, 1, 2), normal(2, 2, 3)),
    "dot": lambda: L.dot(normal(3), normal(3)),
    "addmm": lambda: L.addmm(normal(2, 2, fixed=True), normal(2, 3, fixed=True), normal(3, 2, fixed=True), 0.5, 2.0),
    "addcmul": lambda: L.addcmul(normal(2, 2), normal(2, 2), normal(2, fixed=True), 0.5),
    "elementwise_equal": lambda: L.elementwise_equal(given([1, 2]), given([1, 3])),
    "nonzero": lambda: L.nonzero(normal(3, 2) > 0, True),
    "t": lambda: L.t(normal(2, 3)),
    "flip": lambda: L.flip(normal(2, 3), [-1]),
    "index_select": lambda: L.index_select(normal(2, 3, 2), given([2, 0, 2]), 1),
    "roll": lambda: L.roll(normal(3, 4), [1, -5], [0, 1]),
    "roll_flat": lambda: L.roll(normal(2, 3), 2),
    "meshgrid": lambda: L.meshgrid([normal(2, gradient=False) * 1, normal(3, fixed=True)])[1],
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS)
