"""Lightning's way of reading a loader, which a position must allow for.

It calls `iter` just to see whether it can. It never asks a sized loader for more than its last
batch, and reads one batch ahead of an unsized one. It keeps only rank 0's checkpoint, and loads no
loader's state from one made at an epoch's end. Taken at face value, a resumed job would lose an
epoch or a batch, or repeat a shuffle. Lightning offers no way to ask about any of this, so it is
recognised as the caller. It is never imported.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_PACKAGES = "lightning.pytorch.", "pytorch_lightning."


def is_caller(caller: FrameType) -> bool:
    return any(_lightning_frames(caller))


def calling_fetcher(caller: FrameType) -> Any:
    """The object that reads batches for Lightning's Trainer, if `caller` is acting for it."""
    for frame in _lightning_frames(caller):
        if frame.f_globals["__name__"].endswith(".fetchers"):
            return frame.f_locals.get("self")
    return None


def is_at_end(fetcher: Any) -> bool:
    """Whether the batch that the fetcher is asking for will be its epoch's last."""
    length = getattr(fetcher, "length", None)
    return length is not None and fetcher.fetched + 1 >= length


def reads_ahead(fetcher: Any) -> bool:
    return getattr(fetcher, "prefetch_batches", 0) > 0 and fetcher.length is None


def unloaded_state(caller: FrameType, loader: object) -> Any:
    """The state of `loader` in the checkpoint being resumed, if Lightning has passed it over."""
    for frame in _lightning_frames(caller):
        loop: Any = frame.f_locals.get("self") if frame.f_code.co_name == "setup_data" else None
        first = getattr(loop, "_last_train_dl_reload_epoch", 0) < 0  # it keeps the states for good
        if first and (states := getattr(loop, "_combined_loader_states_to_load", None)):
            stateful = [each for each in loop._combined_loader.flattened if _is_stateful(each)]
            owned = zip(stateful, states, strict=False)
            return next((state for each, state in owned if each is loader), None)
    return None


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


def _is_stateful(loader: object) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


def _lightning_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_PACKAGES):
        yield frame
        frame = frame.f_back
