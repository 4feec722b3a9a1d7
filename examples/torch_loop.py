"""A plain torch training loop fed by feedline, stopped in mid-epoch and resumed.

python examples/torch_loop.py [--workers N]
"""

import argparse
import gzip
import json
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from feedline import DataLoader

DIGITS = Path(__file__).parent / "mnist" / "digits"


class Digits:
    """Any object with __len__ and __getitem__ is a dataset; so is a torch Dataset."""

    def __init__(self, part: str, augment: bool = False) -> None:
        self.images = read(f"{part}-images-idx3-ubyte.gz", header=16).reshape(-1, 28, 28)
        self.labels = read(f"{part}-labels-idx1-ubyte.gz", header=8)
        self.augment = augment

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        image = self.images[index]
        if self.augment:
            image = np.roll(image, np.random.randint(-1, 2, size=2), axis=(0, 1))
        return image.ravel() / np.float32(255), int(self.labels[index])


def read(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((DIGITS / name).read_bytes()), np.uint8, offset=header)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    workers = parser.parse_args().workers

    torch.manual_seed(0)
    torch.set_num_threads(1)  # the other cores are the workers'
    model = torch.nn.Sequential(
        torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(images: np.ndarray, labels: np.ndarray) -> None:
        scores = model(torch.from_numpy(images))  # no copy
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, torch.from_numpy(labels)).backward()
        optimizer.step()

    def build_loader() -> DataLoader:
        return DataLoader(Digits("train", True), 64, shuffle=True, num_workers=workers, generator=0)

    batches = iter(build_loader())
    for images, labels in islice(batches, 20):
        step(images, labels)
    checkpoint = json.dumps(batches.get_state())  # to be saved beside the model's weights

    loader = build_loader()  # as a restarted job would
    batches = iter(loader)
    batches.set_state(json.loads(checkpoint))
    for epoch in (batches, loader, loader):  # the rest of the first epoch, then two more
        for images, labels in epoch:
            step(images, labels)

    test = Digits("t10k")
    correct = sum(
        (model(torch.from_numpy(images)).argmax(1).numpy() == labels).sum()
        for images, labels in DataLoader(test, 256)
    )
    print(f"test accuracy {correct / len(test):.1%}")


if __name__ == "__main__":
    main()
