"""Vocabularies, numbered as Paddle numbers them so that its embeddings stay valid."""

from collections.abc import Iterable, Mapping

# Words are bytes, and the markers `<s>`, `<e>` and `<unk>` are str.
Word = bytes | str
Vocabulary = dict[Word, int]
UNKNOWN = "<unk>"


def number_words(counts: Mapping[Word, int], cutoff: int) -> Vocabulary:
    """Number the words seen more than `cutoff` times, commonest first, and `<unk>` last."""

    def rank(word: Word) -> tuple[int, bytes]:
        return -counts[word], word.encode() if isinstance(word, str) else word

    words = sorted((word for word, count in counts.items() if count > cutoff), key=rank)
    return {word: number for number, word in enumerate([*words, UNKNOWN])}


def number_lines(lines: Iterable[bytes]) -> dict[str, int]:
    """A dictionary file's words, one a line."""
    return {line.strip().decode("utf-8-sig"): number for number, line in enumerate(lines)}
