"""The Fluid models in torch at its best: ready-made batches, channels last, fused optimizers."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from benchmarks.compare.jobs import models
from benchmarks.compare.jobs.models import WORDS


def mlp() -> nn.Module:
    hidden = [nn.Linear(784, 200), nn.Tanh(), nn.Linear(200, 200), nn.Tanh()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(200, 10))


def lenet() -> nn.Module:
    def conv_pool(channels: int, filters: int) -> nn.Module:
        # Pooling first gives the same values, with a quarter of the work for relu.
        return nn.Sequential(nn.Conv2d(channels, filters, 5), nn.MaxPool2d(2), nn.ReLU(True))

    return nn.Sequential(conv_pool(1, 20), conv_pool(20, 50), nn.Flatten(), nn.Linear(800, 10))


def conv_bn(channels: int, filters: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters))


def conv_bn_relu(*sizes: int) -> nn.Module:
    return conv_bn(*sizes).append(nn.ReLU(True))


def head(channels: int, classes: int = 10) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


class Residual(nn.Module):
    def __init__(self, shortcut: nn.Module, *body: nn.Module) -> None:
        super().__init__()
        self.shortcut, self.body = shortcut, nn.Sequential(*body)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet() -> nn.Module:
    parts = [conv_bn_relu(1, 16, 3)]
    for channels, filters, stride in ((16, 16, 1), (16, 32, 2), (32, 64, 2)):
        shortcut = nn.Identity() if stride == 1 else conv_bn(channels, filters, 1, stride)
        body = conv_bn_relu(channels, filters, 3, stride), conv_bn(filters, filters, 3)
        parts.append(Residual(shortcut, *body))
    return nn.Sequential(*parts, head(64))


def mobilenet() -> nn.Module:
    parts, channels = [conv_bn_relu(3, 16, 3, 2)], 16
    for filters, stride in models.MOBILENET:
        parts.append(conv_bn_relu(channels, channels, 3, stride, channels))
        parts.append(conv_bn_relu(channels, filters, 1))
        channels = filters
    return nn.Sequential(*parts, head(channels))


def serve() -> nn.Module:
    parts, channels = [conv_bn_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for width, stride, projects in models.bottlenecks():
        shortcut = conv_bn(channels, 4 * width, 1, stride) if projects else nn.Identity()
        body = conv_bn_relu(channels, width, 1), conv_bn_relu(width, width, 3, stride)
        parts.append(Residual(shortcut, *body, conv_bn(width, 4 * width, 1)))
        channels = 4 * width
    return nn.Sequential(*parts, head(channels, 1000), nn.Softmax(1)).eval()


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = [nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4)]
        for block in blocks:
            block.dropout = nn.Identity()  # the Fluid model has none between its two wide layers
        self.body, self.out = nn.Sequential(nn.Embedding(WORDS, 256), *blocks), nn.Linear(256, 10)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        return self.out(self.body(words).mean(1))


class Lstm(nn.Module):
    """Padding lets oneDNN run it, which is faster than packing."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(WORDS, 128, sparse=True)
        self.cell, self.out = nn.LSTM(128, 128, bidirectional=True), nn.Linear(256, 10)

    def forward(self, sentences: list[torch.Tensor]) -> torch.Tensor:
        return self.out(self.cell(self.table(nn.utils.rnn.pad_sequence(sentences)))[0].amax(0))


def pictures(*shape: int) -> Any:
    images = torch.from_numpy(models.pictures(*shape)).to(memory_format=torch.channels_last)
    return lambda: images


def sentences() -> Any:
    words, lengths = models.sentences()
    return torch.from_numpy(words[:, 0]).split(lengths)


def adam(weights: Any) -> Any:
    return torch.optim.Adam(weights, 1e-3, fused=True)


def momentum(weights: Any) -> Any:
    return torch.optim.SGD(weights, 0.01, 0.9, fused=True)


def workload(name: str) -> Any:
    """The network, its optimizer's maker if it is trained, and a maker of batches."""
    if name == "mobilenet":
        return mobilenet(), momentum, pictures(32, 3, 96, 96)
    if name == "serve":
        return serve(), None, pictures(1, 3, 224, 224)
    if name == "transformer":
        return Transformer(), adam, lambda: torch.from_numpy(models.padded_sentences())
    if name == "lstm":
        return Lstm(), lambda weights: torch.optim.Adagrad(weights, 0.01), sentences
    return {"mlp": mlp, "lenet": lenet, "resnet": resnet}[name](), adam, pictures(64, 1, 28, 28)


def run(
    name: str, scale: float, seconds: float, threads: int, compiled: bool = False
) -> dict[str, Any]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    model, make_optimizer, make_batch = workload(name)
    model = model.to(memory_format=torch.channels_last)
    optimizer = make_optimizer and make_optimizer(model.parameters())
    weights = sum(each.numel() for each in model.parameters())
    if compiled:
        model = torch.compile(model, options={"freezing": not optimizer})
    torch.set_grad_enabled(bool(optimizer))
    size = models.EPOCHS[name][0]

    def step(batch: Any, labels: torch.Tensor) -> float:
        if not optimizer:
            return model(batch).max().item()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    result = models.time_model(
        name,
        lambda: (make_batch(), torch.from_numpy(models.labels(size)[:, 0])),
        lambda batches: [step(*batch) for batch in batches],
        scale,
        seconds,
    )
    if name != "lstm":  # Fluid's cell has peepholes, and one bias fewer
        result["work"]["weights"] = weights
    return result
