"""The rarer activations, and the simple losses."""

import numpy as np
import paddle.fluid as fluid
from observing import L, given, normal, report, sequences, shares, sizes


def labels(*values):
    return given(np.array(values).reshape(-1, 1))


def fixed(*values):
    return given(np.array(values, "float32").reshape(-1, 1), gradient=False)


def weights():
    return shares(2, 3, gradient=False)


def centres_after_a_step():
    loss = L.center_loss(normal(4, 2), labels(0, 2, 0, 0), 3, 0.5, fluid.ParamAttr("centres"))
    return loss, fluid.default_main_program().global_block().var("centres") * 1


LAYERS = {
    "gelu": lambda: L.gelu(given(np.linspace(-7, 7, 15))),
    "gelu_approximate": lambda: L.gelu(normal(6) * 2, approximate=True),
    "gelu_as_act": lambda: L.fc(sequences(2), 2, act="gelu"),
    "sequence_softmax_as_act": lambda: L.fc(sequences(2), 1, act="sequence_softmax"),
    "teacher_student": lambda: L.teacher_student_sigmoid_loss(given([[0.3], [-1], [2], [0.5], [9]]), fixed(-2, -1, 0.4, 1.7, 1), 5.0),
    "erf": lambda: L.erf(given(np.linspace(-4, 4, 13))),
    "acos": lambda: L.acos(shares(4)),
    "asin": lambda: L.asin(shares(4)),
    "atan": lambda: L.atan(normal(4)),
    "log1p": lambda: L.log1p(shares(4)),
    "brelu": lambda: L.brelu(normal(6), -0.5, 0.5),
    "soft_relu": lambda: L.soft_relu(normal(4)),
    "soft_relu_cut": lambda: L.soft_relu(normal(6, gradient=False), 0.8),
    "selu": lambda: L.selu(normal(6)),
    "mish": lambda: L.mish(given([-30.0, -2, 0, 1, 30])),
    "stanh": lambda: L.stanh(normal(4)),
    "tanh_shrink": lambda: L.tanh_shrink(normal(4)),
    "hard_shrink": lambda: L.hard_shrink(normal(6)),
    "softshrink": lambda: L.softshrink(normal(6), 0.3),
    "pow_by_tensor": lambda: L.pow(shares(3), given([2.5], fixed=True, gradient=False)),
    "prelu_all": lambda: L.prelu(normal(2, 3), "all"),
    "prelu_channel": lambda: L.prelu(normal(2, 3, 1, 2), "channel"),
    "prelu_element": lambda: L.prelu(normal(2, 2, 1, 2), "element"),
    "maxout": lambda: L.maxout(normal(1, 6, 1, 2), 3),
    "maxout_last": lambda: L.maxout(normal(1, 1, 2, 4), 2, axis=-1),
    "bilinear_tensor_product": lambda: L.bilinear_tensor_product(normal(3, 2), normal(3, 3), 2, "tanh"),
    "attention": lambda: fluid.nets.scaled_dot_product_attention(normal(2, 2, 4), normal(2, 3, 4), normal(2, 3, 2), 2),
    "attention_one_head": lambda: fluid.nets.scaled_dot_product_attention(normal(1, 2, 2), normal(1, 3, 2), normal(1, 3, 1)),
    "huber_loss": lambda: L.huber_loss(normal(5, 1), normal(5, 1), 0.8),
    "smooth_l1": lambda: L.smooth_l1(normal(2, 2, 2), normal(2, 2, 2)),
    "smooth_l1_weighted": lambda: L.smooth_l1(normal(2, 3), normal(2, 3), weights(), weights(), 2.0),
    "kldiv_none": lambda: L.kldiv_loss(normal(2, 2), given([[0.5, 0], [-1, 0.2]], gradient=False), "none"),
    "kldiv_mean": lambda: L.kldiv_loss(normal(2, 3), weights()),
    "kldiv_sum": lambda: L.kldiv_loss(normal(2, 3), weights(), "sum"),
    "kldiv_batchmean": lambda: L.kldiv_loss(normal(2, 3), weights(), "batchmean"),
    "rank_loss": lambda: L.rank_loss(fixed(0, 1, 0.5), normal(3, 1), normal(3, 1)),
    "margin_rank_loss": lambda: L.margin_rank_loss(fixed(1, -1, 1, -1), normal(4, 1), normal(4, 1), 0.3),
    "bpr_loss": lambda: L.bpr_loss(sequences(4), labels(0, 3, 1)),
    "dice_loss": lambda: L.dice_loss(shares(2, 2, 3), given([[[0], [2]], [[1], [1]]])),
    "npair_loss": lambda: L.npair_loss(normal(3, 2, fixed=True), normal(3, 2, fixed=True), given([1.0, 0, 1], fixed=True, gradient=False)),
    "center_loss": centres_after_a_step,
    "sigmoid_focal_loss": lambda: L.sigmoid_focal_loss(normal(4, 2), given(np.array([[1], [0], [-1], [2]], "int32")), sizes(2)),
    "sampled_softmax": lambda: L.sampled_softmax_with_cross_entropy(
        normal(2, 6), labels(1, 4), 2, 1, True, True, given([[1, 0, 1], [4, 0, 1]]), weights()
    ),
    "mean_iou": lambda: L.mean_iou(sizes(0, 1, 1, 3, 3, 0), sizes(0, 1, 3, 3, 0, 0), 5),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS)
