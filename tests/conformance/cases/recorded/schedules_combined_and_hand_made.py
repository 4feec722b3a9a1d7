"""Schedules that wrap one another, the state that they leave, and a rate for one parameter."""

import json
import math

import numpy as np
import paddle.fluid as fluid
from paddle.fluid.layers.learning_rate_scheduler import _decay_step_counter

L = fluid.layers
exe = fluid.Executor(fluid.CPUPlace())


def hand_made():
    with fluid.default_main_program()._lr_schedule_guard():
        return 0.1 * (L.ops.cos(L.ops.floor(_decay_step_counter() / 2) * (math.pi / 4)) + 1) / 2


SCHEDULES = {
    "constant": lambda: 0.1,
    "cycle": lambda: L.polynomial_decay(0.1, 3, 0.01, power=2.0, cycle=True),
    "hand_made": hand_made,
    "inverse_stairs": lambda: L.inverse_time_decay(0.1, 3, 0.5, staircase=True),
    "natural_stairs": lambda: L.natural_exp_decay(0.1, 3, 0.5, staircase=True),
    "warm_noam": lambda: L.linear_lr_warmup(L.noam_decay(16, 4, 2.0), 3, 0.0, 0.1),
    "warm_pieces": lambda: L.linear_lr_warmup(L.piecewise_decay([3, 5], [0.3, 0.2, 0.1]), 2, 0, 0.3),
}
result = {}
for key in sorted(SCHEDULES):
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        attr = fluid.ParamAttr("w", fluid.initializer.Constant(1.0), learning_rate=0.5)
        loss = L.mean(L.square(L.create_parameter([1], "float32", attr=attr)))
        optimizer = fluid.optimizer.Momentum(SCHEDULES[key](), 0.5, name="main")
        optimizer.minimize(loss)
        rate = optimizer._global_learning_rate()
    exe.run(startup)
    test = main.clone(for_test=True)
    steps = []
    for _ in range(8):
        steps.append(np.concatenate(exe.run(main, fetch_list=[rate, loss])).tolist())
        exe.run(test, fetch_list=[loss])
    result[key] = {"steps": steps, "state": sorted(v.name for v in main.list_vars() if v.persistable)}
print(json.dumps(result))
