"""Fluid training loops that run unchanged on PaddlePaddle 1.8.5 and on feedline."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import paddle
import paddle.dataset.mnist as mnist
import paddle.fluid as fluid

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, rate

layers = fluid.layers


def classify(features: Any, label: Any) -> Any:
    predict = layers.fc(features, size=10, act="softmax")
    return layers.mean(layers.cross_entropy(predict, label))


def train(features: Any, label: Any) -> Any:
    loss = classify(features, label)
    fluid.optimizer.Adam(1e-3).minimize(loss)
    return loss


def mlp(image: Any, label: Any) -> Any:
    hidden = layers.fc(image, size=200, act="tanh")
    return train(layers.fc(hidden, size=200, act="tanh"), label)


def lenet(image: Any, label: Any) -> Any:
    for filters in (20, 50):
        image = fluid.nets.simple_img_conv_pool(
            image, num_filters=filters, filter_size=5, pool_size=2, pool_stride=2, act="relu"
        )
    return train(image, label)


def resnet(image: Any, label: Any) -> Any:
    def conv_bn(x: Any, filters: int, size: int = 3, stride: int = 1, act: Any = "relu") -> Any:
        x = layers.conv2d(x, filters, size, stride, padding=size // 2, bias_attr=False)
        return layers.batch_norm(x, act=act)

    x = conv_bn(image, 16)
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        shortcut = x if stride == 1 else conv_bn(x, filters, 1, stride, None)
        x = conv_bn(conv_bn(x, filters, stride=stride), filters, act=None)
        x = layers.elementwise_add(x, shortcut, act="relu")
    return train(layers.pool2d(x, pool_type="avg", global_pooling=True), label)


def label_only(image: Any, label: Any) -> Any:
    return layers.mean(layers.cast(label, "float32"))


def workload(name: str, folder: str, count: int) -> tuple[Any, list[int], Any, int]:
    """The network, the shape of a sample, the batch reader and the queue's capacity."""
    digit = [1, 28, 28]
    if name == "softmax":
        samples = mnist.reader_creator(*inputs.idx_paths(folder), 100)
        batches = paddle.batch(samples, batch_size=5)
        if count < inputs.EPOCH_SIZES[name]:
            batches = paddle.reader.firstn(batches, count // 5)
        return classify, digit, paddle.reader.shuffle(batches, buf_size=500), 64
    if name == "photos":
        return label_only, [3, 224, 224], paddle.batch(inputs.photos(count), BATCH_SIZE), 4
    network = {"mlp": mlp, "lenet": lenet, "resnet": resnet}[name]
    return network, digit, paddle.batch(inputs.digits(folder, count), BATCH_SIZE), 64


def count_weights() -> int:
    parameters = fluid.default_main_program().all_parameters()
    return sum(int(np.prod(each.shape)) for each in parameters if each.trainable)


def run(name: str, idx: str, scale: float, seconds: float, compiled: bool = True) -> dict[str, Any]:
    count = inputs.scaled(inputs.EPOCH_SIZES[name], scale)
    network, shape, batches, capacity = workload(name, idx, count)
    image = fluid.data("image", [None, *shape], "float32")
    label = fluid.data("label", [None, 1], "int64")
    reader = layers.create_py_reader_by_data(capacity, [image, label])
    reader.decorate_paddle_reader(batches)
    loss = network(*layers.read_file(reader))

    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    program = fluid.default_main_program()
    if compiled:
        program = fluid.CompiledProgram(program).with_data_parallel(loss.name)

    def losses() -> list[float]:
        fetched = []
        reader.start()
        try:
            while True:
                (value,) = exe.run(program, fetch_list=[loss.name], use_program_cache=not compiled)
                fetched.append(float(value[0]))
        except fluid.core.EOFException:
            reader.reset()
        return fetched

    def epoch() -> int:
        losses()
        return count

    first = losses()
    work = {"steps": len(first), "weights": count_weights(), "finite": math.isfinite(sum(first))}
    return {"rate": rate(epoch, seconds), "loss": float(np.mean(first)), "work": work}
