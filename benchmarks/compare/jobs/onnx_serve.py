"""ResNet-50 in ONNX Runtime, with all of its graph optimisations."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.compare.jobs import models

SHAPE = (1, 3, 224, 224)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is the name of a value, or an array, which becomes a weight."""
        names = [each if isinstance(each, str) else self.weight(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, values: Any) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(values.astype("float32"), name))
        return name

    def conv_bn(self, x: str, channels: int, filters: int, size: int, stride: int = 1) -> str:
        w = models.rng.normal(0, (channels * size**2) ** -0.5, (filters, channels, size, size))
        x = self.add("Conv", x, w, strides=[stride] * 2, pads=[size // 2] * 4)
        ones, zeros = np.ones(filters), np.zeros(filters)
        return self.add("BatchNormalization", x, ones, zeros, zeros, ones)


def resnet50() -> bytes:
    g, channels = Graph(), 64
    x = g.add("Relu", g.conv_bn("image", 3, channels, 7, 2))
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, stride, projects in models.bottlenecks():
        y = g.add("Relu", g.conv_bn(x, channels, width, 1))
        y = g.conv_bn(g.add("Relu", g.conv_bn(y, width, width, 3, stride)), width, 4 * width, 1)
        x = g.conv_bn(x, channels, 4 * width, 1, stride) if projects else x
        x, channels = g.add("Relu", g.add("Add", x, y)), 4 * width
    x = g.add("Flatten", g.add("GlobalAveragePool", x))
    x = g.add("Gemm", x, models.rng.normal(0, 0.01, (channels, 1000)), np.zeros(1000))
    ends = ("image", SHAPE), (g.add("Softmax", x), (1, 1000))
    first, last = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in ends)
    graph = helper.make_graph(g.nodes, "resnet50", first, last, g.weights)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def run(scale: float, seconds: float, threads: int) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(resnet50(), options, ["CPUExecutionProvider"])
    feed = {"image": models.pictures(*SHAPE)}

    def epoch(feeds: list[Any]) -> list[float]:
        return [float(session.run(None, each)[0].max()) for each in feeds]

    return models.time_model("serve", lambda: feed, epoch, scale, seconds)
