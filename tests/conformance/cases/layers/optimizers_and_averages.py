"""Losses and all state after a few steps, and parameters inside and after `apply`."""

import json

import paddle.fluid as fluid
from observing import L, build, feed, given, normal, rounded

exe, O = fluid.Executor(fluid.CPUPlace()), fluid.optimizer


def trained(optimizer, average=None, first=None):
    def network():
        hidden = L.fc(normal(4, 3), 2, act="tanh", param_attr=first)
        kept = fluid.ParamAttr(do_model_average=False)
        loss = L.mean(L.square(L.fc(hidden, 1, bias_attr=kept) - given([[1.0], [0], [2], [-1]])))
        optimizer().minimize(loss)
        return loss, average and average()

    return network


def moving_average(**options):
    average = O.ExponentialMovingAverage(0.5, **options)
    average.update()
    return average


def sgd():
    return O.SGD(0.1)


NETWORKS = {
    "adadelta": trained(lambda: O.Adadelta(0.1, 1e-3, 0.9)),
    "adamax": trained(lambda: O.Adamax(0.1, 0.8, 0.9, 1e-3)),
    "decayed_adagrad": trained(lambda: O.DecayedAdagrad(0.1, 0.9)),
    "ftrl": trained(lambda: O.Ftrl(0.1, 0.05, 0.5)),
    "ftrl_power": trained(lambda: O.Ftrl(0.1, lr_power=-0.7)),
    "lamb": trained(lambda: O.LambOptimizer(0.1, 0.2, exclude_from_weight_decay_fn=lambda p: "fc_1" in p.name)),
    "lars": trained(lambda: O.LarsMomentum(0.1, 0.9, 0.5, 0.1)),
    "lookahead": trained(lambda: O.LookaheadOptimizer(sgd(), 0.25, 2)),
    "model_average": trained(sgd, lambda: O.ModelAverage(0.5, 2, 3)),
    "moving_average": trained(sgd, moving_average),
    "moving_average_ramped": trained(sgd, lambda: moving_average(thres_steps=L.learning_rate_scheduler._decay_step_counter(), name="a")),
    "weight_norm": trained(sgd, first=fluid.WeightNormParamAttr()),
    "weight_norm_of_columns": trained(sgd, first=fluid.WeightNormParamAttr(dim=1, name="w")),
}


def values(names):
    return {name: rounded(fluid.global_scope().find_var(name).get_tensor()) for name in names}


def observe(name):
    main, startup, (loss, average) = build(name, NETWORKS[name])
    parameters, seen = [p.name for p in main.all_parameters()], []
    exe.run(startup)
    for steps in (3, 4):
        seen.append([rounded(exe.run(main, feed, [loss])[0]) for _ in range(steps)])
        if average:
            with average.apply(exe):
                seen.append(values(parameters))
    return seen, values(v.name for v in main.list_vars() if v.persistable)


answers = {}
for name in sorted(NETWORKS):
    with fluid.scope_guard(fluid.Scope()):
        answers[name] = observe(name)
print(json.dumps(answers))
