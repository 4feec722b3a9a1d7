"""How many elements a stage has, and which part of the data they are."""

import math
from typing import NamedTuple

Size = int | float | None  # a count, ENDLESS, or None where only reading can tell
ENDLESS = math.inf


class Share(NamedTuple):
    """The part of the data that shard() left to this pipeline."""

    number: int = 0
    shards: int = 1
    even: bool = False  # every shard is promised the same length
    may_differ: bool = False  # the user has asked for shards of different lengths
    by_rank: bool = False  # from shard() with no arguments

    def split(self, part: "Share") -> "Share":
        number = self.number + part.number * self.shards
        return part._replace(number=number, shards=self.shards * part.shards)


def groups_in(size: Size, group: int, whole_only: bool) -> Size:
    if not isinstance(size, int):
        return size
    return size // group if whole_only else -(-size // group)
