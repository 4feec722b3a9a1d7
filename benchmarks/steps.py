"""What changing sizes and fetch lists cost a step: python -m benchmarks.steps"""

import resource
import statistics
import subprocess
import sys
import time

import numpy as np

from feedline import fluid

L = fluid.layers


def stepper(uses_shape):
    """A function that takes one step of a small network."""
    main, startup, scope, exe = fluid.Program(), fluid.Program(), fluid.Scope(), fluid.Executor()
    with fluid.program_guard(main, startup):
        hidden = L.fc(fluid.data("x", [None, 784]), 200, act="tanh")
        hidden = L.reshape(hidden, [L.shape(hidden)[0] if uses_shape else -1, 200])
        fluid.optimizer.Adam().minimize(loss := L.mean(L.square(L.fc(hidden, 10))))
    exe.run(startup, scope=scope)
    feed = {"x": np.random.default_rng(0).random((64, 784), "float32")}
    return lambda: exe.run(main, feed, [loss], scope=scope)


def seconds(step):
    began = time.perf_counter()
    for _ in range(200):
        step()
    return time.perf_counter() - began


def cost_of_shape():
    plain, shaped = stepper(uses_shape=False), stepper(uses_shape=True)
    return statistics.median(seconds(shaped) / seconds(plain) for _ in range(15))


def peak_megabytes(fetch_lists, batch_sizes):
    hidden, means = fluid.data("x", [None, 16, 64, 64]), []
    for _ in range(8):
        hidden = L.tanh(hidden * L.create_parameter([1], "float32"))
        means.append(L.mean(hidden))
    fluid.optimizer.SGD(0.01).minimize(means[-1])
    (exe := fluid.Executor()).run(fluid.default_startup_program())
    rows = np.ones((64, 16, 64, 64), "float32")
    for _ in range(4):
        for logged in means[:fetch_lists]:
            for short in range(batch_sizes):
                exe.run(feed={"x": rows[short:]}, fetch_list=[logged])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    if sys.argv[1:]:
        print(peak_megabytes(*map(int, sys.argv[1:])))
        return
    command = [sys.executable, "-m", "benchmarks.steps"]
    one, many = (float(subprocess.check_output([*command, *n])) for n in ("11", "82"))
    print(f"peak memory: {one:.0f} MB, and {many / one:.2f}x with 8 fetch lists and 2 batch sizes")
    print(f"a step that uses shape(x)[0] takes {cost_of_shape():.2f}x as long as one that does not")


if __name__ == "__main__":
    main()
