"""`paddle.dataset.flowers`: Oxford's 102 flowers, as 3 x 224 x 224 flat floats and an int label."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from feedline.paddle.dataset._files import locate, tar_members
from feedline.paddle.dataset.image import Image, load_image_bytes, simple_transform
from feedline.reader.decorators import Reader, map_readers, xmap_readers
from feedline.unsupported import unsupported_names

__all__ = ["fetch", "reader_creator", "test", "train", "valid"]

DATA_URL = "http://paddlemodels.bj.bcebos.com/flowers/102flowers.tgz"
LABEL_URL = "http://paddlemodels.bj.bcebos.com/flowers/imagelabels.mat"
SETID_URL = "http://paddlemodels.bj.bcebos.com/flowers/setid.mat"
DATA_MD5 = "52808999861908f626f3c1f4e79d11fa"
LABEL_MD5 = "e0620be6f572b9609742df49c70aed4d"
SETID_MD5 = "a5357ecc9cb78c4bef273ce3793fc85c"
# The published test set is the larger, so Paddle trains on that one.
TRAIN_FLAG, TEST_FLAG, VALID_FLAG = "tstid", "trnid", "valid"

Mapper = Callable[[tuple[bytes, int]], Any]


def default_mapper(is_train: bool, sample: tuple[bytes, int]) -> tuple[Image, int]:
    image = load_image_bytes(sample[0])
    mean = [103.94, 116.78, 123.68]
    return simple_transform(image, 256, 224, is_train, mean=mean).flatten(), sample[1]


train_mapper = partial(default_mapper, True)
test_mapper = partial(default_mapper, False)


def reader_creator(
    data_file: str,
    label_file: str,
    setid_file: str,
    dataset_name: str,
    mapper: Mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    """Return a reader of what `mapper` makes of each JPEG and label, in the archive's order."""
    classes, numbers = _matlab_row(label_file, "labels"), _matlab_row(setid_file, dataset_name)
    labels = {f"jpg/image_{number:05}.jpg": classes[number - 1] - 1 for number in numbers}

    def reader() -> Iterator[tuple[bytes, int]]:
        while True:
            for name, content in tar_members(data_file, labels.__contains__, "flower of this set"):
                yield content, labels[name]
            if not cycle:
                return

    if use_xmap:
        return xmap_readers(mapper, reader, min(4, os.cpu_count() or 1), buffered_size)
    return map_readers(mapper, reader)


def train(
    mapper: Mapper = train_mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    return reader_creator(*fetch(), TRAIN_FLAG, mapper, buffered_size, use_xmap, cycle)


def test(
    mapper: Mapper = test_mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    return reader_creator(*fetch(), TEST_FLAG, mapper, buffered_size, use_xmap, cycle)


def valid(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    return reader_creator(*fetch(), VALID_FLAG, mapper, buffered_size, use_xmap)


def fetch() -> tuple[str, str, str]:
    """Download whichever files are missing, and return the paths of all three."""
    find = partial(locate, "flowers", companions=(DATA_URL, LABEL_URL, SETID_URL))
    return find(DATA_URL, DATA_MD5), find(LABEL_URL, LABEL_MD5), find(SETID_URL, SETID_MD5)


def _matlab_row(path: str, name: str) -> list[int]:
    try:
        from scipy.io import loadmat
    except ImportError as error:
        error.add_note("paddle.dataset.flowers needs SciPy: pip install scipy")
        raise
    try:
        return list(map(int, loadmat(path)[name][0]))
    except Exception as error:  # SciPy has many kinds for a damaged file
        raise ValueError(f"Cannot read {name!r} in {path}.\n  Fix: download it again.") from error


__getattr__ = unsupported_names(__name__)
