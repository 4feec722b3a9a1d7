"""What the WMT datasets share: lines that hold a sentence, a tab and its translation."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from feedline.paddle.dataset._files import reading, tar_members

MARKS = "<s>", "<e>", "<unk>"  # the first words of every dictionary
Sample = tuple[list[int], list[int], list[int]]
Reader = Callable[[], Iterator[Sample]]


def pairs(path: str, ending: str) -> Iterator[list[list[str]]]:
    """The words of both sentences, from the files whose names end so. Other lines are no pairs."""
    for _, content in tar_members(path, lambda name: name.endswith(ending), ending):
        with reading(path, UnicodeDecodeError):
            for line in content.split(b"\n"):
                if len(sentences := line.decode().strip().split("\t")) == 2:
                    yield [sentence.split() for sentence in sentences]


def sample(pair: Sequence[list[str]], dictionaries: Sequence[Mapping[str, int]]) -> Sample:
    """The source between its marks, the target after its start, and the target before its end."""
    start, end, unknown = range(len(MARKS))
    source, target = (
        [numbers.get(word, unknown) for word in words]
        for words, numbers in zip(pair, dictionaries, strict=True)
    )
    return [start, *source, end], [start, *target], [*target, end]


def inverse(dictionary: Mapping[str, int]) -> dict[int, str]:
    return {number: word for word, number in dictionary.items()}
