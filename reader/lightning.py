"""Lightning's way of reading a loader, which a position must allow for.

It never asks a sized loader for more than its last batch, it reads one batch ahead of an unsized
one, it may call `set_epoch` after `iter`, and it keeps only rank 0's checkpoint. Taken at face
value, a resumed job would lose an epoch or a batch. Lightning offers no way to ask about any of
this, so it is recognised as the caller. It is never imported.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_PACKAGES = "lightning.pytorch.", "pytorch_lightning."


def calling_fetcher(caller: FrameType) -> Any:
    """The object that reads batches for Lightning's Trainer, if `caller` is acting for it."""
    for frame in _lightning_frames(caller):
        if frame.f_globals["__name__"].endswith(".fetchers"):
            return frame.f_locals.get("self")
    return None


def is_at_end(fetcher: Any) -> bool:
    """Whether the batch that the fetcher is asking for will be its epoch's last."""
    return fetcher.length is not None and fetcher.fetched + 1 >= fetcher.length


def reads_ahead(fetcher: Any) -> bool:
    return fetcher.length is None and getattr(fetcher, "prefetch_batches", 0) > 0


def gather_if_saving(caller: FrameType, state: Any) -> list[Any] | None:
    """Every rank's `state`, if `caller` is the Trainer making a checkpoint, as all ranks do."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    if not any(frame.f_code.co_name == "dump_checkpoint" for frame in _lightning_frames(caller)):
        return None
    states: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(states, state)
    return states


def _lightning_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_PACKAGES):
        yield frame
        frame = frame.f_back
