"""`paddle.dataset.cifar`: samples are 3,072 float32 pixels in [0, 1] and an int label."""

from collections.abc import Iterator

import numpy as np

from feedline.paddle.dataset._files import locate, tar_members
from feedline.paddle.dataset._images import Reader, Sample, labelled_rows
from feedline.unsupported import unsupported_names

__all__ = ["fetch", "reader_creator", "test10", "test100", "train10", "train100"]

URL_PREFIX = "https://dataset.bj.bcebos.com/cifar/"
CIFAR10_URL = URL_PREFIX + "cifar-10-python.tar.gz"
CIFAR10_MD5 = "c58f30108f718f92721af3b95e74349a"
CIFAR100_URL = URL_PREFIX + "cifar-100-python.tar.gz"
CIFAR100_MD5 = "eb9058c3a382ffc7106e4002c42a8d85"


def reader_creator(filename: str, sub_name: str, cycle: bool = False) -> Reader:
    """Return a reader of the archive's batches whose names contain `sub_name`."""

    def reader() -> Iterator[Sample]:
        while True:
            batches = tar_members(filename, lambda name: sub_name in name, f"{sub_name!r} file")
            for name, content in batches:
                yield from _samples(content, f"{name} in {filename}")
            if not cycle:
                return

    return reader


def train10(cycle: bool = False) -> Reader:
    """Return a reader of CIFAR-10's training set, endless if `cycle`."""
    return reader_creator(locate("cifar", CIFAR10_URL, CIFAR10_MD5), "data_batch", cycle)


def test10(cycle: bool = False) -> Reader:
    """Return a reader of CIFAR-10's test set, endless if `cycle`."""
    return reader_creator(locate("cifar", CIFAR10_URL, CIFAR10_MD5), "test_batch", cycle)


def train100() -> Reader:
    """Return a reader of CIFAR-100's training set, with the fine labels."""
    return reader_creator(locate("cifar", CIFAR100_URL, CIFAR100_MD5), "train")


def test100() -> Reader:
    """Return a reader of CIFAR-100's test set, with the fine labels."""
    return reader_creator(locate("cifar", CIFAR100_URL, CIFAR100_MD5), "test")


def fetch() -> None:
    """Download whichever archives are missing."""
    train10()
    train100()


def _samples(content: bytes, origin: str) -> Iterator[Sample]:
    from feedline.program.formats.pickles import load_plain

    batch = load_plain(content, origin)
    items = batch.items() if isinstance(batch, dict) else ()
    fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in items}
    pixels = np.asarray(fields.get("data", ()))
    labels = np.asarray(fields.get("labels", fields.get("fine_labels", ())), np.int64)
    if pixels.ndim != 2 or labels.shape != pixels.shape[:1]:
        raise ValueError(
            f"{origin} is not a CIFAR batch: its data has shape {pixels.shape} and its labels "
            f"{labels.shape}.\n  Fix: use the archive of the dataset's Python version."
        )
    return labelled_rows(pixels, labels, divisor=255)


__getattr__ = unsupported_names(__name__)
