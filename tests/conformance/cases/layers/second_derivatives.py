"""Penalties on a gradient, as WGAN-GP has one on its critic's."""

import paddle.fluid as fluid
from observing import L, normal, report, shares


def penalty(x, critic):
    (slope,) = fluid.gradients(critic(x * 1.5), x)
    return L.reduce_sum(L.square(slope), list(range(1, len(x.shape))))


def convolutions(x):
    return L.conv2d(L.leaky_relu(L.conv2d(x, 3, 3, 2, 1), 0.2), 1, 2, bias_attr=False)


def normalized(x):
    return L.fc(L.fc(L.leaky_relu(L.instance_norm(L.conv2d(x, 2, 2))), 3, act="relu"), 1)


def arithmetic(x):
    weight = L.create_parameter([3], "float32", default_initializer=fluid.initializer.Constant(1))
    return L.reduce_mean(L.reshape(L.sqrt(x) / (L.square(x) + weight) - x * weight, [-1, 3, 1]), 1)


LAYERS = {
    "convolutions": lambda: penalty(normal(2, 2, 4, 4), convolutions),
    "normalized": lambda: penalty(normal(2, 1, 3, 4), normalized),
    "arithmetic": lambda: penalty(shares(2, 3), arithmetic),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS, misdeclared=("arithmetic",))
