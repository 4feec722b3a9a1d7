"""`paddle.dataset.conll05`: the test set of CoNLL-2005, for labelling semantic roles."""

import gzip
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from feedline.paddle.dataset._files import locate, reading, tar_members
from feedline.paddle.dataset._words import number_lines
from feedline.unsupported import unsupported_names

__all__ = [
    "corpus_reader",
    "fetch",
    "get_dict",
    "get_embedding",
    "load_dict",
    "load_label_dict",
    "reader_creator",
    "test",
]

DATA_URL = "http://paddlemodels.bj.bcebos.com/conll05st/conll05st-tests.tar.gz"
DATA_MD5 = "387719152ae52d60422c016e92a742fc"
WORDDICT_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2FwordDict.txt"
WORDDICT_MD5 = "ea7fb7d4c75cc6254716f0177a506baa"
VERBDICT_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2FverbDict.txt"
VERBDICT_MD5 = "0d2977293bbb6cbefab5b0f97db1e77c"
TRGDICT_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2FtargetDict.txt"
TRGDICT_MD5 = "d8c7f03ceb5fc2e5a0fa7503a4353751"
EMB_URL = "http://paddlemodels.bj.bcebos.com/conll05st%2Femb"
EMB_MD5 = "bf436eb0faa1f6f9103017f8be57cdb7"
UNK_IDX = 0

_FILES = {
    DATA_URL: DATA_MD5,
    WORDDICT_URL: WORDDICT_MD5,
    VERBDICT_URL: VERBDICT_MD5,
    TRGDICT_URL: TRGDICT_MD5,
    EMB_URL: EMB_MD5,
}
_MEMBER = "conll05st-release/test.wsj/{0}/test.wsj.{0}.gz"
_BRACKETS = re.compile(r"(?:\((.+))?\*(\))?")
_Corpus = Callable[[], Iterator[tuple[list[str], str, list[str]]]]
_Reader = Callable[[], Iterator[tuple[list[int], ...]]]


def get_dict() -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """Return the numbers of the words, of the predicates and of the labels."""
    words, verbs, tags = map(_locate, (WORDDICT_URL, VERBDICT_URL, TRGDICT_URL))
    return load_dict(words), load_dict(verbs), load_label_dict(tags)


def load_dict(filename: str) -> dict[str, int]:
    """Return the number of each line of a file."""
    with reading(filename, UnicodeDecodeError):
        return number_lines(Path(filename).read_bytes().splitlines())


def load_label_dict(filename: str) -> dict[str, int]:
    """Return numbers for the B- and I- labels of each role that a file names, and last for O."""
    roles = dict.fromkeys(tag[2:] for tag in load_dict(filename) if tag.startswith(("B-", "I-")))
    labels = [*(f"{place}-{role}" for role in roles for place in "BI"), "O"]
    return {label: number for number, label in enumerate(labels)}


def get_embedding() -> str:
    """Return the path of the words' trained vectors: a header of 16 bytes, then float32."""
    return _locate(EMB_URL)


def corpus_reader(data_path: str, words_name: str, props_name: str) -> _Corpus:
    """Return a reader of (words, predicate, labels), for each predicate of each sentence."""

    def lines(member: str) -> list[str]:
        packed = dict(tar_members(data_path, member.__eq__, member))[member]
        with reading(data_path, UnicodeDecodeError):
            return [line.decode().strip() for line in gzip.decompress(packed).splitlines()]

    def reader() -> Iterator[tuple[list[str], str, list[str]]]:
        with reading(data_path, ValueError):
            rows = zip(lines(words_name), lines(props_name), strict=True)
            for is_sentence, group in itertools.groupby(rows, lambda row: bool(row[1])):
                if is_sentence:
                    words, props = zip(*group, strict=True)
                    verbs, *columns = zip(*map(str.split, props), strict=True)
                    predicates = [verb for verb in verbs if verb != "-"]
                    for at, column in enumerate(columns):
                        if at == len(predicates):
                            raise ValueError(f"a column of {' '.join(words)!r} has no predicate")
                        yield list(words), predicates[at], list(_labels(column))

    return reader


def reader_creator(
    corpus_reader: _Corpus,
    word_dict: Mapping[str, int],
    predicate_dict: Mapping[str, int],
    label_dict: Mapping[str, int],
) -> _Reader:
    """Return a reader of nine lists of ids, each as long as the sentence.

    They are the words, each of the five around the verb, the predicate, a mark on those five, and
    the labels.
    """

    def reader() -> Iterator[tuple[list[int], ...]]:
        for words, predicate, labels in corpus_reader():
            if unknown := ({predicate} - predicate_dict.keys()) | (set(labels) - label_dict.keys()):
                raise ValueError(
                    f"The dictionaries lack {sorted(unknown)}, of {' '.join(words)!r}."
                )
            ids = [word_dict.get(word, UNK_IDX) for word in ("bos", "bos", *words, "eos", "eos")]
            verb, size = labels.index("B-V"), len(words)
            yield (
                ids[2:-2],
                *([number] * size for number in (*ids[verb : verb + 5], predicate_dict[predicate])),
                [int(abs(at - verb) <= 2) for at in range(size)],
                [label_dict[label] for label in labels],
            )

    return reader


def test() -> _Reader:
    """Return a reader of the test set. The training set is not free."""
    corpus = corpus_reader(_locate(DATA_URL), _MEMBER.format("words"), _MEMBER.format("props"))
    return reader_creator(corpus, *get_dict())


def fetch() -> None:
    """Download the files that are missing."""
    for url in _FILES:
        _locate(url)


def _locate(url: str) -> str:
    folder = "conll05" if os.environ.get("FEEDLINE_DATA") else "conll05st"  # Paddle's cache
    return locate(folder, url, _FILES[url], list(_FILES))


def _labels(column: Sequence[str]) -> Iterator[str]:
    """`(A0*`, `*)`, `*` as B-A0, I-A0, O."""
    role = None
    for cell in column:
        if not (match := _BRACKETS.fullmatch(cell)):
            raise ValueError(f"{cell!r} is no label")
        opened, closed = match.groups()
        yield f"B-{opened}" if opened else f"I-{role}" if role else "O"
        role = None if closed else opened or role


__getattr__ = unsupported_names(__name__)
