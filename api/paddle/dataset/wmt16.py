"""`paddle.dataset.wmt16`: Multi30k, descriptions of images in English and German."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feedline.paddle.dataset._files import locate, reading
from feedline.paddle.dataset._translations import MARKS, Reader, Sample, inverse, pairs, sample
from feedline.paddle.dataset._words import number_lines
from feedline.unsupported import unsupported_names

__all__ = ["fetch", "get_dict", "reader_creator", "test", "train", "validation"]

DATA_URL = "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz"
DATA_MD5 = "0c38be43600334966403524a40dcd81e"
TOTAL_EN_WORDS = 11250
TOTAL_DE_WORDS = 19220
START_MARK, END_MARK, UNK_MARK = MARKS

_LANGUAGES = ["en", "de"]  # in the order of a line's sentences


def reader_creator(
    tar_file: str, file_name: str, src_dict_size: int, trg_dict_size: int, src_lang: str
) -> Reader:
    """Return a reader of one file of the archive."""
    source = _column(src_lang)

    def reader() -> Iterator[Sample]:
        sides = (source, src_dict_size), (1 - source, trg_dict_size)
        dictionaries = [_dictionary(tar_file, column, size) for column, size in sides]
        for pair in pairs(tar_file, file_name):
            yield sample((pair[source], pair[1 - source]), dictionaries)

    return reader


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """Return a reader of the training set."""
    return reader_creator(fetch(), "wmt16/train", src_dict_size, trg_dict_size, src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """Return a reader of the test set."""
    return reader_creator(fetch(), "wmt16/test", src_dict_size, trg_dict_size, src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """Return a reader of the validation set."""
    return reader_creator(fetch(), "wmt16/val", src_dict_size, trg_dict_size, src_lang)


def get_dict(lang: str, dict_size: int, reverse: bool = False) -> dict[Any, Any]:
    """Return the numbers of a language's commonest words, or with `reverse`, the words."""
    dictionary = _dictionary(fetch(), _column(lang), dict_size)
    return inverse(dictionary) if reverse else dictionary


def fetch() -> str:
    """Download the archive if it is missing, and return its path."""
    return locate("wmt16", DATA_URL, DATA_MD5)


def _column(language: str) -> int:
    if language not in _LANGUAGES:
        raise ValueError(f"The language is 'en' or 'de', not {language!r}.")
    return _LANGUAGES.index(language)


def _dictionary(path: str, column: int, size: int) -> dict[str, int]:
    if (size := min(size, (TOTAL_EN_WORDS, TOTAL_DE_WORDS)[column])) < len(MARKS):
        raise ValueError(f"A dictionary starts with {MARKS}, so its size cannot be {size}.")
    # One that Paddle left comes first: Python 2 ordered words of equal count in its own way.
    cached = Path(path).with_name(f"{_LANGUAGES[column]}_{size}.dict")
    if cached.is_file() and len(lines := cached.read_bytes().splitlines()) == size:
        with reading(str(cached), UnicodeDecodeError):
            return number_lines(lines)
    counts = Counter(word for pair in pairs(path, "wmt16/train") for word in pair[column])
    words = [*MARKS, *(word for word, _ in counts.most_common() if word not in MARKS)]
    return {word: number for number, word in enumerate(words[:size])}


__getattr__ = unsupported_names(__name__)
