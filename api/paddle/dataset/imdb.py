"""`paddle.dataset.imdb`: samples are a review's word ids, and 0 if it is positive or 1 if not."""

import codecs
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator

from feedline.paddle.dataset._files import locate, tar_members
from feedline.paddle.dataset._words import UNKNOWN, Vocabulary, Word, number_words
from feedline.unsupported import unsupported_names

__all__ = ["build_dict", "fetch", "reader_creator", "test", "tokenize", "train", "word_dict"]

URL = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz"
MD5 = "7c2ac02c03563afcf9b574c7e56c153a"

_PUNCTUATION = string.punctuation.encode()
_Reader = Callable[[], Iterator[tuple[list[int], int]]]


def tokenize(pattern: re.Pattern[str]) -> Iterator[list[bytes]]:
    """Yield the words of each review whose path matches, in lower case and without punctuation."""
    for _, text in tar_members(fetch(), pattern.match, f"file that matches {pattern.pattern}"):
        yield text.removeprefix(codecs.BOM_UTF8).translate(None, _PUNCTUATION).lower().split()


def build_dict(pattern: re.Pattern[str], cutoff: int) -> Vocabulary:
    """Number the words seen more than `cutoff` times in the reviews whose paths match."""
    counts: Counter[Word] = Counter()
    for words in tokenize(pattern):
        counts.update(words)
    return number_words(counts, cutoff)


def word_dict() -> Vocabulary:
    """Number the words seen more than 150 times in all labelled reviews."""
    return build_dict(_reviews("(train|test)/(pos|neg)"), 150)


def reader_creator(
    pos_pattern: re.Pattern[str], neg_pattern: re.Pattern[str], word_idx: Vocabulary
) -> _Reader:
    """Return a reader of all the positive reviews, then all the negative ones."""
    unknown = word_idx[UNKNOWN]
    samples = [
        ([word_idx.get(word, unknown) for word in words], label)
        for label, pattern in enumerate([pos_pattern, neg_pattern])
        for words in tokenize(pattern)
    ]
    return lambda: ((ids.copy(), label) for ids, label in samples)


def train(word_idx: Vocabulary) -> _Reader:
    """Return a reader of the training set."""
    return reader_creator(_reviews("train/pos"), _reviews("train/neg"), word_idx)


def test(word_idx: Vocabulary) -> _Reader:
    """Return a reader of the test set."""
    return reader_creator(_reviews("test/pos"), _reviews("test/neg"), word_idx)


def fetch() -> str:
    """Download the archive if it is missing, and return its path."""
    return locate("imdb", URL, MD5)


def _reviews(folder: str) -> re.Pattern[str]:
    return re.compile(rf"aclImdb/{folder}/.*\.txt$")


__getattr__ = unsupported_names(__name__)
