"""`paddle.dataset.mnist`: samples are 784 float32 pixels in [-1, 1] and an int label."""

import functools
import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from feedline.paddle.dataset._files import locate
from feedline.paddle.dataset._images import Reader, Sample, labelled_rows
from feedline.unsupported import unsupported_names

__all__ = ["fetch", "reader_creator", "test", "train"]

URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
TRAIN_IMAGE_URL = URL_PREFIX + "train-images-idx3-ubyte.gz"
TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
TRAIN_LABEL_URL = URL_PREFIX + "train-labels-idx1-ubyte.gz"
TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"
TEST_IMAGE_URL = URL_PREFIX + "t10k-images-idx3-ubyte.gz"
TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
TEST_LABEL_URL = URL_PREFIX + "t10k-labels-idx1-ubyte.gz"
TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"


def reader_creator(
    image_filename: str | os.PathLike[str],
    label_filename: str | os.PathLike[str],
    buffer_size: int = 100,
) -> Reader:
    """Return a reader of any pair of IDX files, gzipped or not. `buffer_size` has no effect."""

    def reader() -> Iterator[Sample]:
        images = _load(image_filename, "images", rank=3)
        labels = _load(label_filename, "labels", rank=1)
        count, height, width = images.shape
        if count != len(labels):
            raise ValueError(
                f"{image_filename} has {count:,} images, but {label_filename} has "
                f"{len(labels):,} labels.\n  Fix: use the two files of the same split."
            )
        # Doubling is exact, so this has the very bits of Paddle's x / 255 * 2 - 1.
        return labelled_rows(
            images.reshape(count, height * width), labels, divisor=127.5, offset=-1
        )

    return reader


def train() -> Reader:
    """Return a reader of the training set."""
    images = _locate(TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5)
    return reader_creator(images, _locate(TRAIN_LABEL_URL, TRAIN_LABEL_MD5))


def test() -> Reader:
    """Return a reader of the test set."""
    images = _locate(TEST_IMAGE_URL, TEST_IMAGE_MD5)
    return reader_creator(images, _locate(TEST_LABEL_URL, TEST_LABEL_MD5))


def fetch() -> None:
    """Download whichever files are missing."""
    train()
    test()


def _locate(url: str, md5: str) -> str:
    all_four = [TRAIN_IMAGE_URL, TRAIN_LABEL_URL, TEST_IMAGE_URL, TEST_LABEL_URL]
    return locate("mnist", url, md5, all_four)


def _load(path: str | os.PathLike[str], role: str, rank: int) -> NDArray[np.uint8]:
    now = os.stat(path)
    values = _decode(os.path.abspath(path), (now.st_ino, now.st_size, now.st_ctime_ns))
    if values.ndim != rank or values.dtype != np.uint8:
        raise ValueError(
            f"{path} should hold {role} (uint8 of rank {rank}), but holds {values.dtype} of shape "
            f"{values.shape}.\n  Fix: check that the image and label files are not swapped."
        )
    return values


@functools.lru_cache(maxsize=4)
def _decode(path: str, version: tuple[int, ...]) -> NDArray[np.uint8]:
    """Keep the bytes between epochs: unzipping them costs more than all else done to a sample."""
    from feedline.reader.formats.idx import read_idx

    return read_idx(path)


__getattr__ = unsupported_names(__name__)
