"""The device memory that ResNet-50 trains in: `python -m benchmarks.gpu_memory`.

It needs no GPU under `python -m tests.standin --dry`, where CuPy allocates and compiles as usual.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.compare.jobs.models import bottlenecks
from feedline import fluid
from feedline.executor.cuda.device import open_cuda_device

layers = fluid.layers


def conv_bn(x: Any, filters: int, size: int, stride: int = 1, act: str | None = None) -> Any:
    y = layers.conv2d(x, filters, size, stride, size // 2, bias_attr=False)
    return layers.batch_norm(y, act=act)


def resnet_loss(side: int) -> Any:
    x = conv_bn(fluid.data("image", [None, 3, side, side]), 64, 7, 2, "relu")
    x = layers.pool2d(x, 3, "max", 2, 1)
    for width, stride, projects in bottlenecks():
        y = conv_bn(conv_bn(x, width, 1, act="relu"), width, 3, stride, "relu")
        shortcut = conv_bn(x, 4 * width, 1, stride) if projects else x
        x = layers.elementwise_add(shortcut, conv_bn(y, 4 * width, 1), act="relu")
    logits = layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), 1000)
    label = fluid.data("label", [None, 1], "int64")
    return layers.mean(layers.softmax_with_cross_entropy(logits, label))


def memory_rows(batch: int = 64, side: int = 224) -> Iterator[tuple[str, str]]:
    place, main, startup, scope = (
        fluid.CUDAPlace(0),
        fluid.Program(),
        fluid.Program(),
        fluid.Scope(),
    )
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        fluid.optimizer.Momentum(0.1, 0.9).minimize(resnet_loss(side))
    executor, device = fluid.Executor(place), open_cuda_device(place)
    executor.run(startup, scope=scope)
    for rows, title in ((batch, "ResNet-50, Momentum"), (batch * 5 // 8, "then a short batch")):
        feed = {
            "image": np.ones((rows, 3, side, side), "float32"),
            "label": np.ones((rows, 1), int),
        }
        compiled = len(device.kernels)
        for _ in range(4):
            executor.run(main, feed, scope=scope)
        with device.active():
            held = device.xp.get_default_memory_pool().total_bytes()
        yield (
            f"{title}, {rows} rows",
            f"{held / 2**30:.2f} GiB held, {device.arena.block.size / 2**30:.2f} of it the arena; "
            f"{len(device.kernels) - compiled} kernels compiled",
        )


if __name__ == "__main__":
    for row in memory_rows():
        print(*row, sep=": ", flush=True)
