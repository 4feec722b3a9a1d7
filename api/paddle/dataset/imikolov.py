"""`paddle.dataset.imikolov`: Penn Treebank sentences, as n-grams or pairs of sequences of ids."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from feedline.paddle.dataset._files import locate, tar_members
from feedline.paddle.dataset._words import UNKNOWN, Vocabulary, Word, number_words
from feedline.unsupported import unsupported_names

__all__ = ["DataType", "build_dict", "fetch", "reader_creator", "test", "train"]

URL = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz"
MD5 = "30177ea32e27c525793142b6bf2c8e2d"

_TRAIN = "simple-examples/data/ptb.train.txt"
_TEST = "simple-examples/data/ptb.valid.txt"
_Reader = Callable[[], Iterator[tuple[Any, ...]]]


class DataType:
    """What a sample is: `n` consecutive ids, or a sentence and the same sentence one word on."""

    NGRAM = 1
    SEQ = 2


def build_dict(min_word_freq: int = 50) -> Vocabulary:
    """Number the words seen more than `min_word_freq` times."""
    sentences = _sentences(_TRAIN) + _sentences(_TEST)
    return number_words(Counter(word for words in sentences for word in words), min_word_freq)


def reader_creator(filename: str, word_idx: Vocabulary, n: int, data_type: int) -> _Reader:
    """Return a reader of one file of the archive. For sequences, `n` > 0 is the longest kept."""
    if data_type not in (DataType.NGRAM, DataType.SEQ):
        raise ValueError(f"data_type must be DataType.NGRAM or DataType.SEQ, not {data_type!r}.")
    if data_type == DataType.NGRAM and n < 1:
        raise ValueError(f"n is the length of an n-gram, so it must be at least 1, not {n}.")

    def reader() -> Iterator[tuple[Any, ...]]:
        unknown = word_idx[UNKNOWN]
        for words in _sentences(filename.removeprefix("./")):
            ids = [word_idx.get(word, unknown) for word in words]
            if data_type == DataType.NGRAM:
                yield from zip(*(ids[start:] for start in range(n)), strict=False)
            elif n <= 0 or len(ids) - 1 <= n:
                yield ids[:-1], ids[1:]

    return reader


def train(word_idx: Vocabulary, n: int, data_type: int = DataType.NGRAM) -> _Reader:
    """Return a reader of the training set."""
    return reader_creator(_TRAIN, word_idx, n, data_type)


def test(word_idx: Vocabulary, n: int, data_type: int = DataType.NGRAM) -> _Reader:
    """Return a reader of the validation set."""
    return reader_creator(_TEST, word_idx, n, data_type)


def fetch() -> str:
    """Download the archive if it is missing, and return its path."""
    return locate("imikolov", URL, MD5)


def _sentences(member: str) -> list[list[Word]]:
    text = dict(tar_members(fetch(), lambda name: name == member, member))[member]
    lines = text.removeprefix(codecs.BOM_UTF8).splitlines()
    return [["<s>", *line.split(), "<e>"] for line in lines]


__getattr__ = unsupported_names(__name__)
