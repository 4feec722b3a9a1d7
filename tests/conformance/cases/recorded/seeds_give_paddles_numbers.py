"""With a seed, initializers and dropout draw Paddle's own numbers, and the same on every run."""

import json

import numpy as np
import paddle.fluid as fluid

L, init = fluid.layers, fluid.initializer
main, startup = fluid.default_main_program(), fluid.default_startup_program()
main.random_seed, startup.random_seed = 11, 90

INITIALIZERS = {
    "default": None,
    "uniform": init.Uniform(-2.0, 1.0),
    "own_seed": init.Uniform(seed=3),
    "normal": init.Normal(1.0, 2.0),
    "truncated": init.TruncatedNormal(1.0, 0.5),
    "xavier_normal": init.Xavier(uniform=False),
    "msra": init.MSRA(),
    "msra_normal": init.MSRA(uniform=False, fan_in=50),
}
values = {
    key: L.create_parameter([3, 5, 3], "float32", default_initializer=INITIALIZERS[key]) * 1
    for key in sorted(INITIALIZERS)
}
x = fluid.data("x", [None, 12])
values["dropout"] = L.dropout(x, 0.4)
values["dropout_own_seed"] = L.dropout(x, 0.25, seed=5, dropout_implementation="upscale_in_train")
values["gaussian_random"] = L.gaussian_random([7], seed=4)

exe = fluid.Executor(fluid.CPUPlace())
exe.run(startup)
keys = sorted(values)
feed = {"x": np.ones((2, 12), "float32")}
runs = [exe.run(main, feed=feed, fetch_list=[values[key] for key in keys]) for _ in range(3)]
print(json.dumps([dict(zip(keys, (v.ravel()[-12:].tolist() for v in run))) for run in runs]))
