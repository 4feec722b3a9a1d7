"""The Fluid training loops in eager torch: the same layers, generator and fetch of the loss."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, rate


def mlp() -> nn.Module:
    hidden = [nn.Linear(784, 200), nn.Tanh(), nn.Linear(200, 200), nn.Tanh()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(200, 10))


def lenet() -> nn.Module:
    def conv_pool(channels: int, filters: int) -> nn.Module:
        # Pooling first gives the same values, with a quarter of the work for relu.
        return nn.Sequential(nn.Conv2d(channels, filters, 5), nn.MaxPool2d(2), nn.ReLU(True))

    return nn.Sequential(conv_pool(1, 20), conv_pool(20, 50), nn.Flatten(), nn.Linear(800, 10))


def conv_bn(channels: int, filters: int, size: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters))


class Residual(nn.Module):
    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        self.shortcut = nn.Identity() if stride == 1 else conv_bn(channels, filters, 1, stride)
        self.body = nn.Sequential(
            conv_bn(channels, filters, stride=stride), nn.ReLU(True), conv_bn(filters, filters)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet() -> nn.Module:
    blocks = [Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(conv_bn(1, 16), nn.ReLU(True), *blocks, *head)


NETWORKS = {"mlp": mlp, "lenet": lenet, "resnet": resnet}


class Batches(torch.utils.data.IterableDataset):
    """Stacked by NumPy, which is quicker than torch's default_collate."""

    def __init__(self, samples: Callable[[], Iterator[Any]]) -> None:
        self.samples = samples

    def __iter__(self) -> Iterator[Any]:
        samples = self.samples()
        for group in iter(lambda: list(itertools.islice(samples, BATCH_SIZE)), []):
            images, labels = inputs.stack(group)
            yield torch.from_numpy(images).view(-1, 1, 28, 28), torch.from_numpy(labels)


def run(
    name: str,
    idx: str,
    scale: float,
    seconds: float,
    threads: int,
    adam: str,
    channels_last: bool = False,
) -> dict[str, Any]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    count = inputs.scaled(inputs.EPOCH_SIZES[name], scale)
    batches = Batches(inputs.digits(idx, count))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = NETWORKS[name]().to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, **{adam: True})

    def step(images: torch.Tensor, labels: torch.Tensor) -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images.to(memory_format=layout)), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    def epoch() -> int:
        for batch in batches:
            step(*batch)
        return count

    first = [step(*batch) for batch in batches]
    work = {
        "steps": len(first),
        "weights": sum(each.numel() for each in model.parameters()),
        "finite": math.isfinite(sum(first)),
    }
    return {"rate": rate(epoch, seconds), "loss": sum(first) / len(first), "work": work}
