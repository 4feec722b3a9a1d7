"""How fast slot files are parsed. It is a Fluid script, so Paddle 1.8.5's Python runs it too.

feedline run benchmarks/slot_files.py
"""

import os
import tempfile
import time

import numpy as np
from paddle import fluid

LINES, DISTINCT, REPEATS = 60_000, 2000, 3
random = np.random.RandomState(0)


def ids(count, limit=10**6):
    return random.randint(1, limit, count).tolist()


def criteo():
    return [random.rand(13).tolist(), *(ids(1) for _ in range(27))]


def deepfm():
    return [ids(39), random.rand(13).tolist() + [1.0] * 26, [1.0]]


def hashes():
    return [ids(random.randint(1, 8), 2**63) for _ in range(10)]


def declare(name, values, has_lod):
    if isinstance(values[0], float):
        return fluid.data(name, [None, len(values)])
    return fluid.data(name, [None, 1 if has_lod else len(values)], "int64", int(has_lod))


def seconds(kind, path, variables):
    dataset = fluid.DatasetFactory().create_dataset(kind)
    dataset.set_use_var(variables)
    dataset.set_batch_size(512)
    dataset.set_filelist([path])
    began = time.perf_counter()
    if kind == "InMemoryDataset":
        dataset.load_into_memory()
    else:
        for _ in fluid.io.DataLoader.from_dataset(dataset, fluid.cpu_places(1)):
            pass
    return time.perf_counter() - began


def measure(sample, has_lod, folder):
    name, lines = sample.__name__, []
    for _ in range(DISTINCT):
        lines.append(" ".join(str(word) for slot in sample() for word in [len(slot), *slot]) + "\n")
    path = os.path.join(folder, name)
    with open(path, "w") as file:
        file.writelines(lines * (LINES // DISTINCT))
    variables = [declare(f"{name}{i}", slot, has_lod) for i, slot in enumerate(sample())]
    for kind in ("InMemoryDataset", "QueueDataset"):
        best = min(seconds(kind, path, variables) for _ in range(REPEATS))
        print(f"{name:8}{kind:17}{os.path.getsize(path) / best / 1e6:5.0f} MB/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for sample, has_lod in ((criteo, True), (deepfm, False), (hashes, True)):
            measure(sample, has_lod, folder)
