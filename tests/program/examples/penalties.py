"""Gradients as results, so that what is checked is their own gradient."""

from feedline import fluid

L = fluid.layers


def _slopes(result):
    block = result.block
    leaves = [var for var in block.vars.values() if var.is_data or var.persistable]
    return [slope for slope in fluid.gradients(L.square(result), leaves) if slope is not None]


def _critic(x):
    maps = L.leaky_relu(L.instance_norm(L.conv2d(x(2, 1, 4, 3), 2, 2, bias_attr=False)), 0.2)
    return _slopes(L.fc(L.pool2d(maps, 2, "avg"), 2, act="tanh"))


def _curves(x):
    a, b = x(2, 3), x.positive(3)
    parts = [L.elu(a) / L.sqrt(b), L.sigmoid(a * 2 + 1) * L.log(b), L.exp(L.relu(a)) - b]
    return _slopes(L.matmul(L.transpose(L.concat(parts, 1), [1, 0]), a))


EXAMPLES = {"second_derivatives_of_a_critic": _critic, "second_derivatives_of_curves": _curves}
