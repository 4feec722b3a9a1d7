"""Draws the README's picture: trains on JPEGs under the profiler, and plots part of that trace.

python -m benchmarks.draw_trace docs/img/overlap.svg
"""

import json
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from feedline import decode_image, fluid, paddle

SIDE, ROWS, BATCHES, SHOWN = 64, 32, 24, range(12, 17)
COLOURS = {"source": "#e8a33d", "collate": "#b5541c", "step": "#2f6fb0", "get data": "#c62828"}
LEGEND = {"source": "decode JPEGs", "collate": "collate", "step": "train", "get data": "wait"}


def train(folder):
    noise = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype="uint8")
    Image.fromarray(noise).resize((500, 375), Image.BICUBIC).save(folder / "photo.jpg", quality=90)

    def samples():
        for i in range(ROWS * BATCHES):
            pixels = decode_image(folder / "photo.jpg", (SIDE, SIDE))
            yield pixels.transpose(2, 0, 1) / np.float32(255), i % 10

    reader = fluid.layers.py_reader(2, [(-1, 3, SIDE, SIDE), (-1, 1)], ["float32", "int64"])
    reader.decorate_paddle_reader(paddle.batch(samples, ROWS))
    x, label = fluid.layers.read_file(reader)
    for filters in (12, 24):
        x = fluid.nets.simple_img_conv_pool(x, filters, 5, 2, 2, act="relu")
    loss = fluid.layers.mean(fluid.layers.softmax_with_cross_entropy(fluid.layers.fc(x, 10), label))
    fluid.optimizer.Adam().minimize(loss)
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    with threadpool_limits(1), fluid.profiler.profiler("CPU", profile_path=folder / "trace.json"):
        for _ in reader.epoch():
            exe.run(fetch_list=[loss])
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def draw(events, path):
    spans = {name: [e for e in events if e["name"] == name] for name in COLOURS}
    first, last = spans["step"][SHOWN[0]], spans["step"][SHOWN[-1]]
    start, end = first["ts"], last["ts"] + last["dur"]
    figure, axes = plt.subplots(figsize=(9, 1.9), layout="constrained")
    for name, found in spans.items():
        row = int(name in ("source", "collate"))
        bars = [((e["ts"] - start) / 1e3, e["dur"] / 1e3) for e in found]
        edge = "white" if name == "step" else "none"
        axes.broken_barh(bars, (row - 0.36, 0.72), fc=COLOURS[name], ec=edge, label=LEGEND[name])
        for number, (left, width) in enumerate(bars if name in ("source", "step") else ()):
            if left >= 0 and left + width <= (end - start) / 1e3 + 1e-6:
                axes.text(
                    left + width / 2, row, f"batch {number}", c="white", ha="center", va="center"
                )
    axes.set(xlim=(0, (end - start) / 1e3), xlabel="milliseconds, on the CPU")
    axes.set_yticks([0, 1], ["Executor.run", "reader thread"])
    axes.tick_params(left=False)
    axes.spines[["left", "top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(LEGEND), frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    plt.rcParams["svg.fonttype"] = "none"
    with tempfile.TemporaryDirectory() as scratch:
        draw(train(Path(scratch)), sys.argv[1])
