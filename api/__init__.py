"""feedline keeps a training loop fed.

Public names load on first use, so `import feedline` costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline import distributed, paddle
    from feedline.alias import install
    from feedline.executor.cuda.prefetch import prefetch_to_device
    from feedline.executor.places import CPUPlace, CUDAPlace
    from feedline.paddle import fluid
    from feedline.reader.dataset import Batch, Dataset, DatasetIndex, FilesIndex
    from feedline.reader.formats.example import parse_example
    from feedline.reader.formats.images import decode_image
    from feedline.reader.loader import (
        BatchSampler,
        DataLoader,
        DistributedSampler,
        RandomSampler,
        SequentialSampler,
        SubsetRandomSampler,
        WeightedRandomSampler,
        default_collate,
        get_worker_info,
    )
    from feedline.reader.pipeline import AUTOTUNE, Pipeline
    from feedline.reader.queues import (
        CancelledError,
        Coordinator,
        FIFOQueue,
        OutOfRangeError,
        QueueRunner,
        RandomShuffleQueue,
    )

__all__ = [
    "AUTOTUNE",
    "Batch",
    "BatchSampler",
    "CPUPlace",
    "CUDAPlace",
    "CancelledError",
    "Coordinator",
    "DataLoader",
    "Dataset",
    "DatasetIndex",
    "DistributedSampler",
    "FIFOQueue",
    "FilesIndex",
    "OutOfRangeError",
    "Pipeline",
    "QueueRunner",
    "RandomSampler",
    "RandomShuffleQueue",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "decode_image",
    "default_collate",
    "distributed",
    "fluid",
    "get_worker_info",
    "install",
    "paddle",
    "parse_example",
    "prefetch_to_device",
]
__version__ = "0.1.0"

_HOMES = {
    "feedline.alias": ["install"],
    "feedline.executor.cuda.prefetch": ["prefetch_to_device"],
    "feedline.executor.places": ["CPUPlace", "CUDAPlace"],
    "feedline.paddle": ["fluid"],
    "feedline.reader.dataset": ["Batch", "Dataset", "DatasetIndex", "FilesIndex"],
    "feedline.reader.formats.example": ["parse_example"],
    "feedline.reader.formats.images": ["decode_image"],
    "feedline.reader.loader": [
        "BatchSampler",
        "DataLoader",
        "DistributedSampler",
        "RandomSampler",
        "SequentialSampler",
        "SubsetRandomSampler",
        "WeightedRandomSampler",
        "default_collate",
        "get_worker_info",
    ],
    "feedline.reader.pipeline": ["AUTOTUNE", "Pipeline"],
    "feedline.reader.queues": [
        "CancelledError",
        "Coordinator",
        "FIFOQueue",
        "OutOfRangeError",
        "QueueRunner",
        "RandomShuffleQueue",
    ],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in __all__ and name != "torch":  # which `import *` must not need
        raise AttributeError(f"module 'feedline' has no attribute {name!r}")
    if name not in _HOME_OF:
        return importlib.import_module(f"feedline.{name}")
    value = globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
