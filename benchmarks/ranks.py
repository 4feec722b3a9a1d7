"""How many more samples a second does LeNet train on with two ranks than with one?

python benchmarks/ranks.py [--ranks 2] [--steps 100] [--repeats 3]

Each rank has one BLAS thread and batches of 64. Jobs of one rank and of several take turns; each
times one epoch after a short one that compiles the plan, and the medians are compared. Exits with
an error below 0.8 times the number of ranks. It needs mpiexec and an idle core for each rank.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np

from feedline import distributed, fluid

BATCH_SIZE = 64
TARGET_PER_RANK = 0.8
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def lenet(image, label):
    for filters in (20, 50):
        image = fluid.nets.simple_img_conv_pool(image, filters, 5, 2, 2, act="relu")
    guess = fluid.layers.fc(image, 10, act="softmax")
    return fluid.layers.mean(fluid.layers.cross_entropy(guess, label))


def train(steps):
    """One rank's part of a job. Rank 0 prints the samples per second of the whole job."""
    group = distributed.init()
    random = np.random.default_rng(group.rank)
    images = random.uniform(-1, 1, (steps * BATCH_SIZE, 1, 28, 28)).astype("float32")
    labels = random.integers(0, 10, (len(images), 1))
    slots = [fluid.data("image", [None, 1, 28, 28]), fluid.data("label", [None, 1], "int64")]
    loader = fluid.io.DataLoader.from_generator(slots, capacity=16, iterable=False)
    loss = lenet(*slots)
    fluid.optimizer.Adam(1e-3).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name)

    def epoch(samples):
        loader.set_sample_generator(lambda: zip(images[:samples], labels, strict=False), BATCH_SIZE)
        loader.start()
        with suppress(fluid.core.EOFException):
            while True:
                executor.run(program, fetch_list=[loss])
        loader.reset()
        return group.sum(samples)

    epoch(5 * BATCH_SIZE)
    began = time.perf_counter()
    speed = epoch(len(images)) / (time.perf_counter() - began)
    if group.rank == 0:
        print(speed)


def run_job(ranks, steps):
    beside_python = shutil.which("mpiexec", path=os.path.dirname(sys.executable))
    if not (mpiexec := beside_python or shutil.which("mpiexec")):
        sys.exit("There is no mpiexec. Run: pip install 'feedline[mpi]' mpich")
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--train", f"--steps={steps}"]
    return float(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def compare(ranks, steps, repeats):
    speeds = [(run_job(1, steps), run_job(ranks, steps)) for _ in range(repeats)]
    alone, together = map(statistics.median, zip(*speeds, strict=True))
    result = {
        "ranks": ranks,
        "samples_per_s_one_rank": round(alone),
        "samples_per_s": round(together),
        "speedup": round(together / alone, 3),
    }
    print(json.dumps(result))
    return together / alone >= TARGET_PER_RANK * ranks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--train", action="store_true", help="be one rank of a job")
    options = parser.parse_args()
    if options.train:
        train(options.steps)
    elif not compare(options.ranks, options.steps, options.repeats):
        sys.exit(1)
