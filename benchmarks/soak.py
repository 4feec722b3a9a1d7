"""Start and reset readers many times, and fail if anything grows.

python benchmarks/soak.py [--cycles 10000] [--process-every 100]

Cycles end in turn at the end of the data, mid-epoch, before any run and on a source error.
"""

import argparse
import contextlib
import sys
import threading
import time

import numpy as np
import psutil

from feedline import fluid
from feedline.reader.workers.idle import LINGER_SECONDS

BATCHES = 6
ALLOWED_GROWTH = 1.05  # of memory


class SourceBroke(Exception):
    pass


def source(fails):
    def batches():
        for i in range(BATCHES):
            # Every other batch is large enough for recycled buffers and shared memory.
            yield [np.full((1 + 300 * (i % 2), 1024), i, "float32")]
        if fails:
            raise SourceBroke

    return batches


def make_cycle(use_multiprocess):
    program = fluid.Program()
    with fluid.program_guard(program, fluid.Program()):
        reader = fluid.layers.py_reader(
            2, [[-1, 1024]], ["float32"], use_multiprocess=use_multiprocess
        )
        mean = fluid.layers.mean(fluid.layers.read_file(reader))
    executor = fluid.Executor(fluid.CPUPlace())

    def cycle(number):
        runs, fails = [(BATCHES + 1, False), (2, False), (0, False), (BATCHES + 1, True)][
            number % 4
        ]
        reader.decorate_tensor_provider(source(fails))
        reader.start()
        seen = []
        with contextlib.suppress(SourceBroke if fails else fluid.core.EOFException):
            for _ in range(runs):
                seen.append(round(executor.run(program, fetch_list=[mean])[0].item()))
        reader.reset()
        if seen != list(range(min(runs, BATCHES))):
            sys.exit(f"Cycle {number} delivered {seen}.")

    return cycle


def usage():
    time.sleep(LINGER_SECONDS + 0.5)  # an idle worker waits that long for another epoch
    process = psutil.Process()
    return {
        "threads": threading.active_count(),
        "processes": len(process.children(recursive=True)),
        "descriptors": process.num_fds(),
        "memory_mb": round(process.memory_info().rss / 1e6, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cycles", type=int, default=10_000)
    parser.add_argument("--process-every", type=int, default=100, help="cycles per worker process")
    options = parser.parse_args()
    if options.cycles < 10 or options.process_every < 1:
        parser.error("--cycles must be 10 or more, and --process-every 1 or more")

    on_thread, in_process = make_cycle(False), make_cycle(True)
    samples = []
    for number in range(options.cycles):
        on_thread(number)
        if number % options.process_every == 0:
            in_process(number // options.process_every)
        if (number + 1) % (options.cycles // 10) == 0:
            samples.append(usage())
            print(f"{number + 1:>7} cycles", *(f"{k}={v}" for k, v in samples[-1].items()))

    # The buffer pool fills up at its own pace, so compare the peaks of the two halves.
    early, late = (
        {k: max(s[k] for s in half) for k in samples[0]} for half in (samples[:5], samples[5:])
    )
    grown = [k for k in early if late[k] > early[k] * (ALLOWED_GROWTH if k == "memory_mb" else 1)]
    if grown:
        sys.exit(f"Grew: {', '.join(grown)}.")
    print("Flat.")


if __name__ == "__main__":
    main()
