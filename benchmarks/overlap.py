"""With source and step equally slow, how much longer is an epoch than the slower of them alone?

python benchmarks/overlap.py [--batches 100] [--repeats 9]

Perfect overlap gives 1.0 and none gives 2.0. An epoch is timed from start() to the end, after a
short one that compiles the plan and starts the worker. Exits with an error above 1.1.
It needs two idle cores.
"""

import argparse
import statistics
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from feedline import fluid

ROWS, WIDTH, LAYERS = 128, 512, 4
TARGET = 1.1


def seconds(function, *args):
    began = time.perf_counter()
    function(*args)
    return time.perf_counter() - began


def spin(duration):
    """Pure Python for this much CPU time. A fixed count would drift with the machine's speed."""
    until = time.thread_time() + duration
    while time.thread_time() < until:
        sum(i * i for i in range(300))


def source(work, duration, count):
    def batches():
        batch = np.random.default_rng(0).random((ROWS, WIDTH), "float32")
        for _ in range(count):
            work(duration)
            yield [batch]

    return batches


def trainer(**reader_options):
    """A reader, and a function that trains a small network on one epoch of it."""
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup):
        reader = fluid.layers.py_reader(8, [[-1, WIDTH]], ["float32"], **reader_options)
        hidden = fluid.layers.read_file(reader)
        for _ in range(LAYERS):
            hidden = fluid.layers.fc(hidden, WIDTH, act="tanh")
        loss = fluid.layers.mean(fluid.layers.square(hidden - 0.5))
        fluid.optimizer.SGD(1e-3).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(startup)

    def train(batches):
        reader.decorate_tensor_provider(batches)
        for _ in reader.epoch():
            executor.run(main, fetch_list=[loss])

    return train


def measure(work, count, train_alone, train):
    step_alone = seconds(train_alone, source(spin, 0, count))
    batches = source(work, step_alone / count, count)
    source_alone = seconds(list, batches())
    train(source(spin, 0, 3))
    together = seconds(train, batches)
    return together / max(step_alone, source_alone), source_alone, step_alone, together


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()

    on_thread, in_process = trainer(), trainer(use_multiprocess=True)
    on_thread(source(spin, 0, 3))
    cases = {
        "I/O-bound source on a thread": (time.sleep, on_thread),
        "pure-Python source in a process": (spin, in_process),
    }
    ratios = []
    for name, (work, train) in cases.items():
        runs = [measure(work, options.batches, on_thread, train) for _ in range(options.repeats)]
        ratio, source_alone, step_alone, together = statistics.median_low(runs)
        ratios.append(ratio)
        print(
            f"{name}: {ratio:.2f}x (source {source_alone:.2f} s, step {step_alone:.2f} s, "
            f"together {together:.2f} s)"
        )
    if max(ratios) > TARGET:
        sys.exit(f"Above the target of {TARGET}x.")


if __name__ == "__main__":
    with threadpool_limits(1):  # the step gets one core and the source the other
        main()
