"""Optimizers, with clipping, weight decay and schedules."""

from feedline import fluid
from tests.program.examples.tensors import shared_table

L = fluid.layers


def _trained(make_optimizer, **options):
    def example(x):
        loss = L.mean(L.square(L.fc(shared_table(x, **options), 2)))
        make_optimizer().minimize(loss)
        return loss

    return example


def _averaged(x):
    loss = _trained(lambda: optimizer.SGD(0.1))(x)
    optimizer.ModelAverage(0.5, 1, 2)
    optimizer.ExponentialMovingAverage(0.5).update()
    return loss


optimizer, clip = fluid.optimizer, fluid.clip
EXAMPLES = {
    "sgd": _trained(lambda: optimizer.SGD(0.1, grad_clip=clip.GradientClipByValue(0.1))),
    "momentum": _trained(lambda: optimizer.Momentum(L.piecewise_decay([1], [0.1, 0.01]), 0.9)),
    "adagrad": _trained(lambda: optimizer.Adagrad(0.1, grad_clip=clip.GradientClipByNorm(0.1))),
    "rmsprop": _trained(lambda: optimizer.RMSProp(0.01, momentum=0.5, centered=True)),
    "adam": _trained(lambda: optimizer.Adam(regularization=fluid.regularizer.L1Decay(0.1))),
    "adadelta": _trained(lambda: optimizer.Adadelta(1.0, 0.01)),
    "adamax": _trained(lambda: optimizer.Adamax(0.1)),
    "decayed_adagrad": _trained(lambda: optimizer.DecayedAdagrad(0.1)),
    "ftrl": _trained(lambda: optimizer.Ftrl(0.1, 0.01)),
    "lamb": _trained(lambda: optimizer.Lamb(0.1)),
    "lars_momentum": _trained(lambda: optimizer.LarsMomentum(0.1, 0.9, 0.5)),
    "averages": _averaged,
    "adam_lazy": _trained(
        lambda: optimizer.Adam(lazy_mode=True, grad_clip=clip.GradientClipByGlobalNorm(0.1)),
        is_sparse=True,
    ),
}
