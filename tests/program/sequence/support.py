import numpy as np

from feedline import fluid
from tests.program.examples import Inputs


def run(build, place=None, dtype="float32", repeats=1):
    """The values of what `build(inputs)` returns, in the last of some runs."""
    main, startup, inputs, scope = fluid.Program(), fluid.Program(), Inputs(dtype), fluid.Scope()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        fetches = fluid.layers.utils.flatten(build(inputs))
    exe = fluid.Executor(place or fluid.CPUPlace())
    exe.run(startup, scope=scope)
    for _ in range(repeats):
        results = exe.run(main, inputs.feed, fetches, scope=scope, return_numpy=False)
    return list(map(np.array, results))


def sequences(x, lengths, width):
    return x.given(x.rng.standard_normal((sum(lengths), width)), [lengths])


def labels(x, *lists):
    values = np.array([value for each in lists for value in each], "int64").reshape(-1, 1)
    return x.given(values, [list(map(len, lists))])


def with_gradient(y, x):
    return y, fluid.gradients(fluid.layers.reduce_sum(y), x)
