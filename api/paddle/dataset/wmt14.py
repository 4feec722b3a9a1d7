"""`paddle.dataset.wmt14`: a shrunk set of French sentences and their English translations."""

from collections.abc import Iterator
from typing import Any

from feedline.paddle.dataset._files import locate, reading, tar_members
from feedline.paddle.dataset._translations import MARKS, Reader, Sample, inverse, pairs, sample
from feedline.paddle.dataset._words import number_lines
from feedline.unsupported import unsupported_names

__all__ = ["fetch", "gen", "get_dict", "reader_creator", "test", "train"]

URL_TRAIN = "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz"
MD5_TRAIN = "0791583d57d5beb693b9414c5b36798c"
START, END, UNK = MARKS
UNK_IDX = 2

_LONGEST = 80


def reader_creator(tar_file: str, file_name: str, dict_size: int) -> Reader:
    """Return a reader of the archive's files whose names end so, without pairs over 80 words."""

    def reader() -> Iterator[Sample]:
        dictionaries = _dictionaries(tar_file, dict_size)
        for source, target in pairs(tar_file, file_name):
            if max(len(source) + 2, len(target)) <= _LONGEST:  # Paddle counts the source's marks
                yield sample((source, target), dictionaries)

    return reader


def train(dict_size: int) -> Reader:
    """Return a reader of the training set."""
    return reader_creator(fetch(), "train/train", dict_size)


def test(dict_size: int) -> Reader:
    """Return a reader of the test set."""
    return reader_creator(fetch(), "test/test", dict_size)


def gen(dict_size: int) -> Reader:
    """Return a reader of the set that is meant for generating translations."""
    return reader_creator(fetch(), "gen/gen", dict_size)


def get_dict(dict_size: int, reverse: bool = True) -> tuple[dict[Any, Any], ...]:
    """Return both languages' words by number, or without `reverse`, their numbers by word."""
    dictionaries = _dictionaries(fetch(), dict_size)
    return tuple(map(inverse, dictionaries)) if reverse else tuple(dictionaries)


def fetch() -> str:
    """Download the archive if it is missing, and return its path."""
    return locate("wmt14", URL_TRAIN, MD5_TRAIN)


def _dictionaries(path: str, size: int) -> list[dict[str, int]]:
    endings = "src.dict", "trg.dict"
    files = tar_members(path, lambda name: name.endswith(endings), " or ".join(endings))
    found = {name[-len(endings[0]) :]: content for name, content in files}
    with reading(path, KeyError, UnicodeDecodeError):
        return [number_lines(found[ending].splitlines()[:size]) for ending in endings]


__getattr__ = unsupported_names(__name__)
