"""`fluid.contrib.reader`."""

import os
import warnings
from collections.abc import Iterator
from typing import Any

from feedline.reader import ranks
from feedline.reader.decorators import Creator, Reader, as_function, batched
from feedline.unsupported import unsupported_names

__all__ = ["distributed_batch_reader"]


def distributed_batch_reader(batch_reader: Creator) -> Reader:
    """Deal the batches to the ranks in turn. A last round that is too short for all is dropped."""
    read = as_function(batch_reader, "distributed_batch_reader")
    warned = False

    def share() -> Iterator[Any]:
        nonlocal warned
        rank, size = _rank_and_size()
        for batches in batched(read(), size):
            if (count := len(batches)) == size:
                yield batches[rank]
            elif rank == 0 and not warned:
                warned = True
                warnings.warn(
                    f"distributed_batch_reader dropped the last {count} batch{'es' * (count > 1)} "
                    f"of the epoch: too few for {size} ranks.",
                    stacklevel=2,
                )

    _rank_and_size()  # so that a bad environment is reported at the user's line
    return share


def _rank_and_size() -> tuple[int, int]:
    """Paddle's own launcher outranks any that started it, but not a group that was joined."""
    joined = ranks.get_group()
    if (joined and joined.size > 1) or "PADDLE_TRAINERS_NUM" not in os.environ:
        return ranks.current()[:2]
    given = os.environ.get("PADDLE_TRAINER_ID", "0"), os.environ["PADDLE_TRAINERS_NUM"]
    if not all(map(str.isdigit, given)) or int(given[0]) >= int(given[1]):
        raise ValueError(
            f"PADDLE_TRAINER_ID is {given[0]!r} and PADDLE_TRAINERS_NUM is {given[1]!r}. Set them "
            "to whole numbers, the first below the second, or unset them."
        )
    return int(given[0]), int(given[1])


__getattr__ = unsupported_names(__name__)
